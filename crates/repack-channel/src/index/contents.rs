//! `contents.json.zst`: what each package's binaries hold, need and run on, and its PyPI projects. A stored format.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;

use repack_audit::BinarySummary;
use repack_gpu::{Gpu, Gpus, Support};
use repack_package::{ListedFile, Project, Provenance};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::names::file_name;

pub(super) const FORMAT: u32 = 1;

/// One package's.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Contents {
    pub binaries: BinarySummary,
    /// The other versioned names that it has files or links for, as `libblas` has for another package's library.
    pub other_names: BTreeSet<String>,
    slimmed_for: Vec<String>,
}

/// By file name, for the packages that have any.
pub type Projects = BTreeMap<String, Vec<Project>>;

#[derive(Deserialize)]
struct Stored<Packages, Projects> {
    format: u32,
    packages: Packages,
    /// 0.1.0 wrote none.
    projects: Option<Projects>,
}

impl Contents {
    /// As JSON, which is `null` if the binaries cannot be read.
    pub(super) fn json_of(
        package: &Path,
        subdir: Option<&str>,
        provenance: &Provenance,
        paths: &[ListedFile],
    ) -> io::Result<String> {
        let binaries = match &provenance.binaries {
            Some(recorded) => Some(recorded.clone()),
            None => {
                let listed = Vec::from_iter(paths.iter().map(|listed| listed.path.as_str()));
                repack_package::summarize_binaries(package, subdir, &listed)?
            }
        };
        let contents = binaries.map(|binaries| Self {
            other_names: &library_names(paths) - &binaries.holds,
            binaries,
            slimmed_for: provenance.slimmed_for.clone(),
        });
        if contents == Some(Self::default()) {
            return Ok("{}".into());
        }
        Ok(serde_json::to_string(&contents)?)
    }

    pub fn support_for(&self, gpu: &Gpu) -> Support {
        let slimmed_for = Gpus::from_names(&self.slimmed_for);
        self.binaries.gpu_code.support_for(gpu, &slimmed_for)
    }
}

fn library_names(paths: &[ListedFile]) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for listed in paths {
        let name = file_name(&listed.path);
        if let Some((_, version)) = name.split_once(".so.")
            && version.ends_with(|c: char| c.is_ascii_digit())
        {
            names.insert(name.to_owned());
        }
    }
    names
}

fn read<P: DeserializeOwned, Q: DeserializeOwned>(
    key: &str,
    compressed: impl io::Read,
) -> Result<Stored<P, Q>> {
    let damaged =
        |error: io::Error| Error::unusable(format!("{key}: {error}"), "run `repack index`");
    let json = io::BufReader::new(zstd::Decoder::new(compressed).map_err(damaged)?);
    let stored: Stored<P, Q> =
        serde_json::from_reader(json).map_err(|error| damaged(error.into()))?;
    if stored.format != FORMAT {
        let cause = format!("{key}: its format is not {FORMAT}");
        return Err(Error::unusable(cause, "upgrade repack"));
    }
    Ok(stored)
}

/// By file name, without the packages whose binaries could not be read.
pub(crate) fn parse(key: &str, compressed: &[u8]) -> Result<BTreeMap<String, Contents>> {
    let stored = read::<BTreeMap<String, Option<Contents>>, IgnoredAny>(key, compressed)?;
    let known = stored.packages.into_iter();
    Ok(known
        .filter_map(|(file, contents)| Some((file, contents?)))
        .collect())
}

/// `None` if the file does not tell.
pub fn parse_projects(key: &str, compressed: impl io::Read) -> Result<Option<Projects>> {
    Ok(read::<IgnoredAny, Projects>(key, compressed)?.projects)
}
