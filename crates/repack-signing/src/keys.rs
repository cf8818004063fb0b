//! P-256 and Ed25519 keys in PEM files. No message quotes such a file.

use std::fmt;
use std::io;
use std::path::Path;

use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_ASN1, ECDSA_P256_SHA256_ASN1_SIGNING, ED25519, EcdsaKeyPair, Ed25519KeyPair,
    KeyPair, ParsedPublicKey,
};
use pem::Pem;
use repack_error::Hinted;
use repack_text::read_text;
use serde::{Deserialize, Serialize};

const MAKE_ONE: &str = "make a key with `openssl genpkey -algorithm ed25519 -out KEY.pem`";
const DERIVE_PUBLIC: &str =
    "get the public key with `openssl pkey -in KEY.pem -pubout -out KEY.pub`";
/// A P-256 key's later lines hold only its public half.
const SECRET_LINES: usize = 2;

/// The SHA-256 of a public key's DER, which a bundle gives as its hint.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyId(pub(crate) [u8; 32]);

impl fmt::Display for KeyId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(&self.0[..8]))
    }
}

#[derive(Debug, Clone)]
pub struct PublicKey {
    pub id: KeyId,
    /// Its file's name, without the folder.
    file: String,
    parsed: ParsedPublicKey,
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (key {})", self.file, self.id)
    }
}

fn unusable(path: &Path, cause: &str, hint: &str) -> io::Error {
    io::Error::other(Hinted::new(format!("{}: {cause}", path.display()), hint))
}

fn read_blocks(path: &Path) -> io::Result<Vec<Pem>> {
    // The error of a file that cannot be opened would repeat the key.
    if path.to_string_lossy().contains("-----") {
        let hint = "give its path; for a key in a variable, write <(echo \"$KEY\")";
        return Err(io::Error::other(Hinted::new(
            "a key was given in place of its file",
            hint,
        )));
    }
    pem::parse_many(read_text(path)?)
        .map_err(|_| unusable(path, "its PEM is damaged", "copy the whole file again"))
}

fn is_private(block: &Pem) -> bool {
    block.tag().ends_with("PRIVATE KEY")
}

impl PublicKey {
    /// A file may have several.
    pub fn read_all(path: &Path) -> io::Result<Vec<Self>> {
        let blocks = read_blocks(path)?;
        let mut keys = Vec::new();
        for block in blocks.iter().filter(|block| block.tag() == "PUBLIC KEY") {
            let key = Self::from_der(block.contents(), path);
            keys.push(
                key.ok_or_else(|| {
                    unusable(path, "the key is neither P-256 nor Ed25519", MAKE_ONE)
                })?,
            );
        }
        if keys.is_empty() {
            let cause = match blocks.iter().any(is_private) {
                true => "it is a private key, and checking needs only the public one",
                false => "it has no public key in PEM",
            };
            return Err(unusable(path, cause, DERIVE_PUBLIC));
        }
        Ok(keys)
    }

    fn from_der(der: &[u8], path: &Path) -> Option<Self> {
        let parsed = ParsedPublicKey::new(&ECDSA_P256_SHA256_ASN1, der)
            .or_else(|_| ParsedPublicKey::new(&ED25519, der))
            .ok()?;
        Some(Self {
            id: KeyId(
                digest(&SHA256, parsed.as_der().ok()?.as_ref())
                    .as_ref()
                    .try_into()
                    .ok()?,
            ),
            file: path.file_name()?.to_string_lossy().into_owned(),
            parsed,
        })
    }

    pub(crate) fn has_signed(&self, message: &[u8], signature: &[u8]) -> bool {
        self.parsed.verify_sig(message, signature).is_ok()
    }
}

enum Pair {
    P256(EcdsaKeyPair),
    Ed25519(Ed25519KeyPair),
}

pub struct SigningKey {
    pair: Pair,
    pub public: PublicKey,
    secret_lines: Vec<String>,
}

impl fmt::Debug for SigningKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.public.id.fmt(f)
    }
}

impl SigningKey {
    pub fn read(path: &Path) -> io::Result<Self> {
        let blocks = read_blocks(path)?;
        let block = match Vec::from_iter(blocks.iter().filter(|block| is_private(block)))[..] {
            [only] => only,
            [] if blocks.iter().any(|block| block.tag() == "PUBLIC KEY") => {
                return Err(unusable(
                    path,
                    "it is a public key",
                    "sign with the private one",
                ));
            }
            [] => return Err(unusable(path, "it has no private key in PEM", MAKE_ONE)),
            _ => {
                return Err(unusable(
                    path,
                    "it has several private keys",
                    "keep each in a file of its own",
                ));
            }
        };
        match block.tag() {
            tag if tag.contains("SIGSTORE")
                || tag.contains("COSIGN")
                || tag.contains("OPENSSH") =>
            {
                return Err(unusable(
                    path,
                    "it is in cosign's or OpenSSH's own format",
                    MAKE_ONE,
                ));
            }
            tag if tag.contains("ENCRYPTED") || block.headers().get("DEK-Info").is_some() => {
                let hint = "have openssl ask for the password: give <(openssl pkey -in KEY.pem) as the file";
                return Err(unusable(path, "the key is encrypted", hint));
            }
            _ => {}
        }
        Self::from_block(block, path)
            .ok_or_else(|| unusable(path, "the key is neither P-256 nor Ed25519", MAKE_ONE))
    }

    fn from_block(block: &Pem, path: &Path) -> Option<Self> {
        let der = block.contents();
        let (public, pair) =
            match EcdsaKeyPair::from_private_key_der(&ECDSA_P256_SHA256_ASN1_SIGNING, der) {
                Ok(pair) => (pair.public_key().as_der().ok()?, Pair::P256(pair)),
                Err(_) => {
                    let pair = Ed25519KeyPair::from_pkcs8(der).ok()?;
                    (pair.public_key().as_der().ok()?, Pair::Ed25519(pair))
                }
            };
        let text = pem::encode(block);
        let lines = text.lines().filter(|line| !line.starts_with('-'));
        Some(Self {
            pair,
            public: PublicKey::from_der(public.as_ref(), path)?,
            secret_lines: lines.take(SECRET_LINES).map(str::to_owned).collect(),
        })
    }

    /// The text by which a copy of the key can be recognized, in a log or a package.
    pub fn secret_lines(&self) -> &[String] {
        &self.secret_lines
    }

    pub(crate) fn sign(&self, message: &[u8]) -> io::Result<Vec<u8>> {
        let signature = match &self.pair {
            Pair::P256(pair) => pair.sign(&SystemRandom::new(), message),
            Pair::Ed25519(pair) => pair.try_sign(message),
        };
        Ok(signature.map_err(io::Error::other)?.as_ref().to_vec())
    }
}
