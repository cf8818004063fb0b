//! Debian packages: an `ar` archive around a tarball.

use std::io::{self, BufReader};

use super::format::{Archive, Format};
use super::stream;
use crate::unpack::tree::Tree;

pub(super) const FORMAT: Format = Format {
    magic: b"!<arch>\n",
    unpack,
};

fn unpack(archive: &Archive, tree: &Tree) -> io::Result<()> {
    let mut members = ar::Archive::new(archive.stream()?);
    while let Some(member) = members.next_entry().transpose()? {
        let name = String::from_utf8_lossy(member.header().identifier()).into_owned();
        if name.starts_with("data.tar") {
            let input = BufReader::with_capacity(1 << 20, member);
            if stream::unpack(input, archive.threads, tree)? {
                return Ok(());
            }
            return Err(io::Error::other(format!("its {name} is no tarball")));
        }
    }
    Err(io::Error::other("it has no data.tar"))
}
