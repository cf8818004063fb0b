//! One build's part of a package's page.

use bytesize::ByteSize;
use jiff::Timestamp;
use repack_gpu::{Gpu, Support};
use serde::Serialize;

use super::facts::{Fields, Needs, is_web_address};
use super::graph::{Graph, Total};
use crate::entry::{REVOKED_DEPENDENCY, name_in};
use crate::index::listed::Listed;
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
    size: String,
    /// `None` if it needs nothing from this channel, or is an older build.
    total: Option<Weight>,
    has_known_binaries: bool,
    pub gpus: Option<Served>,
    targets: &'a [String],
    cuda: Option<String>,
    glibc: Option<String>,
    depends: Vec<Dependency>,
    constrains: Vec<Dependency>,
    published: String,
    /// A page is for every reader, some of whom may not know of the channel that a package was promoted from.
    publisher: Option<&'a str>,
    origin: Option<Origin>,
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
pub(super) fn architectures<'a>(gpus: impl Iterator<Item = &'a Gpu>) -> Vec<Architecture> {
    let mut gpus = Vec::from_iter(gpus.filter(|gpu| !gpu.products().is_empty()));
    gpus.reverse();
    gpus.sort_by_key(|gpu| matches!(gpu, Gpu::Amd(_)));
    let architecture = |gpu: &Gpu| Architecture {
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
    /// With a `total`, what it needs of a machine includes what its dependencies do.
    pub fn new(package: &'a Listed, total: Option<&Total>, is_open: bool, graph: &Graph) -> Self {
        let record = package.record;
        let fields = Fields::of(package);
        let contents = package.contents();
        let needs = total.map_or_else(
            || Needs::of(&fields, contents.as_ref()),
            |total| total.needs.clone(),
        );
        let served = |wanted| architectures(needs.gpus_with(|support| support == wanted));
        let listed_at =
            Timestamp::from_millisecond(record.indexed_at().unwrap_or(0)).unwrap_or_default();
        let mut origin: Option<Origin> = serde_json::from_str(&record.origin).unwrap_or_default();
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
                _ => None,
            },
            size: size(fields.size),
            total: total
                .filter(|total| total.dependencies > 0)
                .map(|total| Weight {
                    size: size(total.bytes),
                    dependencies: total.dependencies,
                }),
            has_known_binaries: contents.is_some(),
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
            origin,
        }
    }
}
