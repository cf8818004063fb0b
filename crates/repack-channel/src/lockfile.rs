//! The packages that a `pixi.lock` or an explicit conda list names.

use std::path::Path;

use serde::Deserialize;

use crate::error::{Error, Result};
use crate::index::Corrections;
use crate::names::has_package_suffix;

const MAX_BYTES: u64 = 64 << 20;

/// One locked package.
#[derive(Debug, Clone, Default)]
pub struct Locked {
    /// A URL or a path.
    pub location: String,
    /// Algorithms and digests.
    pub checksums: Vec<(&'static str, String)>,
    /// Its dependencies as the solver saw them. Channels patch these, so the package's own may differ.
    pub fields: Corrections,
}

#[derive(Deserialize)]
struct PixiLock {
    packages: Vec<PixiPackage>,
}

#[derive(Deserialize)]
struct PixiPackage {
    #[serde(alias = "url", alias = "pypi", alias = "path", alias = "conda_source")]
    conda: String,
    sha256: Option<String>,
    md5: Option<String>,
    #[serde(default)]
    depends: Vec<String>,
    #[serde(default)]
    constrains: Vec<String>,
}

/// The conda packages, and the locations of the entries that a channel cannot hold.
pub fn read_lock_file(path: &Path) -> Result<(Vec<Locked>, Vec<String>)> {
    if fs_err::metadata(path)?.len() > MAX_BYTES {
        return Err(Error::unusable(
            format!("{}: it is over the limit of 64 MiB", path.display()),
            "split it",
        ));
    }
    let text = fs_err::read_to_string(path)?;
    let text = text.trim_start_matches('\u{feff}');
    let lines = || {
        text.lines()
            .map(str::trim)
            .zip(1..)
            .filter(|(line, _)| !line.is_empty() && !line.starts_with('#'))
    };
    let mut all = match lines().next() {
        Some((first, _)) if first == "@EXPLICIT" || first.contains("://") => {
            let wrong = |number: usize| {
                Error::unusable(
                    format!(
                        "{}:{number}: this is not a package's URL with its hash",
                        path.display()
                    ),
                    "write the list with `conda list --explicit --sha256`",
                )
            };
            lines()
                .filter(|(line, _)| *line != "@EXPLICIT")
                .map(|(line, number)| explicit(line).ok_or_else(|| wrong(number)))
                .collect::<Result<Vec<_>>>()?
        }
        _ => {
            let wrong = |error| {
                Error::unusable(
                    format!("{}: {error}", path.display()),
                    "give a pixi.lock, or what `conda list --explicit --sha256` prints",
                )
            };
            serde_yaml::from_str::<PixiLock>(text)
                .map_err(wrong)?
                .packages
                .into_iter()
                .map(pixi)
                .collect()
        }
    };
    for package in all
        .iter_mut()
        .filter(|package| !package.location.contains("://"))
    {
        package.location = path
            .with_file_name("")
            .join(&package.location)
            .display()
            .to_string();
    }
    let (conda, other): (Vec<_>, Vec<_>) = all.into_iter().partition(|package| {
        has_package_suffix(package.location.rsplit('/').next().unwrap_or_default())
    });
    Ok((
        conda,
        other
            .into_iter()
            .map(|package| repack_http::redact(&package.location))
            .collect(),
    ))
}

fn explicit(line: &str) -> Option<Locked> {
    let (location, digest) = line.split_once('#').map_or((line, None), |(url, digest)| {
        (
            url,
            Some(digest.trim_start_matches("sha256:").to_lowercase()),
        )
    });
    let checksums = match digest {
        None => Vec::new(),
        Some(digest) => vec![(
            match hex::decode(&digest).ok()?.len() {
                16 => "md5",
                32 => "sha256",
                _ => return None,
            },
            digest,
        )],
    };
    has_package_suffix(location.rsplit('/').next()?).then(|| Locked {
        location: location.to_owned(),
        checksums,
        fields: Corrections::default(),
    })
}

fn pixi(package: PixiPackage) -> Locked {
    let checksums = [("sha256", package.sha256), ("md5", package.md5)]
        .into_iter()
        .filter_map(|(algorithm, digest)| Some((algorithm, digest?)));
    let fields = Corrections {
        depends: Some(package.depends),
        constrains: Some(package.constrains),
    };
    Locked {
        location: package.conda,
        checksums: checksums.collect(),
        fields,
    }
}
