//! The first edit: new versions in place of the old ones.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use rattler_conda_types::Version;
use regex::{Captures, Regex};
use repack_recipe::{Origin, Source, Survey};

use super::release::{Release, WheelIndex, WheelQuery};
use super::source;
use crate::error::Error;
use crate::identity::Identity;

static SETS_VERSION: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"^\s*(\{%-?\s*set\b|(- )?(\w*version|url|fn|file_name):|- \S+://)";
    Regex::new(pattern).expect("a valid pattern")
});

/// What becomes of one version.
struct Move {
    new: String,
    /// The hashes of the sources that have the old version.
    hashes: BTreeSet<String>,
}

struct Relocation {
    old_url: String,
    new_url: String,
}

/// The edits that take a recipe's sources to a release.
#[derive(Default)]
pub(super) struct Moves {
    by_old_version: BTreeMap<String, Move>,
    /// A release that is one file may lie anywhere, so its whole URL replaces the old one.
    relocations: Vec<Relocation>,
}

impl Moves {
    pub fn find(sources: &Survey, release: Release, index: &mut WheelIndex) -> Result<Self, Error> {
        let mut moves = Self::default();
        let mut asked = BTreeSet::new();
        for (place, source) in sources {
            let Some(old) = source::identity(source).filter(|old| !old.version.is_empty()) else {
                continue;
            };
            let new = match (version_in(release, source, &old), &source.origin) {
                (Named::Version(new), _) => new,
                // The first platform decides, since all of them share the line that sets the version.
                (
                    Named::Newest,
                    Origin::Wheel {
                        project, python, ..
                    },
                ) if asked.insert((project, old.version.clone())) => {
                    let newest = index.find(WheelQuery {
                        project: project.clone(),
                        version: String::new(),
                        platform: place.platform,
                        python: python.clone(),
                    });
                    newest
                        .map_err(|cause| {
                            Error::input(cause, "check the index that pip is set to use")
                        })?
                        .version
                }
                _ => continue,
            };
            if let Release::File(_, location, _) = release
                && let Some(url) = source::url(source)
            {
                moves.relocations.push(Relocation {
                    old_url: url.to_owned(),
                    new_url: location.to_owned(),
                });
            }
            let known = moves.by_old_version.entry(old.version).or_insert(Move {
                new: new.clone(),
                hashes: BTreeSet::new(),
            });
            // Projects that share a version move together, and one that has ended must not hold the others back.
            if new.parse::<Version>().ok() > known.new.parse().ok() {
                known.new = new;
            }
            known
                .hashes
                .extend(source::sha256(source).map(str::to_owned));
        }
        Ok(moves)
    }

    /// Each old version that changes, with the new one.
    pub fn changes(&self) -> impl Iterator<Item = (&str, &str)> {
        let all = self.by_old_version.iter();
        all.map(|(old, moved)| (old.as_str(), moved.new.as_str()))
            .filter(|(old, new)| old != new)
    }

    /// Whether the release has none of the sources, not even at their present version.
    pub fn is_empty(&self) -> bool {
        self.by_old_version.is_empty()
    }

    pub fn apply(&self, recipe: &str) -> Result<String, Error> {
        let mut text = recipe.to_owned();
        for Relocation { old_url, new_url } in &self.relocations {
            text = text.replace(old_url, new_url);
        }
        for (old, Move { new, hashes }) in &self.by_old_version {
            if old != new {
                text = replace_version(&text, old, new, hashes)?;
            }
        }
        Ok(text)
    }
}

/// What a release says of a source's version.
enum Named {
    Version(String),
    Newest,
    Nothing,
}

fn version_in(release: Release, source: &Source, old: &Identity) -> Named {
    match release {
        Release::Manifest(manifest) => source::version_in(manifest, source, &old.version)
            .map_or(Named::Nothing, Named::Version),
        Release::Project(new) | Release::File(new, ..) if new.name != old.name => Named::Nothing,
        Release::Project(new) | Release::File(new, ..) if !new.version.is_empty() => {
            Named::Version(new.version.clone())
        }
        _ => Named::Newest,
    }
}

/// Replaces `old` where a line sets a version or a URL, but not in comments.
///
/// A line that also has one of the sources' `hashes` is a row in a table of components. Then only
/// such rows are meant, since another component may have the same version.
fn replace_version(
    text: &str,
    old: &str,
    new: &str,
    hashes: &BTreeSet<String>,
) -> Result<String, Error> {
    let pattern = format!(
        r"(?<before>^|[^\d.]){}(?<after>$|\.?[^\d.])",
        regex::escape(old)
    );
    let whole_version = Regex::new(&pattern).map_err(std::io::Error::other)?;
    let is_row =
        |line: &str| whole_version.is_match(line) && hashes.iter().any(|hash| line.contains(hash));
    let has_rows = text.lines().any(is_row);

    let mut edited = String::new();
    for line in text.split_inclusive('\n') {
        let is_meant = if has_rows {
            is_row(line)
        } else {
            SETS_VERSION.is_match(line.trim_start_matches('\u{feff}'))
        };
        if !is_meant {
            edited.push_str(line);
            continue;
        }
        let (code, comment) = line.split_at(line.find(" #").unwrap_or(line.len()));
        let with_new = |found: &Captures| format!("{}{new}{}", &found["before"], &found["after"]);
        edited.push_str(&whole_version.replace_all(code, with_new));
        edited.push_str(comment);
    }
    Ok(edited)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn replaced(text: &str) -> String {
        replace_version(text, "1.2", "3.4", &BTreeSet::from(["abc123".to_owned()])).unwrap()
    }

    #[test]
    fn a_version_is_replaced_where_it_is_set() {
        for (text, expected) in [
            (
                "{% set version = \"1.2\" %}\n",
                "{% set version = \"3.4\" %}\n",
            ),
            (
                "\u{feff}{%- set v = '1.2' %}\r\n",
                "\u{feff}{%- set v = '3.4' %}\r\n",
            ),
            ("  version: 1.2", "  version: 3.4"),
            (
                "  wheel_version: 1.2  # 1.2 was first\n",
                "  wheel_version: 3.4  # 1.2 was first\n",
            ),
            (
                "  - url: x://h/1.2/a-1.2.tar.xz\n",
                "  - url: x://h/3.4/a-3.4.tar.xz\n",
            ),
            (
                "    - x://mirror/a-1.2_cuda12.zip\n",
                "    - x://mirror/a-3.4_cuda12.zip\n",
            ),
            ("  fn: a-1.2.zip\n", "  fn: a-3.4.zip\n"),
        ] {
            assert_eq!(replaced(text), expected);
        }
    }

    #[test]
    fn other_numbers_and_other_lines_stay() {
        for text in [
            "  version: 11.2\n",
            "  version: 1.20\n",
            "  version: 1.2.1\n",
            "  version: 0.1.2\n",
            "  version: 1x2\n",
            "# version: 1.2\n",
            "    - other >=1.2\n",
            "  summary: new in 1.2\n",
        ] {
            assert_eq!(replaced(text), text);
        }
    }

    #[test]
    fn in_a_table_only_the_row_with_the_hash_is_meant() {
        let table =
            "{% set version = '1.2' %}\n  ('a', '1.2', 'abc123'),\n  ('b', '1.2', 'def456'),\n";
        assert_eq!(replaced(table), table.replace("'a', '1.2'", "'a', '3.4'"));
    }
}
