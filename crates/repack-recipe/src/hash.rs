//! The build hash and the build string.

use std::collections::BTreeMap;

use sha1::{Digest, Sha1};

/// What Jinja's `PKG_HASH` renders to, until a solve makes the hash known.
pub(crate) const HASH_MARK: &str = "__PKG_HASH__";

/// The variant keys whose version conda-build leaves out of the hash, even if they are forced.
pub(crate) const INTERPRETERS: [&str; 4] = ["python", "r_base", "perl", "lua"];

/// How an output's build string is made.
#[derive(Debug, Clone, PartialEq)]
pub enum BuildString {
    /// The prefix, the hash if anything is hashed, and the build number.
    Default {
        /// Empty, or such as `py312`.
        prefix: String,
    },
    /// Like `Default`, with a prefix that shows the versions in the host environment.
    Tagged(Vec<LanguageTag>),
    /// The recipe's own text.
    Explicit(String),
}

/// A part of a build string's prefix, such as `py312`.
#[derive(Debug, Clone, PartialEq)]
pub struct LanguageTag {
    pub(crate) package: &'static str,
    pub(crate) letters: &'static str,
    pub(crate) places: usize,
    /// The recipe's or the variant's, until a solve tells better.
    pub(crate) version: String,
}

impl LanguageTag {
    fn text(&self) -> String {
        let digits: String = self
            .version
            .split(['.', ' ', '*'])
            .take(self.places)
            .collect();
        format!("{}{digits}", self.letters)
    }
}

impl BuildString {
    /// `installed` gives the version of a package in the host environment.
    pub fn solved(&self, installed: impl Fn(&str) -> Option<String>) -> Self {
        let mut solved = self.clone();
        if let Self::Tagged(tags) = &mut solved {
            for tag in tags {
                if let Some(version) = installed(tag.package) {
                    tag.version = version;
                }
            }
        }
        solved
    }

    pub fn text(&self, hash_input: &BTreeMap<String, String>, number: u64) -> String {
        match self {
            Self::Explicit(text) => text.replace(HASH_MARK, &hash(hash_input)),
            Self::Tagged(tags) => {
                let prefix = tags.iter().map(LanguageTag::text).collect();
                Self::Default { prefix }.text(hash_input, number)
            }
            Self::Default { prefix } if !hash_input.is_empty() => {
                format!("{prefix}h{}_{number}", hash(hash_input))
            }
            Self::Default { prefix } if !prefix.is_empty() => format!("{prefix}_{number}"),
            Self::Default { .. } => number.to_string(),
        }
    }
}

/// Seven digits of the SHA-1 of what Python's `json.dumps(input, sort_keys=True)` writes.
pub(crate) fn hash(input: &BTreeMap<String, String>) -> String {
    let entries: Vec<_> = input
        .iter()
        .map(|(key, value)| format!("{}: {}", quote(key), quote(value)))
        .collect();
    hex::encode(Sha1::digest(format!("{{{}}}", entries.join(", "))))[..7].to_owned()
}

/// A JSON string as Python writes it, with all but ASCII escaped.
fn quote(text: &str) -> String {
    let mut quoted = String::new();
    for unit in serde_json::Value::from(text).to_string().encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte) if byte < 0x7f => quoted.push(char::from(byte)),
            _ => quoted.push_str(&format!("\\u{unit:04x}")),
        }
    }
    quoted
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hashes_match_python() {
        let usual = vec![
            ("channel_targets", "conda-forge main"),
            ("target_platform", "linux-64"),
        ];
        for (pairs, expected) in [(usual, "a770c72"), (vec![("k", "é\"")], "7866d07")] {
            let input = pairs
                .into_iter()
                .map(|(key, value)| (key.into(), value.into()));
            assert_eq!(hash(&input.collect()), expected);
        }
    }
}
