//! The secrets that a recipe's own text spells out, also on the lines for other platforms.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use repack_http::{Secrets, is_signing_parameter, is_token_path, looks_random};

use super::names::{is_version, names_secret};

/// Part of a URL: text, or a variable of Jinja's or a shell's.
const PART: &str =
    r#"(?<part>\$?\{\{ *(?<jinja>\w+)[^}]*\}\}|\$\{?(?<shell>\w+)\}?|[^\s"'&/@#${}()<>]+)"#;

fn compiled(pattern: &str) -> Regex {
    Regex::new(&pattern.replace("PART", PART)).expect("a valid pattern")
}

/// `name = "value"`, `NAME=value`, and `name: value` with or without a list around the value.
static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    compiled(
        r#"([A-Za-z_][\w-]*)["']? *[:=] *(?:\n *- |\[ *)?["']?([\w+=-][\w+=/.~-]*)(?:[\s"',;\]}]|$)"#,
    )
});
static PARAMETER: LazyLock<Regex> = LazyLock::new(|| compiled(r"[?&](?<name>[\w.-]+)=PART"));
static USER_INFORMATION: LazyLock<Regex> =
    LazyLock::new(|| compiled(r#"https?://(?:[^\s"'/:@]*:)?PART@"#));
static TOKEN_PATH: LazyLock<Regex> = LazyLock::new(|| compiled(r#"/t/PART(?<rest>/[^\s"']*)?"#));
static BEARER: LazyLock<Regex> = LazyLock::new(|| compiled(r"Authorization: *\w+ +PART"));
static LOGIN_OPTION: LazyLock<Regex> =
    LazyLock::new(|| compiled(r#" (?:-u|--user)[ =]["']?[^\s"':]+:PART"#));

/// The names and the values of the assignments whose names are those of secrets.
pub(super) fn assignments(text: &str) -> impl Iterator<Item = (&str, &str)> {
    all_assignments(text)
        .filter(|(name, value)| names_secret(name) && looks_random(value) && !is_version(value))
}

fn all_assignments(text: &str) -> impl Iterator<Item = (&str, &str)> {
    ASSIGNMENT.captures_iter(text).map(|found| {
        let (_, [name, value]) = found.extract();
        (name, value)
    })
}

/// Those of [`assignments`], and whatever stands in a credential's place in a URL, a header or curl's `--user`.
pub(super) fn written_in(text: &str) -> Secrets {
    let mut secrets = Secrets::new();
    let mut variables = BTreeSet::new();
    let parameters = PARAMETER
        .captures_iter(text)
        .filter(|found| is_signing_parameter(&found["name"]));
    let others = [&USER_INFORMATION, &TOKEN_PATH, &BEARER, &LOGIN_OPTION]
        .into_iter()
        .flat_map(|place| place.captures_iter(text));
    for found in parameters.chain(others) {
        let part = &found["part"];
        let is_other_path = found[0].starts_with("/t/")
            && !is_token_path(part, found.name("rest").map_or("", |rest| rest.as_str()));
        let is_sure = found
            .name("name")
            .is_some_and(|name| names_secret(name.as_str()));
        match found.name("jinja").or(found.name("shell")) {
            Some(variable) => variables.extend([variable.as_str()]),
            None if is_other_path => {}
            None if looks_random(part) => secrets.add(part, "***"),
            None if is_sure => {
                secrets.add(&found[0], &found[0].replace(&format!("={part}"), "=***"))
            }
            None => {}
        }
    }
    let in_urls = all_assignments(text).filter(|(name, value)| {
        variables.contains(name) && looks_random(value) && !is_version(value)
    });
    for (_, value) in in_urls.chain(assignments(text)) {
        secrets.add(value, "***");
    }
    secrets
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_credentials_are_masked() {
        // `§` stands for a secret.
        for text in [
            "url: https://a.example/a.zip?x=1&token=§  # [win]",
            "url: {{ base }}/a.zip?X-Amz-Signature=§",
            "{% set w = '§' %}\nurl: https://a.example/a?sig={{ w }}",
            "context:\n  w: §\nurl: https://me:${{ w }}@a.example/a",
            "git_url: https://§@a.example/a.git",
            "url: https://a.example/t/§/win-64/a.conda",
            "export NGC_API_KEY=§",
            "vendor-token:\n  - §",
            "curl -H 'Authorization: Bearer §'",
            "curl 'https://a.example/?token=$TOKEN&key=name' git@a.example:a.git",
            "https://forums.example/t/release-12-notes/1\nlibsecret: 0.21.7b1\nTOKEN=/run/token1234",
            "{% set version = '1.2.3rc1' %}\nurl: https://a.example/t/{{ version }}/a.zip",
        ] {
            let written = text.replace('§', "c0ffee42c0ffee42");
            assert_eq!(
                written_in(&written).mask(&written),
                text.replace('§', "***")
            );
        }
        assert_eq!(
            written_in("a?token=short").mask("a?token=short"),
            "a?token=***"
        );
    }
}
