//! What the index keeps of each package's sidecar, so that it is read only once.

use std::collections::BTreeMap;

use rayon::prelude::*;
use repack_signing::{Attestations, Signer};
use serde::{Deserialize, Serialize};

use super::snapshot::Snapshot;
use crate::error::Result;
use crate::names::{SIGS, parse_sidecar, sidecar_key};
use crate::sidecar;
use crate::store::{Stamp, Store};

/// By the package's key.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Sidecars(BTreeMap<String, KnownSidecar>);

#[derive(Debug, Serialize, Deserialize)]
struct KnownSidecar {
    stamp: Stamp,
    /// Of the package that it was compared with.
    package_sha256: String,
    /// Or why the index leaves it out.
    listed: Result<ListedSidecar, String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct ListedSidecar {
    pub sha256: String,
    pub signers: Vec<Signer>,
}

impl Sidecars {
    /// Reads those that are new, and says whether there was a change. `sha256_of` knows the listed packages.
    pub(super) fn catch_up<'a>(
        &mut self,
        store: &dyn Store,
        snapshot: &Snapshot,
        sha256_of: impl Fn(&str) -> Option<&'a str>,
    ) -> Result<bool> {
        let mut before = std::mem::take(&mut self.0);
        let mut unread = Vec::new();
        for (key, stamp) in &snapshot.inputs {
            let Some((package, sha256)) = key
                .strip_suffix(SIGS)
                .and_then(|package| Some((package, sha256_of(package)?)))
            else {
                continue;
            };
            let has_copy = |listed: &ListedSidecar| {
                snapshot
                    .others
                    .contains_key(&sidecar_key(package, Some(&listed.sha256)))
            };
            match before.remove_entry(package) {
                Some((package, known))
                    if known.stamp == *stamp
                        && known.package_sha256 == sha256
                        && known.listed.iter().all(has_copy) =>
                {
                    self.0.insert(package, known);
                }
                _ => unread.push((package, sha256, stamp)),
            }
        }
        let has_changed = !before.is_empty() || !unread.is_empty();
        let read = unread.into_par_iter().map(|(package, sha256, stamp)| {
            let known = KnownSidecar {
                stamp: stamp.clone(),
                package_sha256: sha256.to_owned(),
                listed: read(store, snapshot, package, sha256)?,
            };
            Ok((package.to_owned(), known))
        });
        self.0.extend(read.collect::<Result<Vec<_>>>()?);
        Ok(has_changed)
    }

    pub(super) fn of(&self, package: &str) -> Option<&ListedSidecar> {
        self.0.get(package)?.listed.as_ref().ok()
    }

    pub(super) fn warnings(&self) -> impl Iterator<Item = String> {
        self.0.iter().filter_map(|(package, known)| {
            let cause = known.listed.as_ref().err()?;
            Some(format!("{package}{SIGS} is left out of the index: {cause}"))
        })
    }
}

/// A sidecar that was put there by hand gets its hashed copy here.
fn read(
    store: &dyn Store,
    snapshot: &Snapshot,
    package: &str,
    sha256: &str,
) -> Result<Result<ListedSidecar, String>> {
    let bytes = store.read(&sidecar_key(package, None))?.unwrap_or_default();
    let attestations = match Attestations::parse(&bytes) {
        Ok(attestations) if attestations.may_be_about(sha256) => attestations,
        Ok(_) => {
            return Ok(Err(
                "it is about other bytes than the package has now".into()
            ));
        }
        Err(cause) => return Ok(Err(cause.to_string())),
    };
    let sha256 = attestations.sha256();
    if !snapshot
        .others
        .contains_key(&sidecar_key(package, Some(&sha256)))
    {
        sidecar::write_hashed_copy(store, package, &attestations)?;
    }
    Ok(Ok(ListedSidecar {
        sha256,
        signers: attestations.signers(),
    }))
}

/// A superseded copy stays as long as its package, since a client may hold an index that names it.
pub(super) fn delete_orphaned_copies(store: &dyn Store, snapshot: &Snapshot) -> Result<()> {
    for key in snapshot.others.keys() {
        if let Some((package, Some(_))) = parse_sidecar(key)
            && !snapshot.inputs.contains_key(package)
            && !snapshot.inputs.contains_key(&sidecar_key(package, None))
        {
            store.delete(key)?;
        }
    }
    Ok(())
}
