//! The formats that are read from front to back, under any compression.

use std::io::{self, BufRead, Read};

use super::{cpio, tar};
use crate::unpack::compression::{Peeked, TAR_HEADER_BYTES, check_to_end, decompressed, is_tar};
use crate::unpack::tree::Tree;

/// `false`, with nothing written, if it is neither tar nor cpio.
pub(super) fn unpack(input: impl BufRead, threads: usize, tree: &Tree) -> io::Result<bool> {
    let Peeked { start, mut stream } = decompressed(input, threads)?;
    if is_tar(&start) {
        if tar::is_volume_label(&start) {
            stream.read_exact(&mut [0; TAR_HEADER_BYTES])?;
        }
        tar::unpack(&mut stream, tree)?;
    } else if cpio::has_magic(&start) {
        let outside_rpm = |_| Err(io::Error::other("`07070X` cpio needs the RPM around it"));
        cpio::unpack(&mut stream, outside_rpm, tree)?;
    } else {
        return Ok(false);
    }
    check_to_end(stream)?;
    Ok(true)
}
