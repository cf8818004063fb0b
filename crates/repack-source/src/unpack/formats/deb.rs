//! Debian packages: an `ar` archive around a tarball.

use std::io::{self, BufReader};

use super::format::{Archive, Format};
use super::tar;
use crate::unpack::tree::Tree;

pub(super) const FORMAT: Format = Format {
    suffixes: &[".deb"],
    unpack,
};

fn unpack(archive: &Archive, tree: &Tree) -> io::Result<()> {
    let mut members = ar::Archive::new(archive.stream()?);
    while let Some(member) = members.next_entry().transpose()? {
        let name = String::from_utf8_lossy(member.header().identifier()).into_owned();
        if name.starts_with("data.tar") {
            let input = BufReader::with_capacity(1 << 20, member);
            return tar::unpack_stream(&name, input, archive.threads, tree);
        }
    }
    Err(io::Error::other("it has no data.tar"))
}
