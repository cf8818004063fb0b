//! Taking files out of a package.

use std::path::Path;

use crate::error::Error;
use crate::read::each_entry;
use crate::safety::walk_checked;

/// Unpacks `info/` and, with `payload`, the files. Nothing is written outside `destination`.
pub fn extract(package: &Path, payload: bool, destination: &Path) -> Result<(), Error> {
    // A link can come after the entries that pass through it, so the check is a pass of its own.
    walk_checked(package, payload, |_, _| Ok(()))?;
    fs_err::create_dir_all(destination)?;
    let root = fs_err::canonicalize(destination)?;
    let mut info_links = Vec::new();
    each_entry(package, payload, |name, entry| {
        let is_info = name.starts_with("info/");
        if payload || is_info {
            entry.unpack_in(&root)?;
        }
        if is_info && !entry.header().entry_type().is_file() {
            info_links.push(root.join(name));
        }
        Ok(())
    })?;
    // Callers read and write in `info/` without looking out for links.
    for link in info_links {
        let stays_inside = link.canonicalize().is_ok_and(|to| to.starts_with(&root));
        if link.is_symlink() && !stays_inside {
            fs_err::remove_file(link)?;
        }
    }
    Ok(())
}
