//! Taking files out of a package.

use std::path::Path;

use crate::error::Error;
use crate::read::{MAX_PAYLOAD_BYTES, each_entry};

/// Unpacks `info/` and, with `payload`, the files. Nothing is written outside `destination`.
pub fn extract(package: &Path, payload: bool, destination: &Path) -> Result<(), Error> {
    fs_err::create_dir_all(destination)?;
    let mut total = 0u64;
    each_entry(package, payload, |name, entry| {
        total = total.saturating_add(entry.size());
        if total > MAX_PAYLOAD_BYTES {
            return Err(Error::Invalid("it is over the limit of 256 GiB".into()));
        } else if payload || name.starts_with("info/") {
            entry.unpack_in(destination)?;
        }
        Ok(())
    })
}
