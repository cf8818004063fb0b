//! Removing the credentials that a URL's own form gives away.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use url::Url;

pub(crate) const MASK: &str = "***";
const SIGNING_WORDS: [&str; 12] = [
    "token",
    "key",
    "apikey",
    "accesskeyid",
    "awsaccesskeyid",
    "secret",
    "password",
    "auth",
    "authorization",
    "credential",
    "sig",
    "signature",
];

fn compiled(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a valid pattern")
}

static USER_INFORMATION: LazyLock<Regex> =
    LazyLock::new(|| compiled(r"((?:https?|s3|ftp)://)[^/\s]+@"));
/// With a password that has a slash, as base64 does. What follows the colon is then no port.
static UNESCAPED_PASSWORD: LazyLock<Regex> =
    LazyLock::new(|| compiled(r"((?:https?|s3|ftp)://)[^/\s:\[]*:\d*[^\d/?#\s][^\s@]*@"));
/// A password that is written out, and not a variable that a shell or Jinja fills in.
static LITERAL_PASSWORD: LazyLock<Regex> =
    LazyLock::new(|| compiled(r#"((?:https?|s3|ftp)://)[^/\s:"']*:[^/\s"'${%][^/\s"'${]*@"#));
/// The form of `repack token add`, which a proxy may put at any depth of a path.
static OWN_TOKEN: LazyLock<Regex> = LazyLock::new(|| compiled("rp-[0-9a-f]{32,}"));
static TOKEN_PATH: LazyLock<Regex> =
    LazyLock::new(|| compiled(r#"(://[^/\s]+/t/)([^/\s"']+)([^\s"']*)"#));
static SUBDIR: LazyLock<Regex> = LazyLock::new(|| compiled(r"/(noarch|(linux|win|osx)-\w+)/"));
static PARAMETER: LazyLock<Regex> = LazyLock::new(|| compiled(r#"([?&])([\w.-]+)=([^&\s"')]+)"#));

/// Whether `/t/SEGMENT/REST` carries a channel token. Forums and short links use `/t/` too.
pub fn is_token_path(segment: &str, rest: &str) -> bool {
    let is_random = |run: &str| {
        run.len() >= 12
            && run.contains(|c: char| c.is_ascii_digit())
            && run.contains(char::is_alphabetic)
    };
    let is_uuid = segment.len() >= 36
        && segment
            .chars()
            .skip(2)
            .all(|c| c.is_ascii_hexdigit() || c == '-');
    is_uuid || segment.split(['-', '_', '.']).any(is_random) || SUBDIR.is_match(rest)
}

/// Whether a query parameter of this name holds a credential, as `X-Amz-Signature` does and `author` does not.
pub fn is_signing_parameter(name: &str) -> bool {
    let name = name.to_lowercase();
    name.ends_with("token")
        || name
            .split(['-', '_', '.'])
            .any(|word| SIGNING_WORDS.contains(&word))
}

/// For messages and logs: masks the user information, channel token and signature of every URL in `text`.
pub fn redact(text: &str) -> String {
    if !text.contains("://") && !text.contains("rp-") {
        return text.to_owned();
    }
    let text = USER_INFORMATION.replace_all(text, "${1}***@");
    let text = UNESCAPED_PASSWORD.replace_all(&text, "${1}***@");
    let text = OWN_TOKEN.replace_all(&text, MASK);
    let text = TOKEN_PATH.replace_all(&text, |url: &Captures| {
        let segment = if is_token_path(&url[2], &url[3]) {
            MASK
        } else {
            &url[2]
        };
        format!("{}{segment}{}", &url[1], &url[3])
    });
    let text = PARAMETER.replace_all(&text, |parameter: &Captures| {
        let value = if is_signing_parameter(&parameter[2]) {
            MASK
        } else {
            &parameter[3]
        };
        format!("{}{}={value}", &parameter[1], &parameter[2])
    });
    text.into_owned()
}

/// For text that a package stores: masks only what cannot be anything but a credential.
pub fn without_passwords(text: &str) -> String {
    let text = LITERAL_PASSWORD.replace_all(text, "${1}***@");
    OWN_TOKEN.replace_all(&text, MASK).into_owned()
}

/// The segment after a leading `/t/`, and the path that follows it.
pub(crate) fn after_token_mark(url: &Url) -> Option<(&str, &str)> {
    let path = url.path().strip_prefix("/t/")?;
    Some(path.split_at(path.find('/').unwrap_or(path.len())))
}

/// Whether whoever reads `url` can use its credentials for other requests. A signature is good for one alone.
pub(crate) fn has_credentials(url: &Url) -> bool {
    let is_token =
        |name: &str| name.to_lowercase().ends_with("token") && !name.starts_with("X-Amz-");
    url.authority().contains('@')
        || OWN_TOKEN.is_match(url.as_str())
        || after_token_mark(url).is_some_and(|(segment, rest)| is_token_path(segment, rest))
        || url.query_pairs().any(|(name, _)| is_token(&name))
}

/// A URL as a package may record it: without credentials or query.
pub fn public_url(url: &str) -> String {
    let Ok(parsed) = Url::parse(url) else {
        return redact(url);
    };
    let mut public = rattler_redaction::strip_url_for_serialization(&parsed);
    if after_token_mark(&parsed).is_some_and(|(segment, rest)| !is_token_path(segment, rest)) {
        public.set_path(parsed.path());
    }
    redact(public.as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_masked_wherever_a_url_appears() {
        for (text, expected) in [
            (
                "GET https://me:p@ss@host/x (from git@host:x)",
                "GET https://***@host/x (from git@host:x)",
            ),
            ("https://me:1a/b+c@host/x", "https://***@host/x"),
            (
                "https://host/t/abc/linux-64/x.conda",
                "https://host/t/***/linux-64/x.conda",
            ),
            (
                "https://host/t/ab-01234567-89ab-cdef-0123-456789012345/team",
                "https://host/t/***/team",
            ),
            (
                "https://host/x?X-Amz-Signature=ff&v=1&api_key=k",
                "https://host/x?X-Amz-Signature=***&v=1&api_key=***",
            ),
        ] {
            assert_eq!(redact(text), expected);
        }
    }

    #[test]
    fn ordinary_urls_stay_as_they_are() {
        for url in [
            "https://forums.example.com/t/installation-of-cudnn-9-fails/1234",
            "https://example.com/t/tool/tool-1.0.tar.gz",
            "https://example.com:8443/tool.git@v1",
            "https://docs.example.com/search?keywords=cudnn&author=me&design=1",
        ] {
            assert_eq!(redact(url), url);
        }
    }

    #[test]
    fn stored_text_loses_only_passwords_that_are_written_out() {
        for (text, expected) in [
            ("url: https://me:pw@host/x", "url: https://***@host/x"),
            (
                "curl https://$USER:$PASSWORD@host/x",
                "curl https://$USER:$PASSWORD@host/x",
            ),
            (
                "url: https://me:{{password}}@host/x",
                "url: https://me:{{password}}@host/x",
            ),
            ("https://git@host/x?key=name", "https://git@host/x?key=name"),
        ] {
            assert_eq!(without_passwords(text), expected);
        }
    }

    #[test]
    fn a_recorded_url_keeps_its_path_unless_that_holds_a_token() {
        for (url, expected) in [
            (
                "https://me:pw@host/t/abc/noarch/x.conda?code=1",
                "https://host/noarch/x.conda",
            ),
            (
                "https://host/t/0123456789abcdef/x.zip",
                "https://host/x.zip",
            ),
            ("https://host/t/tool/x.zip", "https://host/t/tool/x.zip"),
        ] {
            assert_eq!(public_url(url), expected);
        }
    }
}
