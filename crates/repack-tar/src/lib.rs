//! Walking a tar stream in bounded memory: the `tar` crate reads a long name whole, however long it is.

use std::cell::Cell;
use std::io::{self, Read};
use std::rc::Rc;

pub const MAX_HEADER_BYTES: u64 = 1 << 20;

/// A stream that fails once it has given more than it is allowed.
pub struct LimitedReader<'a> {
    input: &'a mut dyn Read,
    allowed: Rc<Cell<u64>>,
}

impl Read for LimitedReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.input.read(buffer)?;
        let left = self.allowed.get().checked_sub(length as u64);
        self.allowed.set(
            left.ok_or_else(|| io::Error::other("an entry's header is over the limit of 1 MiB"))?,
        );
        Ok(length)
    }
}

/// Calls `visit` for each entry. What it leaves unread counts towards the next header.
pub fn each_entry<E: From<io::Error>>(
    input: &mut dyn Read,
    mut visit: impl FnMut(&mut tar::Entry<LimitedReader>) -> Result<(), E>,
) -> Result<(), E> {
    let allowed = Rc::new(Cell::new(MAX_HEADER_BYTES));
    for entry in tar::Archive::new(LimitedReader {
        input,
        allowed: allowed.clone(),
    })
    .entries()?
    {
        allowed.set(u64::MAX);
        visit(&mut entry?)?;
        allowed.set(MAX_HEADER_BYTES);
    }
    Ok(())
}
