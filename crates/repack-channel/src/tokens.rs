//! Access tokens. The file holds only their hashes, and is a stored format.

use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::error::{Error, Result};

const FORMAT: u32 = 1;

/// What a token allows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    /// Downloading.
    Read,
    /// Downloading, uploading and yanking.
    Write,
}

/// One token, without its secret.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Token {
    /// Who or what it is for.
    pub name: String,
    /// What it allows.
    pub scope: Scope,
    /// When it was made.
    pub created: Timestamp,
    /// When it stops working.
    pub expires: Option<Timestamp>,
    /// Revoked tokens stay listed, so that revoking the last one does not open the channel.
    pub revoked: bool,
    sha256: String,
}

impl Token {
    /// Whether it works at `now`.
    pub fn is_live(&self, now: Timestamp) -> bool {
        !self.revoked && self.expires.is_none_or(|expires| now < expires)
    }

    /// A secret has 192 random bits, so a fast hash is enough and timing reveals nothing useful.
    pub(crate) fn matches(&self, secret: &str) -> bool {
        self.sha256 == hex::encode(Sha256::digest(secret))
    }
}

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u32,
    tokens: Vec<Token>,
}

/// A token file, which need not exist yet.
#[derive(Debug, Clone)]
pub struct Tokens(pub PathBuf);

impl Tokens {
    /// Every token ever added.
    pub fn list(&self) -> Result<Vec<Token>> {
        let bytes = match fs_err::read(&self.0) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            other => other?,
        };
        match serde_json::from_slice(&bytes) {
            Ok(Stored {
                format: FORMAT,
                tokens,
            }) => Ok(tokens),
            Ok(_) => Err(Error::unusable(
                format!("{}: its format is not {FORMAT}", self.0.display()),
                "upgrade repack",
            )),
            Err(error) => Err(Error::unusable(
                format!("{}: {error}", self.0.display()),
                "restore the file; until then a server refuses every request",
            )),
        }
    }

    /// Returns the secret, which cannot be shown again.
    pub fn add(
        &self,
        name: &str,
        scope: Scope,
        now: Timestamp,
        expires: Option<Timestamp>,
    ) -> Result<String> {
        if name.is_empty()
            || !name
                .chars()
                .all(|c| c.is_alphanumeric() || "._-@".contains(c))
        {
            return Err(Error::unusable(
                format!("{name:?} cannot name a token"),
                "use letters, digits, `.`, `_`, `-` and `@`",
            ));
        }
        let mut random = [0; 24];
        getrandom::fill(&mut random).map_err(io::Error::other)?;
        // conda accepts only letters, digits and `-` after `/t/`.
        let secret = format!("rp-{}", hex::encode(random));
        self.edit(|tokens| {
            if tokens
                .iter()
                .any(|token| token.name == name && token.is_live(now))
            {
                return Err(Error::unusable(
                    format!("there is already a token called {name}"),
                    "revoke it first, or choose another name",
                ));
            }
            tokens.push(Token {
                name: name.to_owned(),
                scope,
                created: now,
                expires,
                revoked: false,
                sha256: hex::encode(Sha256::digest(&secret)),
            });
            Ok(())
        })?;
        Ok(secret)
    }

    /// Takes effect at a server's next request.
    pub fn revoke(&self, name: &str) -> Result<()> {
        self.edit(|tokens| {
            match tokens
                .iter_mut()
                .filter(|token| token.name == name)
                .map(|token| token.revoked = true)
                .count()
            {
                0 => Err(Error::unusable(
                    format!("there is no token called {name}"),
                    "`repack token list` shows the names",
                )),
                _ => Ok(()),
            }
        })
    }

    fn edit(&self, change: impl FnOnce(&mut Vec<Token>) -> Result<()>) -> Result<()> {
        let path = std::path::absolute(&self.0)?;
        let folder = path.parent().unwrap_or(&path);
        fs_err::create_dir_all(folder)?;
        let lock = fs_err::File::create(path.with_added_extension("lock"))?;
        lock.file().lock()?;
        let mut tokens = self.list()?;
        change(&mut tokens)?;
        let mut partial = tempfile::NamedTempFile::new_in(folder)?;
        partial.write_all(
            &serde_json::to_vec_pretty(&Stored {
                format: FORMAT,
                tokens,
            })
            .map_err(io::Error::from)?,
        )?;
        // After an edit by root, the server's user must still be able to read the file.
        if let Ok(old) = path.metadata() {
            partial.as_file().set_permissions(old.permissions())?;
            std::os::unix::fs::fchown(partial.as_file(), Some(old.uid()), None)?;
        }
        partial.as_file().sync_all()?;
        partial.persist(&path).map_err(|error| error.error)?;
        Ok(())
    }
}
