//! What the vendors' containers have in common: the same kernels once for each GPU, of which a driver takes one.

use std::fs::File;
use std::ops::Range;

use repack_elf::bytes::skip_zeros;

use super::compressed::Compression;
use super::{bundle, compressed, fatbin};
use crate::facts::GpuTarget;

const DAMAGED: &str = "its GPU code is damaged or in an unknown layout";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Vendor {
    Nvidia,
    Amd,
}

#[derive(Debug, Clone)]
pub(crate) struct Container {
    /// In the file.
    pub range: Range<u64>,
    pub layout: Layout,
    pub entries: Vec<Entry>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Layout {
    Fatbin,
    /// Its version or one of its entries is of an unknown kind, which may depend on the other entries.
    UnknownFatbin,
    Bundle,
    CompressedBundle(Compression),
}

#[derive(Debug, Clone)]
pub(crate) struct Entry {
    /// `None` for what is compiled for no one GPU, such as link-time code.
    pub target: Option<GpuTarget>,
    /// From the start of the container, once that is decompressed. A fat binary's entry includes its header.
    pub range: Range<u64>,
    /// Only a bundle's entries have one.
    pub id: Vec<u8>,
}

/// Those of one section.
#[derive(Debug, Default)]
pub(crate) struct Containers {
    pub found: Vec<Container>,
    /// Why the section could not be read to its end.
    pub problem: Option<&'static str>,
}

impl Containers {
    /// They lie one after another in `section`, with zeros between them.
    pub fn read(file: &File, section: Range<u64>, vendor: Vendor) -> Self {
        let mut containers = Self::default();
        let mut rest = section;
        loop {
            let next = match skip_zeros(file, &rest) {
                Ok(None) => return containers,
                Ok(Some(start)) => Container::read(file, &(start..rest.end), vendor),
                Err(_) => None,
            };
            let Some(container) = next else {
                containers.problem = Some(DAMAGED);
                return containers;
            };
            rest.start = container.range.end;
            containers.found.push(container);
        }
    }

    pub fn targets(&self) -> impl Iterator<Item = &GpuTarget> {
        self.found.iter().flat_map(Container::targets)
    }
}

impl Container {
    /// The one at the start of `rest`, if a whole one is there.
    pub fn read(file: &File, rest: &Range<u64>, vendor: Vendor) -> Option<Self> {
        match vendor {
            Vendor::Nvidia => fatbin::read(file, rest),
            Vendor::Amd => bundle::read(file, rest).or_else(|| compressed::read(file, rest)),
        }
    }

    pub fn size(&self) -> u64 {
        self.range.end - self.range.start
    }

    pub fn targets(&self) -> impl Iterator<Item = &GpuTarget> {
        self.entries.iter().flat_map(|entry| &entry.target)
    }

    /// The bytes of the file that `entry` accounts for. In a compressed bundle, that is its share.
    pub fn weight_of(&self, entry: &Entry) -> u64 {
        match self.layout {
            Layout::CompressedBundle(compression) => {
                let share = u128::from(entry.size()) * u128::from(self.size());
                (share / u128::from(compression.plain_bytes.max(1))) as u64
            }
            _ => entry.size(),
        }
    }
}

impl Entry {
    pub fn size(&self) -> u64 {
        self.range.end - self.range.start
    }
}
