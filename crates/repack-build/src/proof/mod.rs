//! Proving from the sources that a package's files are the vendor's.

mod original;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use rattler_digest::{Sha256, parse_digest_from_hex};
use repack_audit::{Part, name_of, unexplained_by_slimming, unexplained_change};
use repack_digest::{Algorithm, sha256_of};
use repack_gpu::Gpus;
use repack_package::{FileOrigin, FileStatus, Provenance, SourceKind, SourceRecord};
use repack_source::{Fetched, Inventory, Placement};
use repack_wheels::{RetryPolicy, Wheel};

use crate::downloads::Downloads;
use crate::error::{Error, Result};
use crate::files;
use crate::task::Task;

/// How a package compares with its sources.
#[derive(Debug, Default)]
pub struct Proof {
    /// The number of files that are byte for byte the vendor's.
    pub identical: usize,
    /// The number of binaries that are the vendor's in all but their search path.
    pub relocated: usize,
    /// The number of binaries that are the vendor's but for code that the package's GPUs cannot run.
    pub slimmed: usize,
    /// The files that the recipe made or changed, which no source can prove.
    pub own: Vec<String>,
    /// The files whose source is a folder or a repository.
    pub skipped: Vec<String>,
    /// The files that are not what the package says, each with the cause.
    pub faults: Vec<String>,
}

#[derive(Clone, Copy)]
pub struct ProofRequest<'a> {
    pub package: &'a Path,
    pub provenance: &'a Provenance,
    /// Sources that the user has at hand. The others are fetched again.
    pub archives: &'a [PathBuf],
    /// An empty folder.
    pub scratch: &'a Path,
    pub threads: usize,
}

enum Source {
    Unpacked {
        folder: PathBuf,
        inventory: Inventory,
    },
    /// The sha256 of each file of the archive that a wheel was built from. The build has moved them.
    Built(BTreeSet<String>),
    /// A folder, a repository, or a local file that was not given.
    Unavailable,
}

/// What a package's files are compared with.
struct ReferenceFiles<'a> {
    sources: Vec<Source>,
    gpus: Gpus,
    scratch: &'a Path,
}

enum VendorFile<'a> {
    Found {
        file: PathBuf,
        sha256: &'a str,
    },
    /// It may be any of these, or the build backend may have made it.
    AnyOf(&'a BTreeSet<String>),
    /// Its source is [`Source::Unavailable`].
    Unknown,
    Absent,
}

pub fn prove(request: ProofRequest, downloads: &Downloads, task: &Task) -> Result<Proof> {
    let recorded = &request.provenance.lock.sources;
    let records = Vec::from_iter(recorded.iter().map(as_fetched));
    let given = by_sha256(request.archives, &records)?;
    if let Some(record) = request.provenance.original() {
        return match fetch_again(record, &given, downloads, task)? {
            Some(file) => original::prove(request, &file.path, task),
            None => Err(Error::recipe(
                request.package,
                format!(
                    "its original, {}, is not beside it, and has no URL",
                    record.name
                ),
            )
            .with_hint("give that file after --source")),
        };
    }
    let mut sources = Vec::new();
    for (number, record) in records.iter().enumerate() {
        let Some(file) = fetch_again(record, &given, downloads, task)? else {
            sources.push(Source::Unavailable);
            continue;
        };
        let folder = request.scratch.join(format!("source-{number}"));
        let name = if record.kind == SourceKind::Wheel {
            "wheel.whl"
        } else {
            name_of(&record.name)
        };
        let placement = Placement {
            destination: &folder,
            name,
            unpack: record.unpack,
            hoist: record.hoist,
            threads: request.threads,
        };
        let inventory = repack_source::place_file(
            &file,
            placement,
            &task.begin("unpack", &record.name).progress(),
        )?;
        sources.push(match recorded[number].built_from {
            Some(_) => Source::Built(inventory.into_values().collect()),
            None => Source::Unpacked { folder, inventory },
        });
    }

    let _phase = task.begin("verify", &request.package.display().to_string());
    let extracted = request.scratch.join("package");
    repack_package::extract(request.package, true, &extracted)
        .map_err(Error::package(request.package))?;
    let mut proof = Proof::default();
    let evidence = ReferenceFiles {
        sources,
        gpus: request.provenance.gpus(),
        scratch: request.scratch,
    };
    let mut present = files::list(&extracted)?;
    present.retain(|path| !path.starts_with("info/") && !extracted.join(path).is_symlink());
    for path in request.provenance.files.keys() {
        if !present.contains(path) {
            proof.faults.push(format!(
                "{path}: the package records its origin, and holds no such file"
            ));
        }
    }
    for path in present {
        let file = extracted.join(&path);
        match request.provenance.files.get(&path) {
            Some(origin) => proof.add(path, &file, origin, &evidence)?,
            None => proof
                .faults
                .push(format!("{path}: the package records no origin for it")),
        }
    }
    Ok(proof)
}

impl Proof {
    fn add(
        &mut self,
        path: String,
        ours: &Path,
        origin: &FileOrigin,
        evidence: &ReferenceFiles,
    ) -> Result<()> {
        let vendors = origin.source_path.as_deref().unwrap_or_default();
        let differs_in = |part: Part| {
            format!(
                "{path}: it differs from the vendor's {vendors} in its {}",
                part.name()
            )
        };
        match (origin.status, vendor_file(origin, &evidence.sources)) {
            (FileStatus::Generated | FileStatus::Modified, _) => self.own.push(path),
            (_, VendorFile::Unknown) => self.skipped.push(path),
            (_, VendorFile::AnyOf(digests)) if digests.contains(&sha256_of(ours)?) => {
                self.identical += 1
            }
            (_, VendorFile::AnyOf(_)) => self.own.push(path),
            (FileStatus::Vendor, VendorFile::Found { sha256, .. })
                if sha256 == sha256_of(ours)? =>
            {
                self.identical += 1
            }
            (FileStatus::Relocated, VendorFile::Found { file, .. }) => {
                match unexplained_change(&file, ours)? {
                    None => self.relocated += 1,
                    Some(part) => self.faults.push(differs_in(part)),
                }
            }
            (FileStatus::Slimmed, VendorFile::Found { file, .. }) => {
                let ReferenceFiles { gpus, scratch, .. } = evidence;
                match unexplained_by_slimming(&file, ours, gpus, origin.also_relocated, scratch)? {
                    None => self.slimmed += 1,
                    Some(part) => self.faults.push(differs_in(part)),
                }
            }
            _ => self
                .faults
                .push(format!("{path}: it differs from the vendor's {vendors}")),
        }
        Ok(())
    }
}

fn vendor_file<'a>(origin: &FileOrigin, sources: &'a [Source]) -> VendorFile<'a> {
    let path = origin.source_path.as_deref().unwrap_or_default();
    match origin.source.and_then(|number| sources.get(number)) {
        Some(Source::Unavailable) => VendorFile::Unknown,
        Some(Source::Built(digests)) => VendorFile::AnyOf(digests),
        Some(Source::Unpacked { folder, inventory }) if let Some(sha256) = inventory.get(path) => {
            VendorFile::Found {
                file: folder.join(path),
                sha256,
            }
        }
        _ => VendorFile::Absent,
    }
}

/// A wheel that repack has built is nowhere to be had, but the archive that it was built from is.
fn as_fetched(record: &SourceRecord) -> SourceRecord {
    let Some(built) = record.built_from.clone() else {
        return record.clone();
    };
    SourceRecord {
        kind: SourceKind::Url,
        name: built.source.name,
        urls: Vec::from_iter(built.source.url),
        sha256: built.source.sha256,
        unpack: true,
        ..SourceRecord::default()
    }
}

/// Fails on a file that is none of the sources.
fn by_sha256<'a>(
    archives: &'a [PathBuf],
    records: &[SourceRecord],
) -> Result<BTreeMap<String, &'a Path>> {
    let mut given = BTreeMap::new();
    for path in archives {
        let sha256 = sha256_of(path)?;
        if !records
            .iter()
            .any(|record| record.sha256.as_ref() == Some(&sha256))
        {
            let cause = format!("this is not one of the package's sources; its sha256 is {sha256}");
            return Err(Error::recipe(path, cause)
                .with_hint("`repack inspect` shows the sources and their hashes"));
        }
        given.insert(sha256, path.as_path());
    }
    Ok(given)
}

/// `None` if there is nothing to fetch it by.
fn fetch_again(
    record: &SourceRecord,
    given: &BTreeMap<String, &Path>,
    downloads: &Downloads,
    task: &Task,
) -> Result<Option<Fetched>> {
    // The package is anyone's, and the digest will name a folder of the cache.
    let sha256 = record
        .sha256
        .as_deref()
        .filter(|sha256| parse_digest_from_hex::<Sha256>(sha256).is_some());
    let Some(sha256) = sha256 else {
        return Ok(None);
    };
    let urls = match given.get(sha256) {
        Some(path) => vec![path.display().to_string()],
        None => record.urls.clone(),
    };
    if !urls.is_empty() {
        return downloads
            .file(&urls, &[(Algorithm::Sha256, sha256)], task)
            .map(Some);
    }
    let (Some(version), Some(platform), Some(python)) =
        (&record.version, &record.platform, &record.python)
    else {
        return Ok(None);
    };
    let wheel = Wheel {
        project: &record.name,
        version,
        sha256,
        platform,
        python,
        retry_policy: RetryPolicy::Retry,
    };
    downloads.wheel(wheel, task).map(Some)
}
