//! `.repack-new.json`: a recipe as `new` wrote it, so that `update` can write it anew and keep the maintainer's edits.
//!
//! A stored format.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;

use rattler_conda_types::Subdir;
use repack_text::read_text;
use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::merge::{Merged, merge};
use crate::update::{SHA256, downgrade};

const FORMAT: u32 = 1;

/// What `new` was told.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Choices {
    pub name: String,
    /// A manifest's component, or else the project of the wheel or the file.
    pub subject: String,
    /// `None` unless it is from a manifest.
    pub base_url: Option<String>,
    pub platform: Subdir,
    /// Whether the required wheels have recipes of their own.
    pub is_recursive: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Drafted {
    format: u32,
    #[serde(flatten)]
    pub choices: Choices,
    /// By name.
    files: BTreeMap<String, String>,
}

/// A recipe moved to a newer draft.
#[derive(Default)]
pub struct Redrafted {
    /// The new text of each file that changes, by name.
    pub files: BTreeMap<String, String>,
    /// Such as one for each edit that was kept in place of a change.
    pub warnings: Vec<String>,
}

fn hashes_in(files: &BTreeMap<String, String>) -> BTreeSet<&str> {
    let found = files.values().flat_map(|text| SHA256.find_iter(text));
    found.map(|hash| hash.as_str()).collect()
}

impl Drafted {
    pub const FILE: &str = ".repack-new.json";

    pub fn new(choices: Choices, files: BTreeMap<String, String>) -> Self {
        Self {
            format: FORMAT,
            choices,
            files,
        }
    }

    /// `None` for a recipe that `new` did not write.
    pub fn read(folder: &Path) -> Result<Option<Self>, Error> {
        let path = folder.join(Self::FILE);
        if !path.exists() {
            return Ok(None);
        }
        let unusable =
            |cause: String, remedy| Error::input(format!("{}: {cause}", path.display()), remedy);
        match serde_json::from_str::<Self>(&read_text(&path)?) {
            Ok(drafted) if drafted.format == FORMAT => Ok(Some(drafted)),
            Ok(_) => Err(unusable(
                format!("its format is not {FORMAT}"),
                "upgrade repack",
            )),
            Err(error) => Err(unusable(error.to_string(), "restore or delete the file")),
        }
    }

    pub fn to_json(&self) -> io::Result<String> {
        Ok(serde_json::to_string_pretty(self)? + "\n")
    }

    /// Whether its source is a project in the user's index.
    pub fn is_of_wheel(&self) -> bool {
        self.files.values().any(|text| text.contains("\n  wheel: "))
    }

    /// The text of its `meta.yaml`.
    pub fn recipe(&self) -> &str {
        self.files.get("meta.yaml").map_or("", String::as_str)
    }

    /// What follows `start` in the first line of its `meta.yaml` that begins so, up to `end`.
    fn between(&self, start: &str, end: char) -> Option<&str> {
        let rest = self
            .recipe()
            .lines()
            .find_map(|line| line.strip_prefix(start))?;
        rest.split(end).next()
    }

    fn version(&self) -> &str {
        self.between("{% set version = \"", '"').unwrap_or_default()
    }

    /// The selector of an archive's platform.
    fn platform(&self) -> Option<&str> {
        self.between("  skip: true  # [not ", ']')
    }

    /// A file of the same name may be another machine's, and would leave this one without a recipe.
    pub fn check_platform(&self, newer: &Self) -> Result<(), Error> {
        match (self.platform(), newer.platform()) {
            (Some(old), Some(new)) if old != new => Err(Error::input(
                format!("the recipe is for `{old}`, and that file for `{new}`"),
                "give this platform's file, or write a second recipe with `repack new --output-dir`",
            )),
            _ => Ok(()),
        }
    }

    pub fn has_hash(&self, sha256: &str) -> bool {
        hashes_in(&self.files).contains(sha256)
    }

    pub fn has_same_sources(&self, other: &Self) -> bool {
        hashes_in(&self.files) == hashes_in(&other.files)
    }

    /// The files in `folder`, changed as `newer` differs from this. `None` if the maintainer's edits are in the way.
    pub fn merge(&self, newer: &Self, folder: &Path) -> io::Result<Option<Redrafted>> {
        let mut redrafted = Redrafted::default();
        redrafted
            .warnings
            .extend(downgrade(self.version(), newer.version()));
        // Only the two names that `new` writes, whatever the stored file says.
        for name in ["meta.yaml", "conda_build_config.yaml"] {
            let path = folder.join(name);
            let edited = if path.exists() {
                read_text(&path)?
            } else {
                String::new()
            };
            let [before, after] =
                [self, newer].map(|drafted| drafted.files.get(name).map_or("", String::as_str));
            let Some(Merged { text, overruled }) = merge_text(before, &edited, after) else {
                return Ok(None);
            };
            // A source that the maintainer added would keep its old hash.
            if !SHA256
                .find_iter(&text)
                .all(|hash| newer.has_hash(hash.as_str()))
            {
                return Ok(None);
            }
            for (line, new) in overruled {
                redrafted.warnings.push(format!(
                    "{}:{line}: your edit is kept, but the new release changes this too; `repack new` now writes `{}`",
                    path.display(),
                    new.trim()
                ));
            }
            if text != edited {
                redrafted.files.insert(name.to_owned(), text);
            }
        }
        Ok(Some(redrafted))
    }
}

/// Keeps the line ends of `edited`.
fn merge_text(before: &str, edited: &str, after: &str) -> Option<Merged> {
    let line_end = if edited.contains("\r\n") {
        "\r\n"
    } else {
        "\n"
    };
    let whole_lines: String = edited.lines().flat_map(|line| [line, "\n"]).collect();
    let merged = merge(before, &whole_lines, after)?;
    Some(Merged {
        text: merged.text.replace('\n', line_end),
        ..merged
    })
}
