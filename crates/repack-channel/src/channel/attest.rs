//! Adding attestations to packages that a channel has.

use repack_signing::{Attestations, SigningKey, Subject};
use serde::{Deserialize, Serialize};

use super::Channel;
use super::change::Change;
use crate::error::{Error, Result};
use crate::names::{file_name, is_package_key};
use crate::reader::IndexReader;

/// Attestations of one package. Serialized, it is what a server takes.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Attested {
    /// `SUBDIR/FILE`.
    pub key: String,
    pub sha256: String,
    pub attestations: Attestations,
}

impl Attested {
    /// A signature for the package at `key` in `channel`. `None` if it has one by that key.
    ///
    /// A package that has changed since anyone signed it is refused, unless `force` says that the change is known.
    pub fn signed(
        channel: &IndexReader,
        key: &str,
        sha256: &str,
        signing_key: &SigningKey,
        force: bool,
    ) -> Result<Option<Self>> {
        let subject = Subject {
            file: file_name(key),
            sha256,
        };
        match channel.attestations_at(key)? {
            Some(old) if old.is_signed_with(subject, signing_key) => return Ok(None),
            Some(old) if !old.may_be_about(sha256) && !force => {
                return Err(Error::unusable(
                    format!("{key} has changed since it was signed"),
                    "find out why; `repack sign --force` signs it as it is now",
                ));
            }
            _ => {}
        }
        Ok(Some(Self {
            key: key.to_owned(),
            sha256: sha256.to_owned(),
            attestations: Attestations::sign(subject, signing_key)?,
        }))
    }
}

impl Channel {
    /// Adds none unless each package has the bytes that its attestations are about.
    pub fn attest(&self, packages: &[Attested], who: &str) -> Result<()> {
        let mut change = Change::begin(&*self.store)?;
        for Attested {
            key,
            sha256,
            attestations,
        } in packages
        {
            if !is_package_key(key) {
                return Err(Error::Absent(key.clone()));
            }
            let stored = change
                .stored_sha256(key)?
                .ok_or_else(|| Error::Absent(key.clone()))?;
            if stored != *sha256 || !attestations.may_be_about(sha256) {
                return Err(Error::bad_package(
                    key,
                    "it has other bytes than those that were signed",
                ));
            }
        }
        for Attested {
            key,
            sha256,
            attestations,
        } in packages
        {
            change.attest(key, sha256, attestations, who)?;
        }
        change.finish()?;
        Ok(())
    }
}
