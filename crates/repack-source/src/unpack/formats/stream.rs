//! The formats that are read from front to back, under any compression.

use std::io::{self, BufRead};

use super::{cpio, tar};
use crate::unpack::compression::{Peeked, decompressed, is_tar};
use crate::unpack::tree::Tree;

/// `false`, with nothing written, if it is neither tar nor cpio.
pub(super) fn unpack(input: impl BufRead, threads: usize, tree: &Tree) -> io::Result<bool> {
    let Peeked { start, stream } = decompressed(input, threads)?;
    if is_tar(&start) {
        tar::unpack(stream, tree)?;
    } else if cpio::has_magic(&start) {
        let outside_rpm = |_| Err(io::Error::other("`07070X` cpio needs the RPM around it"));
        cpio::unpack(stream, outside_rpm, tree)?;
    } else {
        return Ok(false);
    }
    Ok(true)
}
