//! What may be published: CEP 26's names, versions and build strings, and specs that all clients read alike.

use std::sync::LazyLock;

use rattler_conda_types::{MatchSpec, Version};
use regex::Regex;

use crate::spec::{MAX_SPEC_BYTES, parse_spec};

const MAX_LENGTH: usize = 64;

static NAME: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("^_?[a-z0-9]+([._-][a-z0-9]+)*[._-]?$").expect("a valid pattern"));

/// An error is the rule that the text breaks, worded as a remedy.
type Verdict = Result<(), &'static str>;

pub fn check_name(name: &str) -> Verdict {
    if name.len() > MAX_LENGTH || !NAME.is_match(name) {
        return Err(
            "use up to 64 lower-case letters and digits, with single `-`, `_` or `.` between them",
        );
    }
    Ok(())
}

pub fn check_version(version: &str) -> Verdict {
    let is_allowed = |c: char| c.is_ascii_digit() || c.is_ascii_lowercase() || "._+!".contains(c);
    if version.len() > MAX_LENGTH
        || !version.chars().all(is_allowed)
        || version.parse::<Version>().is_err()
    {
        return Err("use up to 64 lower-case letters, digits, `.` and `_`, as in 1.2.0rc1");
    }
    Ok(())
}

pub fn check_build_string(build: &str) -> Verdict {
    if build.is_empty() || build.len() > MAX_LENGTH || !build.chars().all(is_build_character) {
        return Err("use up to 64 letters, digits, `_`, `.` and `+`");
    }
    Ok(())
}

fn is_build_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || "_.+".contains(c)
}

/// Parsers take whatever follows a version for a build string, so that is where a mistake shows.
pub(crate) fn check_spec(text: &str) -> Verdict {
    const FORMS: &str = "write `name`, `name >=1.2,<2` or `name 1.2 build`";
    if text.len() > MAX_SPEC_BYTES {
        return Err("keep it within the limit of 1024 bytes");
    }
    let Some(MatchSpec { name, build, .. }) = parse_spec(text) else {
        return Err(FORMS);
    };
    let build = build.map(|build| build.to_string()).unwrap_or_default();
    let is_regex = build.starts_with('^') && build.ends_with('$');
    let is_glob = build.chars().all(|c| is_build_character(c) || c == '*');
    if name.as_exact().is_none() || !(is_regex || is_glob) {
        return Err(FORMS);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_standards_allow_passes() {
        let long = "a".repeat(65);
        type Check = fn(&str) -> Verdict;
        let cases: [(Check, &[&str], &[&str]); 4] = [
            (
                check_name,
                &["a", "_a", "a-b.c_d", "a_", "7z"],
                &["", "A", "__a", "a--b", "a._b", "-a", ".a", "é", &long],
            ),
            (
                check_version,
                &["1.2rc1", "1!2+cu130", "2024_1"],
                &["", "1.0RC1", "1-2", "1..2", "1.*", &long],
            ),
            (
                check_build_string,
                &["0", "Py_h1.a+b"],
                &["", "a-b", "a b", &long],
            ),
            (
                check_spec,
                &[
                    "a",
                    "a 1.2",
                    "a>=1,<2|3.*",
                    "a 1 *_b",
                    "a * ^b.*$",
                    "c::a",
                    "__glibc >=2.17",
                ],
                &[
                    "a >=1.0 <2",
                    "a >=0.1,<2.0<py312",
                    "a>=1;python_version<\"3\"",
                    "a 1 b c",
                    "a >=",
                    "",
                ],
            ),
        ];
        for (check, valid, invalid) in cases {
            for text in valid {
                assert_eq!(check(text), Ok(()), "{text}");
            }
            for text in invalid {
                assert!(check(text).is_err(), "{text}");
            }
        }
    }
}
