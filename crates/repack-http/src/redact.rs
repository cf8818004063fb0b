use std::sync::LazyLock;

use regex::Regex;
use url::Url;

/// The form of `repack token add`, which a proxy may put at any depth of a path.
const OWN_TOKEN: &str = "rp-[0-9a-f]{32,}";

static SECRETS: LazyLock<[(Regex, &str); 4]> = LazyLock::new(|| {
    [
        (r"((?:https?|s3|ftp)://)[^/\s]+@", "${1}***@"),
        (OWN_TOKEN, "***"),
        (r#"(://[^/\s]+/t/)[^/\s"']+"#, "${1}***"),
        (r#"(?i)([?&][\w.-]*(?:token|key|secret|password|auth|credential|sig)[\w.-]*=)[^&\s"')]+"#, "${1}***"),
    ]
    .map(|(pattern, replacement)| (Regex::new(pattern).expect("a valid pattern"), replacement))
});

/// Masks the user information, channel tokens and signatures of every URL in `text`.
pub fn redact(text: &str) -> String {
    if !text.contains("://") && !text.contains("rp-") {
        return text.to_owned();
    }
    SECRETS
        .iter()
        .fold(text.to_owned(), |text, (secret, replacement)| {
            secret.replace_all(&text, *replacement).into_owned()
        })
}

/// A URL as a package may record it: without credentials or query.
pub fn public_url(url: &str) -> String {
    redact(&Url::parse(url).map_or(url.to_owned(), |url| {
        rattler_redaction::strip_url_for_serialization(&url).into()
    }))
}

#[test]
fn credentials_are_masked_wherever_a_url_appears() {
    let text = "GET https://me:p@ss@host/t/abc/x.conda?X-Amz-Signature=ff&v=1 (from git@host:x)";
    assert_eq!(
        redact(text),
        "GET https://***@host/t/***/x.conda?X-Amz-Signature=***&v=1 (from git@host:x)"
    );
    assert_eq!(
        public_url("https://me:pw@host/t/abc/x.zip?code=1"),
        "https://host/x.zip"
    );
}
