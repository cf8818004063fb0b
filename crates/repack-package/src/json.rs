//! Parsing a package's JSON in memory that is proportional to its size.
//!
//! A parsed value takes about a hundred bytes, while its text can be as short as `0,`. So the values are counted first.

use std::borrow::Cow;

use serde::de::DeserializeOwned;

use crate::error::Error;
use crate::provenance;

pub(crate) const MAX_METADATA_BYTES: u64 = 128 << 20;
const MAX_VALUES: usize = 100_000;
/// In real lists of files, a value has 20 to 50 bytes of text.
const MIN_BYTES_PER_LISTED_VALUE: usize = 16;

pub(crate) fn too_much_metadata() -> Error {
    Error::Invalid("its metadata is over the limit of 128 MiB".into())
}

/// Parses `text`, which is the file `name` under some package's `info/`.
pub fn parse_metadata<T: DeserializeOwned>(name: &str, text: &[u8]) -> Result<T, Error> {
    if text.len() as u64 > MAX_METADATA_BYTES {
        return Err(too_much_metadata());
    }
    let mut limit = MAX_VALUES;
    if name == "paths.json" || name == provenance::PATH {
        limit += text.len() / MIN_BYTES_PER_LISTED_VALUE;
    }
    // Nearly every file is too short to be worth counting.
    if text.len() > limit && count_values(text) > limit {
        return Err(Error::Invalid(format!(
            "its info/{name} is over the limit of {limit} values"
        )));
    }
    let mut text = Cow::from(text);
    // A plain list stands for the weak ones (CEP 34).
    if name == "run_exports.json" && text.trim_ascii_start().starts_with(b"[") {
        text = [br#"{"weak":"#, &*text, b"}"].concat().into();
    }
    serde_json::from_slice(&text)
        .map_err(|error| Error::Invalid(format!("its info/{name} is invalid: {error}")))
}

/// The items of all arrays and objects. An empty one counts as if it had one item.
fn count_values(json: &[u8]) -> usize {
    let mut count = 0;
    let mut in_string = false;
    let mut escaped = false;
    for byte in json {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => in_string = !in_string,
            b',' | b'[' | b'{' if !in_string => count += 1,
            _ => {}
        }
    }
    count
}

#[cfg(test)]
mod tests {
    use serde::de::IgnoredAny;

    use super::*;

    #[test]
    fn values_are_counted_outside_strings() {
        for (json, expected) in [
            ("1", 0),
            ("[1,2,3]", 3),
            (r#"{"a":[1,2],"b":"[,{"}"#, 4),
            (r#"["\",",1]"#, 2),
            (r#"["\\",1]"#, 2),
        ] {
            assert_eq!(count_values(json.as_bytes()), expected, "{json}");
        }
    }

    #[test]
    fn only_a_list_of_files_may_have_many_values() {
        let file = r#"{"_path":"include/one/of/many.h","path_type":"hardlink"},"#;
        for (name, item, is_parsed) in [
            ("paths.json", file, true),
            ("paths.json", "0,", false),
            ("index.json", file, false),
        ] {
            let json = format!("[{}0]", item.repeat(150_000));
            let parsed = parse_metadata::<IgnoredAny>(name, json.as_bytes());
            assert_eq!(parsed.is_ok(), is_parsed, "{name} of {item}");
        }
    }
}
