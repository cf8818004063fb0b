//! The files beside a package that hold its attestations (CEP 50).

use std::io;
use std::path::Path;

use repack_signing::Attestations;

use crate::error::{Error, Result};
use crate::names::{SIGS, sidecar_key};
use crate::store::{Expect, Store, disk};

/// How often a bucket's writer starts again after another has changed the sidecar.
const MAX_RACES: usize = 16;

pub(crate) fn parse(place: &str, bytes: &[u8]) -> Result<Attestations> {
    Attestations::parse(bytes).map_err(|cause| {
        Error::unusable(
            format!("{place}: {cause}"),
            "take it from a backup, or delete it and sign the package again",
        )
    })
}

/// Those in the file beside the package at `path`, if there is one.
pub fn attestations_beside(path: &Path) -> Result<Option<Attestations>> {
    let path = path.with_added_extension(SIGS.trim_start_matches('.'));
    let bytes = disk::found(fs_err::read(&path))?;
    bytes
        .map(|bytes| parse(&path.display().to_string(), &bytes))
        .transpose()
}

/// `None` also for a sidecar that is damaged or about other bytes, which the index leaves out.
pub(crate) fn read(store: &dyn Store, package: &str, sha256: &str) -> Result<Option<Attestations>> {
    let bytes = store.read(&sidecar_key(package, None))?;
    let attestations = bytes.and_then(|bytes| Attestations::parse(&bytes).ok());
    Ok(attestations.filter(|attestations| attestations.may_be_about(sha256)))
}

pub(crate) fn write_hashed_copy(
    store: &dyn Store,
    package: &str,
    attestations: &Attestations,
) -> Result<()> {
    let key = sidecar_key(package, Some(&attestations.sha256()));
    store.write(&key, attestations.as_bytes(), Expect::Anything)?;
    Ok(())
}

/// What the sidecar of those bytes becomes with `new`. `None` if it has them all.
pub(crate) fn extended(
    store: &dyn Store,
    package: &str,
    sha256: &str,
    new: &Attestations,
) -> Result<Option<Attestations>> {
    let Some(old) = read(store, package, sha256)? else {
        return Ok(Some(new.clone()));
    };
    let merged = old
        .merged(new)
        .map_err(|cause| io::Error::other(format!("{package}{SIGS}: {cause}")))?;
    Ok((merged != old).then_some(merged))
}

/// Adds to those that the bytes have already.
pub(crate) fn add(
    store: &dyn Store,
    package: &str,
    sha256: &str,
    new: &Attestations,
) -> Result<()> {
    let key = sidecar_key(package, None);
    for _ in 0..MAX_RACES {
        let seen = store.stamp(&key)?;
        let Some(all) = extended(store, package, sha256, new)? else {
            return Ok(());
        };
        write_hashed_copy(store, package, &all)?;
        match store.write(&key, all.as_bytes(), Expect::seen(seen.as_ref())) {
            Err(Error::Raced(_)) => {}
            outcome => return outcome.map(drop),
        }
    }
    Err(Error::Raced(key))
}

/// For a name that has just got the bytes with `sha256`. What lay there stays only if it names them.
pub(crate) fn start(
    store: &dyn Store,
    package: &str,
    sha256: &str,
    new: Option<&Attestations>,
) -> Result<()> {
    let key = sidecar_key(package, None);
    if store.stamp(&key)?.is_some()
        && !read(store, package, sha256)?.is_some_and(|old| old.mentions(sha256))
    {
        store.delete(&key)?;
    }
    new.map_or(Ok(()), |new| add(store, package, sha256, new))
}
