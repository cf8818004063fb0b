//! The formats that are read from front to back, under any compression.

use std::io::{self, BufRead, Read};

use super::{cpio, tar};
use crate::unpack::compression::{Peeked, TAR_HEADER_BYTES, check_to_end, decompressed, is_tar};
use crate::unpack::tree::Tree;

/// `false`, with nothing written, if it is neither tar nor cpio.
pub(super) fn unpack(input: impl BufRead, threads: usize, tree: &Tree) -> io::Result<bool> {
    let Peeked {
        start,
        mut stream,
        is_decoded,
    } = decompressed(input, threads)?;
    if is_tar(&start) {
        if tar::is_volume_label(&start) {
            stream.read_exact(&mut [0; TAR_HEADER_BYTES])?;
        }
        tar::unpack(&mut stream, tree)?;
    } else if cpio::has_magic(&start) {
        let outside_rpm = |_| Err(io::Error::other("`07070X` cpio needs the RPM around it"));
        cpio::unpack(&mut stream, outside_rpm, tree)?;
    } else {
        // bzip2 gives out a whole block before it checks it, so damage can look like an unknown format.
        if is_decoded {
            check_to_end(stream)?;
        }
        return Ok(false);
    }
    check_to_end(stream)?;
    Ok(true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn damage_is_not_taken_for_an_unknown_format() {
        let folder = tempfile::tempdir().unwrap();
        let tree = Tree::new(folder.path(), 0);
        let text = "no archive ".repeat(5000);
        let mut bytes = Vec::new();
        bzip2::read::BzEncoder::new(text.as_bytes(), bzip2::Compression::fast())
            .read_to_end(&mut bytes)
            .unwrap();
        assert!(!unpack(&bytes[..], 1, &tree).unwrap());

        // A byte of the first block's checksum.
        bytes[10] ^= 1;
        let error = unpack(&bytes[..], 1, &tree).unwrap_err();
        assert_eq!(error.to_string(), "its bzip2 data is damaged");
    }
}
