//! Where the slimmed containers of a section go, and which pages that frees.

use super::cuts::Cut;
use super::sections::{CodeSection, Contents, Mobility, Placed};
use super::survey::Library;
use crate::code::Layout;

const FATBIN_ALIGNMENT: u64 = 8;
pub(super) const BUNDLE_ALIGNMENT: u64 = 4096;

/// The first place from `from` on that is aligned like `old`, up to `usual`. It is at most `old`, if `from` is.
pub(super) fn aligned_like(old: u64, usual: u64, from: u64) -> u64 {
    from.next_multiple_of(1 << (old | usual).trailing_zeros())
}

/// One section, as its containers are placed one after another.
pub(super) struct Packing<'a> {
    code: &'a CodeSection,
    /// The address after the last container so far.
    end: u64,
}

impl<'a> Packing<'a> {
    pub fn new(code: &'a CodeSection) -> Self {
        Self {
            code,
            end: code.section.addresses().start,
        }
    }

    pub fn address_for(&self, next: &Placed) -> u64 {
        let usual = match next.container.layout {
            Layout::Fatbin | Layout::UnknownFatbin | Layout::CompressedCubin(_) => FATBIN_ALIGNMENT,
            Layout::Bundle | Layout::CompressedBundle(_) => BUNDLE_ALIGNMENT,
        };
        match next.freedom() {
            Mobility::Movable => aligned_like(next.address, usual, self.end),
            Mobility::Anchored | Mobility::Pinned | Mobility::Untouchable => next.address,
        }
    }

    /// `size` is at most the container's old one. Whatever pins a container may know that, so it keeps its room.
    pub fn add(&mut self, next: &Placed, size: u64) {
        self.end = match next.freedom() {
            Mobility::Movable | Mobility::Anchored => self.address_for(next) + size,
            Mobility::Pinned | Mobility::Untouchable => next.addresses().end,
        };
    }

    /// The section's new size.
    pub fn size(&self) -> u64 {
        let addresses = self.code.section.addresses();
        match self.code.contents {
            Contents::Containers(_) => self.end - addresses.start,
            Contents::Resources(_) => addresses.end - addresses.start,
        }
    }

    /// The whole pages that are free at the section's end, after room for the tables that a cut displaces.
    pub fn cut(&self, library: &Library) -> Option<Cut> {
        let headers = &library.headers;
        let displaced = library.room_for_cut(self.code).ok()?;
        let addresses = self.code.section.addresses();
        let address = displaced.end_if_moved_to(addresses.start + self.size());
        // One byte stays, so that the segment's second half is never empty.
        let free = addresses.end.checked_sub(address + 1)?;
        let size = free - free % headers.cut_unit();
        (size > 0).then(|| Cut {
            offset: self.code.offset_of(address),
            address,
            size,
        })
    }
}
