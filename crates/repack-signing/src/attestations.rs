//! A package's sidecar file (CEP 50): a JSON array of bundles.

use std::io;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::bundle::{Bundle, Signer, Subject};
use crate::keys::{PublicKey, SigningKey};

/// rattler's clients fetch no more.
pub const MAX_SIDECAR_BYTES: usize = 4 << 20;

/// It keeps the file's very text, since an index names that by its hash.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Attestations(String);

#[derive(Debug, thiserror::Error)]
pub enum Invalid {
    #[error("it is over {MAX_SIDECAR_BYTES} bytes")]
    TooLarge,
    #[error("it is no JSON array of Sigstore bundles")]
    NoBundles,
}

/// Why a package does not count as signed, from the least telling cause to the most.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum Unverified {
    #[error("it is not signed")]
    Unsigned,
    #[error("it is signed only by {0}, and not by a trusted key")]
    OtherSigner(String),
    #[error("its signature is damaged or forged")]
    BadSignature,
    #[error("what the key has signed is no CEP 27 statement")]
    OtherStatement,
    #[error("it has changed since it was signed")]
    Changed,
    #[error("its signature is for the file {0}")]
    OtherName(String),
}

impl TryFrom<String> for Attestations {
    type Error = Invalid;

    fn try_from(text: String) -> Result<Self, Invalid> {
        if text.len() > MAX_SIDECAR_BYTES {
            return Err(Invalid::TooLarge);
        }
        let attestations = Self(text);
        let bundles = attestations.bundles();
        if bundles.is_empty() || !bundles.iter().all(Bundle::is_sigstores) {
            return Err(Invalid::NoBundles);
        }
        Ok(attestations)
    }
}

impl Attestations {
    pub fn parse(bytes: &[u8]) -> Result<Self, Invalid> {
        String::from_utf8(bytes.to_vec())
            .map_err(|_| Invalid::NoBundles)?
            .try_into()
    }

    /// Signing tools give one bundle, and not an array.
    pub fn parse_one_or_many(bytes: &[u8]) -> Result<Self, Invalid> {
        match bytes.trim_ascii() {
            one @ [b'{', ..] => Self::parse(&[b"[", one, b"]"].concat()),
            _ => Self::parse(bytes),
        }
    }

    pub fn sign(subject: Subject, key: &SigningKey) -> io::Result<Self> {
        Ok(Self(serde_json::to_string(&[Bundle::sign(subject, key)?])?))
    }

    pub fn as_bytes(&self) -> &[u8] {
        self.0.as_bytes()
    }

    pub fn sha256(&self) -> String {
        repack_digest::sha256_of_bytes(&self.0)
    }

    fn texts(&self) -> Vec<&str> {
        let raw: Vec<&RawValue> = serde_json::from_str(&self.0).unwrap_or_default();
        raw.into_iter().map(RawValue::get).collect()
    }

    fn bundles(&self) -> Vec<Bundle> {
        let parse = |text| serde_json::from_str(text).unwrap_or_default();
        self.texts().into_iter().map(parse).collect()
    }

    /// Its own bundles and those of `other`, each once and unchanged.
    pub fn merged(&self, other: &Self) -> Result<Self, Invalid> {
        let lacking = |all: &Self, part: &'_ Self| -> Vec<String> {
            let value = |text: &str| serde_json::from_str::<Value>(text).ok();
            let known = Vec::from_iter(all.texts().into_iter().map(value));
            let new = part
                .texts()
                .into_iter()
                .filter(|text| !known.contains(&value(text)));
            new.map(str::to_owned).collect()
        };
        let new = lacking(self, other);
        if new.is_empty() {
            return Ok(self.clone());
        } else if lacking(other, self).is_empty() {
            return Ok(other.clone());
        }
        format!("[{},{}]", self.texts().join(","), new.join(",")).try_into()
    }

    /// Whether a statement names those bytes. No signature is checked.
    pub fn mentions(&self, sha256: &str) -> bool {
        self.bundles()
            .iter()
            .filter_map(Bundle::statement)
            .any(|statement| statement.mentions(sha256))
    }

    /// Also true if no bundle says what it is about.
    pub fn may_be_about(&self, sha256: &str) -> bool {
        self.mentions(sha256)
            || self
                .bundles()
                .iter()
                .all(|bundle| bundle.statement().is_none())
    }

    /// As the bundles claim.
    pub fn signers(&self) -> Vec<Signer> {
        let mut signers = Vec::new();
        for signer in self.bundles().iter().map(Bundle::signer) {
            if !signers.contains(&signer) {
                signers.push(signer);
            }
        }
        signers
    }

    /// One of `keys` that has signed just this file.
    pub fn verify<'k>(
        &self,
        subject: Subject,
        keys: &'k [PublicKey],
    ) -> Result<&'k PublicKey, Unverified> {
        let mut cause = Unverified::Unsigned;
        for bundle in self.bundles() {
            let signer = bundle.signer();
            let statement = bundle.statement();
            let signed = statement
                .as_ref()
                .and_then(|statement| statement.published());
            cause = cause.max(
                match (keys.iter().find(|key| bundle.is_signed_by(key)), signed) {
                    (None, _) if keys.iter().any(|key| signer == Signer::Key(key.id)) => {
                        Unverified::BadSignature
                    }
                    (None, _) => Unverified::OtherSigner(signer.to_string()),
                    (Some(_), None) => Unverified::OtherStatement,
                    (Some(_), Some(signed)) if signed.file != subject.file => {
                        Unverified::OtherName(signed.file.to_owned())
                    }
                    (Some(_), Some(signed)) if signed.sha256 != subject.sha256 => {
                        Unverified::Changed
                    }
                    (Some(key), Some(_)) => return Ok(key),
                },
            );
        }
        Err(cause)
    }

    pub fn is_signed_with(&self, subject: Subject, key: &SigningKey) -> bool {
        self.verify(subject, std::slice::from_ref(&key.public))
            .is_ok()
    }
}
