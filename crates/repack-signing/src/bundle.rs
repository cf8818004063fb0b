//! One Sigstore bundle: an in-toto statement in a DSSE envelope.

use std::{fmt, io};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};

use crate::keys::{KeyId, PublicKey, SigningKey};

const MEDIA_TYPE: &str = "application/vnd.dev.sigstore.bundle.v0.3+json";
const PAYLOAD_TYPE: &str = "application/vnd.in-toto+json";
const STATEMENT_TYPE: &str = "https://in-toto.io/Statement/v1";
const PREDICATE_TYPE: &str = "https://schemas.conda.org/attestations-publish-1.schema.json";

/// The package that a statement is about.
#[derive(Debug, Clone, Copy)]
pub struct Subject<'a> {
    /// Without its subdir.
    pub file: &'a str,
    /// In lower-case hexadecimal.
    pub sha256: &'a str,
}

/// Who a bundle claims has signed it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Signer {
    Key(KeyId),
    /// Such as the holder of a certificate from Sigstore's public service.
    Other,
}

impl fmt::Display for Signer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Key(id) => write!(f, "key {id}"),
            Self::Other => f.write_str("another Sigstore identity"),
        }
    }
}

/// Of another tool's bundle, only the parts that ours have.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Bundle {
    media_type: String,
    verification_material: Material,
    dsse_envelope: Envelope,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Material {
    public_key: KeyHint,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct KeyHint {
    hint: String,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Envelope {
    payload: String,
    payload_type: String,
    signatures: Vec<Signature>,
}

#[derive(Serialize, Deserialize)]
struct Signature {
    sig: String,
}

/// It has no `targetChannel`, so that it stays true after a promotion.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Statement {
    #[serde(rename = "_type")]
    kind: String,
    subject: Vec<Resource>,
    predicate_type: String,
}

#[derive(Serialize, Deserialize)]
struct Resource {
    #[serde(default)]
    name: String,
    digest: Digests,
}

#[derive(Serialize, Deserialize)]
struct Digests {
    #[serde(default)]
    sha256: String,
}

/// DSSE's pre-authentication encoding, which is what gets signed.
fn signed_bytes(payload: &[u8]) -> Vec<u8> {
    let start = format!(
        "DSSEv1 {} {PAYLOAD_TYPE} {} ",
        PAYLOAD_TYPE.len(),
        payload.len()
    );
    [start.as_bytes(), payload].concat()
}

impl Bundle {
    pub fn sign(subject: Subject, key: &SigningKey) -> io::Result<Self> {
        let payload = serde_json::to_vec(&Statement {
            kind: STATEMENT_TYPE.into(),
            subject: vec![Resource {
                name: subject.file.into(),
                digest: Digests {
                    sha256: subject.sha256.into(),
                },
            }],
            predicate_type: PREDICATE_TYPE.into(),
        })?;
        let sig = STANDARD.encode(key.sign(&signed_bytes(&payload))?);
        Ok(Self {
            media_type: MEDIA_TYPE.into(),
            verification_material: Material {
                public_key: KeyHint {
                    hint: STANDARD.encode(key.public.id.0),
                },
            },
            dsse_envelope: Envelope {
                payload: STANDARD.encode(payload),
                payload_type: PAYLOAD_TYPE.into(),
                signatures: vec![Signature { sig }],
            },
        })
    }

    pub fn is_sigstores(&self) -> bool {
        self.media_type
            .starts_with("application/vnd.dev.sigstore.bundle")
    }

    fn payload(&self) -> Option<Vec<u8>> {
        let envelope = &self.dsse_envelope;
        STANDARD
            .decode(&envelope.payload)
            .ok()
            .filter(|_| envelope.payload_type == PAYLOAD_TYPE)
    }

    /// Nothing has been checked.
    pub fn statement(&self) -> Option<Statement> {
        serde_json::from_slice(&self.payload()?).ok()
    }

    pub fn signer(&self) -> Signer {
        let hint = STANDARD
            .decode(&self.verification_material.public_key.hint)
            .unwrap_or_default();
        hint.try_into()
            .map_or(Signer::Other, |id| Signer::Key(KeyId(id)))
    }

    /// The hint is not signed, and other tools fill it otherwise, so it has no say.
    pub fn is_signed_by(&self, key: &PublicKey) -> bool {
        let Some(payload) = self.payload() else {
            return false;
        };
        let message = signed_bytes(&payload);
        self.dsse_envelope
            .signatures
            .iter()
            .any(|Signature { sig }| {
                STANDARD
                    .decode(sig)
                    .is_ok_and(|signature| key.has_signed(&message, &signature))
            })
    }
}

impl Statement {
    /// `None` unless it is CEP 27's statement that a package was published.
    pub fn published(&self) -> Option<Subject<'_>> {
        let [only] = &self.subject[..] else {
            return None;
        };
        (self.kind == STATEMENT_TYPE && self.predicate_type == PREDICATE_TYPE).then_some(Subject {
            file: &only.name,
            sha256: &only.digest.sha256,
        })
    }

    pub fn mentions(&self, sha256: &str) -> bool {
        self.subject
            .iter()
            .any(|resource| resource.digest.sha256.eq_ignore_ascii_case(sha256))
    }
}
