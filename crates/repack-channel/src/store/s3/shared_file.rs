//! `~/.aws/config` and `~/.aws/credentials`.
//!
//! An INI library takes every indented line for a continuation, or none. AWS's tools compare it with the key above.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use repack_text::read_text;

use crate::error::{Error, Result};

/// A nested key is `OUTER.INNER`, as in `s3.endpoint_url`.
pub(super) type Section = BTreeMap<String, String>;

/// Sections by their headings, such as `profile work`.
pub(super) type Sections = BTreeMap<String, Section>;

/// A key that more deeply indented lines belong to.
struct Outer {
    key: String,
    indent: usize,
}

/// A file that exists must be understood: passing over it could send requests to the wrong store.
pub(super) fn read(path: &Path) -> Result<Sections> {
    let text = match read_text(path) {
        Ok(text) => text,
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Sections::new()),
        Err(error) => return Err(error.into()),
    };
    parse(&text).map_err(|line| {
        let path = path.display();
        Error::unusable(
            format!("{path}:{line}: this is neither a [heading] nor a `key = value` under one"),
            "correct the line",
        )
    })
}

/// Fails with the number of a line, whose text may be a secret.
pub(super) fn parse(text: &str) -> Result<Sections, usize> {
    let mut sections = Sections::new();
    let mut heading = None;
    let mut outer: Option<Outer> = None;
    for (number, whole) in (1usize..).zip(text.lines()) {
        let line = whole.trim();
        if line.is_empty() || line.starts_with(['#', ';']) {
            continue;
        }
        let indent = whole.len() - whole.trim_start().len();
        let parent = outer.as_ref().filter(|outer| indent > outer.indent);
        if parent.is_none() && line.starts_with('[') {
            let name = parse_heading(line).ok_or(number)?;
            sections.entry(name.clone()).or_default();
            heading = Some(name);
            outer = None;
            continue;
        }
        let section = sections.entry(heading.clone().ok_or(number)?).or_default();
        let pair = line.split_once(['=', ':']);
        let pair = pair.map(|(key, value)| (key.trim().to_lowercase(), value.trim().to_owned()));
        match (parent, pair) {
            (Some(parent), Some((key, value))) => {
                section.insert(format!("{}.{key}", parent.key), value);
            }
            // The rest of a long value, which no setting of ours has.
            (Some(_), None) => {}
            (None, Some((key, value))) => {
                section.insert(key.clone(), value);
                outer = Some(Outer { key, indent });
            }
            (None, None) => return Err(number),
        }
    }
    Ok(sections)
}

/// Drops spare spaces, and the quotes around a name.
fn parse_heading(line: &str) -> Option<String> {
    let (inside, _) = line.strip_prefix('[')?.split_once(']')?;
    let words = shlex::split(inside);
    Some(words.map_or(inside.to_owned(), |words| words.join(" ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_nested_only_if_it_is_indented_further_than_the_one_above() {
        let cases = [
            ("[a]\nk = v=1", Ok("a/k=v=1")),
            ("# c\r\n[a] ; c\r\nK: v\r\n", Ok("a/k=v")),
            ("[ profile  \"a b\" ]\nk=v", Ok("profile a b/k=v")),
            ("[a]\n  j = 1\n  k = 2", Ok("a/j=1 a/k=2")),
            ("[a]\ns3 =\n  k = 1\nk = 2", Ok("a/k=2 a/s3= a/s3.k=1")),
            ("k = v", Err(1)),
            ("[a]\n\nk", Err(3)),
            ("[a", Err(1)),
        ];
        let flatten = |sections: Sections| {
            let mut settings = Vec::new();
            for (heading, section) in sections {
                for (key, value) in section {
                    settings.push(format!("{heading}/{key}={value}"));
                }
            }
            settings.join(" ")
        };
        for (text, expected) in cases {
            let parsed = parse(text).map(flatten);
            assert_eq!(parsed, expected.map(str::to_owned), "{text}");
        }
    }
}
