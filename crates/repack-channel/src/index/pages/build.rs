//! One build's part of a package's page.

use bytesize::ByteSize;
use jiff::Timestamp;
use repack_gpu::{Gpu, Support};
use serde::Serialize;

use super::facts::{Fields, is_web_address};
use super::graph::Graph;
use super::offers::exact_spec;
use super::overview::{BuildRow, Obstacle};
use super::stack::{Changes, lock_file_key};
use crate::entry::{REVOKED_DEPENDENCY, name_in};
use crate::index::listed::Review;
use crate::index::origin::Origin;

#[derive(Serialize)]
pub(super) struct Build<'a> {
    is_open: bool,
    version: &'a str,
    build: &'a str,
    subdir: &'a str,
    file: &'a str,
    sha256: &'a str,
    license: Option<String>,
    withdrawal: Option<&'static str>,
    obstacle: Option<Obstacle<'a>>,
    /// `None` if it cannot be installed.
    spec: Option<String>,
    /// A stack's.
    changes: Option<Changes<'a>>,
    /// The key of a stack's.
    lock_file: Option<String>,
    size: String,
    /// `None` if it needs nothing from this channel, or is an older build.
    total: Option<Weight>,
    has_known_binaries: bool,
    pub gpus: Option<Served>,
    targets: &'a [String],
    cuda: Option<String>,
    driver: Option<Driver>,
    glibc: Option<String>,
    depends: Vec<Dependency>,
    constrains: Vec<Dependency>,
    published: String,
    /// A page is for every reader, some of whom may not know of the channel that a package was promoted from.
    publisher: Option<&'a str>,
    review: Option<&'a Review>,
    signers: Vec<String>,
    origin: Option<Origin>,
}

#[derive(Serialize)]
struct Driver {
    cuda: String,
    branch: Option<u32>,
}

#[derive(Serialize)]
struct Weight {
    size: String,
    dependencies: usize,
}

#[derive(Serialize)]
pub(super) struct Served {
    native: Vec<Architecture>,
    ptx: Vec<Architecture>,
}

#[derive(Serialize)]
pub(super) struct Architecture {
    #[serde(skip)]
    pub gpu: &'static Gpu,
    name: String,
    products: &'static [&'static str],
}

#[derive(Serialize)]
struct Dependency {
    name: String,
    rest: String,
    is_here: bool,
}

/// Those that have products on sale, the newest of NVIDIA's first.
pub(super) fn architectures(gpus: impl Iterator<Item = &'static Gpu>) -> Vec<Architecture> {
    let mut gpus = Vec::from_iter(gpus.filter(|gpu| !gpu.products().is_empty()));
    gpus.reverse();
    gpus.sort_by_key(|gpu| matches!(gpu, Gpu::Amd(_)));
    let architecture = |gpu: &'static Gpu| Architecture {
        gpu,
        name: gpu.to_string(),
        products: gpu.products(),
    };
    gpus.into_iter().map(architecture).collect()
}

fn size(bytes: u64) -> String {
    ByteSize(bytes).display().si().to_string()
}

fn dependencies(specs: &[String], graph: &Graph) -> Vec<Dependency> {
    let dependency = |spec: &String| {
        let name = Some(name_in(spec))
            .filter(|name| spec.starts_with(name))
            .unwrap_or_default();
        Dependency {
            name: name.to_owned(),
            rest: spec[name.len()..].to_owned(),
            is_here: graph.has(name),
        }
    };
    specs
        .iter()
        .filter(|spec| *spec != REVOKED_DEPENDENCY)
        .map(dependency)
        .collect()
}

impl<'a> Build<'a> {
    pub fn new(
        row: &'a BuildRow,
        is_open: bool,
        changes: Option<Changes<'a>>,
        graph: &Graph,
    ) -> Self {
        let (package, total, needs) = (row.node.package(), row.total.as_ref(), row.needs());
        let record = package.record;
        let fields = Fields::of(package);
        let served = |wanted| architectures(needs.gpus_with(|support| support == wanted));
        let listed_at =
            Timestamp::from_millisecond(record.indexed_at().unwrap_or(0)).unwrap_or_default();
        let mut origin = package.origin();
        let lock_file = origin.as_mut().and_then(|origin| origin.lock_file.take());
        for source in origin.iter_mut().flat_map(|origin| &mut origin.sources) {
            source.url.take_if(|url| !is_web_address(url));
        }
        Self {
            is_open,
            version: &record.version,
            build: package.build(),
            subdir: package.subdir,
            file: package.file,
            sha256: &record.sha256,
            withdrawal: match (package.is_removed, package.is_revoked) {
                (true, _) => Some("yanked"),
                (_, true) => Some("revoked"),
                _ => package.is_denied().then_some("denied"),
            },
            obstacle: row.obstacle(),
            spec: row.is_installable().then(|| exact_spec(package)),
            changes,
            lock_file: lock_file
                .filter(|_| package.is_stack())
                .map(|_| lock_file_key(package)),
            driver: needs.driver.map(|release| Driver {
                cuda: release.to_string(),
                branch: release.driver_branch(),
            }),
            size: size(fields.size),
            total: total
                .filter(|total| total.dependencies > 0)
                .map(|total| Weight {
                    size: size(total.bytes),
                    dependencies: total.dependencies,
                }),
            has_known_binaries: package.contents().is_some(),
            gpus: needs.gpus.is_some().then(|| Served {
                native: served(Support::MachineCode),
                ptx: served(Support::Ptx),
            }),
            targets: &record.gpu_targets,
            glibc: needs.glibc.as_ref().map(ToString::to_string),
            cuda: needs.cuda.clone(),
            depends: dependencies(&fields.depends, graph),
            constrains: dependencies(&fields.constrains, graph),
            license: fields.license,
            published: listed_at.strftime("%Y-%m-%d %H:%M UTC").to_string(),
            publisher: package.arrival.map(|event| event.who.as_str()),
            review: package.review.as_deref(),
            signers: package
                .sidecar
                .iter()
                .flat_map(|sidecar| &sidecar.signers)
                .map(ToString::to_string)
                .collect(),
            origin,
        }
    }
}
