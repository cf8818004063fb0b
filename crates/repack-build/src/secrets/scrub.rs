//! Taking the secrets out of a failed build's folder before it is kept.

use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use repack_http::Secrets;

use crate::files;

const CHUNK_BYTES: u64 = 4 << 20;

fn holds_any(path: &Path, secrets: &Secrets) -> io::Result<bool> {
    let overlap = secrets.values().next().map_or(0, str::len);
    let mut file = fs_err::File::open(path)?;
    let mut window = Vec::new();
    while (&mut file).take(CHUNK_BYTES).read_to_end(&mut window)? > 0 {
        if secrets.occur_in(&window) {
            return Ok(true);
        }
        window.drain(..window.len().saturating_sub(overlap));
    }
    Ok(false)
}

/// Masks them in small text files, and removes whatever else has one.
pub(crate) fn scrub(folder: &Path, secrets: &Secrets) -> io::Result<()> {
    if secrets.values().next().is_none() {
        return Ok(());
    }
    for entry in walkdir::WalkDir::new(folder)
        .min_depth(1)
        .contents_first(true)
    {
        let entry = entry?;
        let path = entry.path();
        let target = path.read_link().unwrap_or_default();
        if secrets.occur_in(entry.file_name().as_bytes())
            || secrets.occur_in(target.as_os_str().as_bytes())
        {
            files::remove(path)?;
        } else if entry.file_type().is_file() && holds_any(path, secrets)? {
            let is_small = entry.metadata()?.len() <= CHUNK_BYTES;
            let text = is_small
                .then(|| fs_err::read_to_string(path).ok())
                .flatten();
            match text.zip(path.strip_prefix(folder).ok().and_then(Path::to_str)) {
                Some((text, relative)) => files::rewrite(folder, relative, secrets.mask(&text))?,
                None => files::remove(path)?,
            }
        }
    }
    Ok(())
}
