//! The build hash and the build string.

use std::collections::BTreeMap;

use sha1::{Digest, Sha1};

/// What Jinja's `PKG_HASH` renders to, until a solve makes the hash known.
pub(crate) const HASH_MARK: &str = "__PKG_HASH__";

/// How an output's build string is made.
#[derive(Debug, Clone)]
pub enum BuildString {
    /// The prefix, the hash if anything is hashed, and the build number.
    Default {
        /// Empty, or such as `py312`.
        prefix: String,
    },
    /// The recipe's own text.
    Explicit(String),
}

impl BuildString {
    pub(crate) fn text(&self, hash_input: &BTreeMap<String, String>, number: u64) -> String {
        match self {
            Self::Explicit(text) => text.replace(HASH_MARK, &hash(hash_input)),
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
    let quote = |text: &str| -> String {
        let json = serde_json::Value::from(text).to_string();
        let escape = |unit: u16| {
            u8::try_from(unit)
                .ok()
                .filter(|byte| *byte < 0x7f)
                .map_or(format!("\\u{unit:04x}"), |byte| char::from(byte).into())
        };
        json.encode_utf16().map(escape).collect()
    };
    let entries: Vec<_> = input
        .iter()
        .map(|(key, value)| format!("{}: {}", quote(key), quote(value)))
        .collect();
    hex::encode(Sha1::digest(format!("{{{}}}", entries.join(", "))))[..7].to_owned()
}

#[test]
fn hashes_match_python() {
    let input = |pairs: &[(&str, &str)]| {
        pairs
            .iter()
            .map(|(key, value)| (key.to_string(), value.to_string()))
            .collect()
    };
    assert_eq!(
        hash(&input(&[
            ("channel_targets", "conda-forge main"),
            ("target_platform", "linux-64")
        ])),
        "a770c72"
    );
    assert_eq!(hash(&input(&[("k", "é\"")])), "7866d07");
}
