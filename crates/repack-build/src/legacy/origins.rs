//! Which vendor file each packaged file is: recorded by the build, and proven later from the sources.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use repack_audit::{Binary, Finding, Lint, code_digest};
use repack_package::{FileOrigin, FileStatus, Provenance, SourceRecord, sha256_of};
use repack_source::{Placement, Wheel};

use crate::legacy::error::{Error, Result};
use crate::legacy::pack::PackedFile;
use crate::legacy::prefix::name_of;
use crate::legacy::relocate::Rewrite;
use crate::legacy::sources::Unpacked;
use crate::legacy::workshop::Workshop;

pub(crate) fn trace(
    files: &[PackedFile],
    rewrites: &BTreeMap<String, Rewrite>,
    sources: &[&Unpacked],
) -> BTreeMap<String, FileOrigin> {
    let (mut by_hash, mut by_name) = (HashMap::<_, Vec<_>>::new(), HashMap::new());
    for (index, source) in sources.iter().enumerate() {
        for (path, sha256) in &source.inventory {
            by_hash.entry(sha256).or_default().push((index, path));
            by_name.entry(name_of(path)).or_insert((index, path));
        }
    }
    let origin = |file: &PackedFile| {
        let rewrite = rewrites.get(&file.path);
        let equal = by_hash.get(rewrite.map_or(&file.sha256, |rewrite| &rewrite.sha256_before));
        let equal = equal.and_then(|places| {
            places
                .iter()
                .find(|(_, path)| name_of(path) == name_of(&file.path))
                .or(places.first())
        });
        let (status, place) = match (equal, by_name.get(name_of(&file.path))) {
            (Some(place), _) => (
                if rewrite.is_some() {
                    FileStatus::Relocated
                } else {
                    FileStatus::Vendor
                },
                Some(place),
            ),
            (None, Some(place)) => (FileStatus::Modified, Some(place)),
            (None, None) => (FileStatus::Generated, None),
        };
        let change = rewrite
            .map(|rewrite| rewrite.change.clone())
            .or((status == FileStatus::Modified).then(|| "changed by the recipe".into()));
        (
            file.path.clone(),
            FileOrigin {
                status,
                source: place.map(|(index, _)| *index),
                source_path: place.map(|(_, path)| path.to_string()),
                change,
            },
        )
    };
    files.iter().map(origin).collect()
}

/// The shared libraries of `source` whose name and contents are in no package.
pub(crate) fn unclaimed(source: &Unpacked, work: &Path, taken: &BTreeSet<&str>) -> Vec<Finding> {
    let is_library = |path: &str| match Binary::read(&work.join(&source.folder).join(path)) {
        Ok(binary) => binary.is_some_and(|binary| binary.is_library),
        // The script moved it, so only its name is left to go by.
        Err(_) => path.ends_with(".so") || path.ends_with(".dll") || name_of(path).contains(".so."),
    };
    let left = source.inventory.iter().filter(|(path, sha256)| {
        !taken.contains(name_of(path)) && !taken.contains(sha256.as_str()) && is_library(path)
    });
    left.map(|(path, _)| {
        Lint::UnclaimedLibrary.at(
            path,
            "is a shared library in the sources that no output takes",
        )
    })
    .collect()
}

/// How a package compares with its sources.
#[derive(Debug, Default)]
pub struct Proof {
    /// The number of files that are byte for byte the vendor's.
    pub identical: usize,
    /// The number of binaries whose code and data are the vendor's.
    pub relocated: usize,
    /// The files that the recipe made or changed, which no source can prove.
    pub own: Vec<String>,
    /// The files whose source is a folder or a repository.
    pub skipped: Vec<String>,
    /// The files that are not what the package says, each with the cause.
    pub faults: Vec<String>,
}

impl Workshop {
    /// Compares a package with its sources. Those that are not among `archives` are fetched again.
    pub fn prove(
        &self,
        package: &Path,
        provenance: &Provenance,
        archives: &[std::path::PathBuf],
    ) -> Result<Proof> {
        let scratch = self.scratch("verify")?;
        let (ours, mut proof) = (scratch.path.join("package"), Proof::default());
        let given = archives
            .iter()
            .map(|path| Ok((sha256_of(path)?, path.as_path())))
            .collect::<Result<HashMap<_, _>>>()?;
        if let Some((sha256, path)) = given.iter().find(|(sha256, _)| {
            !provenance
                .lock
                .sources
                .iter()
                .any(|source| source.sha256.as_ref() == Some(sha256))
        }) {
            return Err(Error::recipe(
                path,
                format!(
                    "this is not one of the package's sources; its sha256 is {sha256}\n  help: `repack inspect` shows the sources and their hashes"
                ),
            ));
        }
        let folder = |index: usize| scratch.path.join(format!("source-{index}"));
        let inventories = provenance
            .lock
            .sources
            .iter()
            .enumerate()
            .map(|(index, source)| self.unpack_again(source, &given, &folder(index)))
            .collect::<Result<Vec<_>>>()?;
        self.reporter
            .phase("verify", &package.display().to_string());
        repack_package::extract(package, true, &ours).map_err(Error::package(package))?;
        for path in crate::legacy::prefix::list(&ours)?
            .into_iter()
            .filter(|path| !path.starts_with("info/") && !ours.join(path).is_symlink())
        {
            let Some(origin) = provenance.files.get(&path) else {
                proof
                    .faults
                    .push(format!("{path}: the package records no origin for it"));
                continue;
            };
            let (index, vendors) = (
                origin.source.unwrap_or(usize::MAX),
                origin.source_path.as_deref().unwrap_or_default(),
            );
            match (
                origin.status,
                inventories
                    .get(index)
                    .map(|inventory| inventory.as_ref().map(|files| files.get(vendors))),
            ) {
                (FileStatus::Generated | FileStatus::Modified, _) => proof.own.push(path),
                (_, Some(None)) => proof.skipped.push(path),
                (FileStatus::Vendor, Some(Some(Some(sha256))))
                    if *sha256 == sha256_of(&ours.join(&path))? =>
                {
                    proof.identical += 1
                }
                (FileStatus::Relocated, Some(Some(Some(_))))
                    if code_digest(&ours.join(&path))?
                        == code_digest(&folder(index).join(vendors))? =>
                {
                    proof.relocated += 1
                }
                _ => proof
                    .faults
                    .push(format!("{path}: it differs from the vendor's {vendors}")),
            }
        }
        Ok(proof)
    }

    fn unpack_again(
        &self,
        source: &SourceRecord,
        given: &HashMap<String, &Path>,
        destination: &Path,
    ) -> Result<Option<repack_source::Inventory>> {
        let Some(sha256) = source
            .sha256
            .as_deref()
            .filter(|sha256| hex::decode(sha256).is_ok_and(|bytes| bytes.len() == 32))
        else {
            return Ok(None);
        };
        let progress = |done, total| self.reporter.progress(done, total);
        let urls = given
            .get(sha256)
            .map_or(source.urls.clone(), |path| vec![path.display().to_string()]);
        let file = match (&source.version, &source.platform, &source.python) {
            (Some(version), Some(platform), Some(python)) if urls.is_empty() => {
                self.wait(self.fetch_wheel(Wheel {
                    project: &source.name,
                    version,
                    sha256,
                    platform,
                    python,
                    retry_policy: repack_source::RetryPolicy::Retry,
                }))?
            }
            _ if urls.is_empty() => return Ok(None),
            _ => self.wait(self.fetcher.file(&urls, &[("sha256", sha256)], &progress))?,
        };
        let name = if source.kind == repack_package::SourceKind::Wheel {
            "wheel.whl"
        } else {
            name_of(&source.name)
        };
        self.reporter.phase("unpack", &source.name);
        Ok(Some(repack_source::place_file(
            &file,
            Placement {
                destination,
                name,
                unpack: source.unpack,
                hoist: source.hoist,
                threads: std::thread::available_parallelism().map_or(1, usize::from),
            },
            &progress,
        )?))
    }
}
