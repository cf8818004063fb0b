//! A policy's file, a stored format. Whatever could be a slip is an error, since it would let packages through.

use std::marker::PhantomData;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::{fmt, io};

use jiff::{SignedDuration, Span, SpanRelativeTo};
use repack_advisories::Severity;
use repack_error::Hinted;
use repack_text::read_text;
use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer};

use crate::licenses::DeniedLicense;
use crate::pattern::Pattern;
use crate::rule::Rule;

const FORMAT: u32 = 1;
const KEYS: &str = "a policy has `deny` and `signed-by` (lists), `licenses: {deny: [ID]}`, `advisories: {from: PATH, severity: high}`, \
    `min-age: 7d` and `except: [{spec: SPEC, reason: TEXT}]`; quote a spec that starts with *";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Stored {
    #[serde(rename = "format")]
    _format: Option<u32>,
    pub deny: Vec<Parsed<Pattern>>,
    #[serde(deserialize_with = "present")]
    pub licenses: Option<Licenses>,
    #[serde(deserialize_with = "present")]
    pub advisories: Option<AdvisoryRule>,
    #[serde(deserialize_with = "present")]
    pub signed_by: Option<Vec<PathBuf>>,
    #[serde(deserialize_with = "present")]
    pub min_age: Option<Parsed<Age>>,
    pub except: Vec<Exception>,
}

#[derive(Deserialize)]
struct Version {
    format: Option<u32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Licenses {
    pub deny: Vec<Parsed<DeniedLicense>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct AdvisoryRule {
    pub from: PathBuf,
    /// The lowest that is denied.
    pub severity: Option<Severity>,
    #[serde(default)]
    pub unrated: Unrated,
}

/// What becomes of an advisory without a severity.
#[derive(Default, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Unrated {
    #[default]
    Deny,
    Allow,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Exception {
    pub spec: Parsed<Pattern>,
    pub reason: Parsed<Reason>,
    /// Without it, the exception is from every rule.
    #[serde(default, deserialize_with = "present")]
    pub only: Option<Vec<Parsed<Scope>>>,
}

impl Exception {
    pub fn covers(&self, is_scope: impl Fn(&Scope) -> bool) -> bool {
        self.only
            .as_ref()
            .is_none_or(|scopes| scopes.iter().any(|scope| is_scope(&scope.0)))
    }
}

pub(crate) struct Reason(pub String);

impl FromStr for Reason {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim() {
            "" => Err("an exception needs a reason".into()),
            text => Ok(Self(text.to_owned())),
        }
    }
}

pub(crate) enum Scope {
    Rule(Rule),
    Advisory(String),
}

impl FromStr for Scope {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_id = text
            .split_once('-')
            .is_some_and(|(database, _)| database.chars().all(|c| c.is_ascii_uppercase()));
        match Rule::ALL.into_iter().find(|rule| rule.key() == text) {
            Some(rule) => Ok(Self::Rule(rule)),
            None if is_id => Ok(Self::Advisory(text.to_owned())),
            None => Err(format!(
                "`{text}` is neither a rule, such as min-age, nor an advisory, such as CVE-2025-1234"
            )),
        }
    }
}

pub(crate) struct Age {
    pub text: String,
    pub duration: SignedDuration,
}

impl FromStr for Age {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let span = text.parse::<Span>().ok().filter(|span| !span.is_negative());
        let duration =
            span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok());
        let duration = duration.ok_or(format!("`{text}` is no time such as 7d or 12h"))?;
        Ok(Self {
            text: text.to_owned(),
            duration,
        })
    }
}

/// A key without a value must not count as one that is left out.
fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

/// It is parsed while YAML's reader is at it, so that an error has its line.
pub(crate) struct Parsed<T>(pub T);

struct Parser<T>(PhantomData<T>);

impl<T: FromStr<Err = String>> Visitor<'_> for Parser<T> {
    type Value = Parsed<T>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a text")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Parsed<T>, E> {
        text.parse().map(Parsed).map_err(E::custom)
    }
}

impl<'de, T: FromStr<Err = String>> Deserialize<'de> for Parsed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_str(Parser(PhantomData))
    }
}

pub(crate) fn unusable(path: &Path, cause: impl fmt::Display, hint: &str) -> io::Error {
    io::Error::other(Hinted::new(format!("{}: {cause}", path.display()), hint))
}

impl Stored {
    pub fn read(path: &Path) -> io::Result<Self> {
        let text = read_text(path)?;
        if let Ok(Version {
            format: Some(format),
        }) = serde_yaml::from_str(&text)
            && format != FORMAT
        {
            return Err(unusable(
                path,
                format!("its format is not {FORMAT}"),
                "upgrade repack",
            ));
        }
        let stored = serde_yaml::from_str::<Option<Self>>(&text)
            .map_err(|error| unusable(path, error, KEYS))?;
        let stored = stored.ok_or_else(|| {
            unusable(
                path,
                "it is empty",
                "a policy that denies nothing says `format: 1`",
            )
        })?;
        if stored.signed_by.as_ref().is_some_and(Vec::is_empty) {
            return Err(unusable(
                path,
                "`signed-by` names no key",
                "list the files of the public keys, or leave it out",
            ));
        }
        Ok(stored)
    }
}
