//! Masking values that are known to be secret.

use percent_encoding::percent_decode_str;
use url::Url;

use crate::redact::{MASK, after_token_mark, is_signing_parameter, is_token_path, redact};

/// A shorter value occurs by chance, so replacing it would damage ordinary text.
pub const MIN_DISTINCT_BYTES: usize = 6;

/// Whether `value` is too long, or too mixed, to be a word or a number.
pub fn looks_random(value: &str) -> bool {
    let is_mixed =
        value.contains(char::is_alphabetic) && value.contains(|c: char| c.is_ascii_digit());
    value.len() >= 16 || (is_mixed && value.len() >= MIN_DISTINCT_BYTES)
}

/// Secret values, each with what stands for it.
#[derive(Clone, Default)]
pub struct Secrets {
    /// The longest first, since one value may contain another.
    replacements: Vec<(String, String)>,
}

impl Secrets {
    pub const fn new() -> Self {
        Self {
            replacements: Vec::new(),
        }
    }

    /// Also covers each of the value's lines, and the value as JSON and bash's trace quote it.
    pub fn add(&mut self, value: &str, stand_in: &str) {
        let lines = value
            .lines()
            .map(str::trim)
            .filter(|line| *line == value.trim() || line.len() >= MIN_DISTINCT_BYTES);
        for part in lines.chain([value]) {
            let json = serde_json::Value::from(part).to_string();
            self.add_exactly(part, stand_in);
            self.add_exactly(&json[1..json.len() - 1], stand_in);
            self.add_exactly(&part.replace('\'', r"'\''"), stand_in);
        }
    }

    fn add_exactly(&mut self, value: &str, stand_in: &str) {
        if value.trim().is_empty() || self.replacements.iter().any(|(known, _)| known == value) {
            return;
        }
        let position = self
            .replacements
            .partition_point(|(known, _)| known.len() >= value.len());
        self.replacements
            .insert(position, (value.to_owned(), stand_in.to_owned()));
    }

    pub fn extend(&mut self, others: &Self) {
        for (value, stand_in) in &others.replacements {
            self.add_exactly(value, stand_in);
        }
    }

    /// Adds the credentials in a URL that repack is to fetch.
    pub fn add_url(&mut self, url: &str) {
        let Ok(url) = Url::parse(url) else { return };
        if !["http", "https", "s3", "ftp"].contains(&url.scheme()) {
            return;
        }
        match url.password() {
            Some(password) => self.add_credential(&format!("{}:", url.username()), password, "@"),
            // A token may stand alone, as the user's name.
            None => self.add_credential("://", url.username(), "@"),
        }
        if let Some((segment, _)) =
            after_token_mark(&url).filter(|(segment, rest)| is_token_path(segment, rest))
        {
            self.add_credential("/t/", segment, "/");
        }
        for parameter in url.query().unwrap_or_default().split('&') {
            if let Some((name, value)) = parameter
                .split_once('=')
                .filter(|(name, _)| is_signing_parameter(name))
            {
                self.add_credential(&format!("{name}="), value, "");
            }
        }
    }

    /// Like [`Secrets::add_url`]. In a channel's URL, whatever follows `/t/` is a token.
    pub fn add_channel(&mut self, url: &str) {
        self.add_url(url);
        if let Ok(url) = Url::parse(url)
            && let Some((segment, _)) = after_token_mark(&url)
        {
            self.add_credential(&format!("{}/t/", url.authority()), segment, "");
        }
    }

    /// A credential that could as well be a word or a number is masked only between `before` and `after`.
    fn add_credential(&mut self, before: &str, credential: &str, after: &str) {
        if credential.is_empty() {
            return;
        }
        self.add_exactly(
            &format!("{before}{credential}{after}"),
            &format!("{before}{MASK}{after}"),
        );
        if looks_random(credential) {
            self.add(credential, MASK);
            self.add(&percent_decode_str(credential).decode_utf8_lossy(), MASK);
        }
    }

    /// For what a script prints: masks every value, however short, and the credentials of other URLs.
    pub fn mask_log(&self, text: &str) -> String {
        redact(&self.replace(text, 0))
    }

    /// For text that must stay usable: masks the values that cannot be there by chance, and nothing else.
    pub fn mask(&self, text: &str) -> String {
        self.replace(text, MIN_DISTINCT_BYTES)
    }

    /// Those that cannot be there by chance, the longest first.
    pub fn values(&self) -> impl Iterator<Item = &str> {
        let values = self.replacements.iter().map(|(value, _)| value.as_str());
        values.filter(|value| value.len() >= MIN_DISTINCT_BYTES)
    }

    pub fn occur_in(&self, bytes: &[u8]) -> bool {
        self.values()
            .any(|value| memchr::memmem::find(bytes, value.as_bytes()).is_some())
    }

    fn replace(&self, text: &str, min_bytes: usize) -> String {
        let mut text = text.to_owned();
        for (value, stand_in) in &self.replacements {
            if value.len() >= min_bytes && text.contains(value) {
                text = text.replace(value, stand_in);
            }
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_masked_in_every_form_that_it_is_printed_in() {
        for (value, printed, expected) in [
            ("hunter2", "a hunter2 b", "a *** b"),
            ("1234", "pin=1234", "pin=***"),
            ("it's mine", r"+ echo 'it'\''s mine'", "+ echo '***'"),
            ("say \"no\"", r#"{"a": "say \"no\""}"#, r#"{"a": "***"}"#),
            ("first line\n}\nsecond line\n", "second line }", "*** }"),
            ("", "nothing", "nothing"),
        ] {
            let mut secrets = Secrets::new();
            secrets.add(value, MASK);
            assert_eq!(secrets.mask_log(printed), expected);
        }
    }

    #[test]
    fn a_urls_credentials_are_masked_without_damage_to_other_text() {
        for (url, text, expected) in [
            (
                "https://me:hunter2@host/x",
                "set password = 'hunter2'",
                "set password = '***'",
            ),
            (
                "https://me:test@host/x",
                "test https://me:test@host/y",
                "test https://me:***@host/y",
            ),
            (
                "https://host/x?sig=abc&v=release1",
                "?sig=abc release1 abc",
                "?sig=*** release1 abc",
            ),
            (
                "https://host/t/tool/x.zip",
                "https://host/t/tool/x.zip",
                "https://host/t/tool/x.zip",
            ),
            ("ssh://git@host/x", "ssh://git@host/x", "ssh://git@host/x"),
        ] {
            let mut secrets = Secrets::new();
            secrets.add_url(url);
            assert_eq!(secrets.mask(text), expected);
        }
    }

    #[test]
    fn any_token_of_a_channel_is_secret() {
        let mut secrets = Secrets::new();
        secrets.add_channel("https://host/t/plain/team");
        assert_eq!(
            secrets.mask("https://host/t/plain/team, plain"),
            "https://host/t/***/team, plain"
        );
    }
}
