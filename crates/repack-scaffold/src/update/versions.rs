//! The first edit: new versions in place of the old ones.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use rattler_conda_types::Version;
use regex::Regex;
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

/// `new` in place of the `old` that begins at byte `start` of the recipe.
struct Edit<'a> {
    start: usize,
    old: &'a str,
    new: &'a str,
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

    /// Every edit is found in the old text, since one source's new version may be another's old one.
    pub fn apply(&self, recipe: &str) -> String {
        let mut edits = Vec::new();
        // A URL that is replaced whole must not pass for a row of a table, so it is blanked out.
        let mut searched = recipe.to_owned();
        for Relocation {
            old_url: old,
            new_url: new,
        } in &self.relocations
        {
            for (start, _) in searched.match_indices(old.as_str()) {
                edits.push(Edit { start, old, new });
            }
            searched = searched.replace(old.as_str(), &"_".repeat(old.len()));
        }
        for (old, Move { new, hashes }) in &self.by_old_version {
            for start in places_of_version(&searched, old, hashes) {
                edits.push(Edit { start, old, new });
            }
        }
        // Where `1.2rc1` stands, `1.2` is found too. The longer one is meant.
        edits.sort_by_key(|edit| (edit.start, Reverse(edit.old.len())));

        let mut text = String::new();
        let mut copied = 0;
        for Edit { start, old, new } in edits {
            if start >= copied {
                text.push_str(&recipe[copied..start]);
                text.push_str(new);
                copied = start + old.len();
            }
        }
        text.push_str(&recipe[copied..]);
        text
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

/// The offsets of `version` in the lines that set a version or a URL, but not in comments.
///
/// A line that also has one of the sources' `hashes` is a row in a table of components. Then only
/// such rows are meant, since another component may have the same version.
fn places_of_version(text: &str, version: &str, hashes: &BTreeSet<String>) -> Vec<usize> {
    let is_row = |line: &str| {
        !whole_matches(line, version).is_empty() && hashes.iter().any(|hash| line.contains(hash))
    };
    let has_rows = text.lines().any(is_row);

    let mut places = Vec::new();
    let mut line_start = 0;
    for line in text.split_inclusive('\n') {
        let is_meant = if has_rows {
            is_row(line)
        } else {
            SETS_VERSION.is_match(line)
        };
        if is_meant {
            let code = line.split_once(" #").map_or(line, |(code, _)| code);
            for start in whole_matches(code, version) {
                places.push(line_start + start);
            }
        }
        line_start += line.len();
    }
    places
}

/// The offsets at which `version` is no part of a longer number. A suffix such as `.zip` may follow.
fn whole_matches(line: &str, version: &str) -> Vec<usize> {
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut starts = Vec::new();
    for (start, _) in line.match_indices(version) {
        let after = &line[start + version.len()..];
        let after = after.strip_prefix('.').unwrap_or(after);
        if !line[..start].ends_with(is_numeric) && !after.starts_with(is_numeric) {
            starts.push(start);
        }
    }
    starts
}

#[cfg(test)]
mod tests {
    use super::*;

    fn moves(versions: &[(&str, &str)]) -> Moves {
        let mut moves = Moves::default();
        for (old, new) in versions {
            let moved = Move {
                new: new.to_string(),
                hashes: BTreeSet::from(["abc123".to_owned()]),
            };
            moves.by_old_version.insert(old.to_string(), moved);
        }
        moves
    }

    fn replaced(text: &str) -> String {
        moves(&[("1.2", "3.4")]).apply(text)
    }

    #[test]
    fn each_version_moves_once() {
        let moves = moves(&[("1.0", "2.0"), ("2.0", "3.0"), ("2.0rc1", "2.1")]);
        assert_eq!(
            moves.apply("version: 1.0\nversion: 2.0rc1\nurl: x://h/2.0/1.0.zip\n"),
            "version: 2.0\nversion: 2.1\nurl: x://h/3.0/2.0.zip\n"
        );
    }

    #[test]
    fn a_new_url_is_taken_as_it_is() {
        let mut moves = moves(&[("1.2", "1.2.post1")]);
        moves.relocations.push(Relocation {
            old_url: "x://h/a-1.2.zip".into(),
            new_url: "x://i/a-1.2.post1.zip".into(),
        });
        assert_eq!(
            moves.apply("version: 1.2\nsource: {url: x://h/a-1.2.zip, sha256: abc123}\n"),
            "version: 1.2.post1\nsource: {url: x://i/a-1.2.post1.zip, sha256: abc123}\n"
        );
    }

    #[test]
    fn a_version_is_replaced_where_it_is_set() {
        for (text, expected) in [
            (
                "{% set version = \"1.2\" %}\n",
                "{% set version = \"3.4\" %}\n",
            ),
            ("{%- set v = '1.2' %}\r\n", "{%- set v = '3.4' %}\r\n"),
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
