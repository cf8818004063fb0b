//! What the vendors' containers have in common: the same kernels once for each GPU, of which a driver takes one.

use std::ops::Range;

use super::compression::Compression;
use super::cubin::CubinStub;
use crate::cuda::Release;
use crate::target::GpuTarget;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Vendor {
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
    CompressedCubin(CubinStub),
}

#[derive(Debug, Clone)]
pub(crate) struct Entry {
    /// `None` for what is compiled for no one GPU, such as link-time code.
    pub target: Option<GpuTarget>,
    /// From the start of the container, once that is decompressed. A fat binary's entry includes its header.
    pub range: Range<u64>,
    /// Only a bundle's entries have one.
    pub id: Vec<u8>,
    /// For PTX with kernels, the first release of CUDA whose driver can compile it.
    pub driver: Option<Release>,
}

impl Container {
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
    pub fn for_target(target: GpuTarget, range: Range<u64>) -> Self {
        Self {
            target: Some(target),
            range,
            id: Vec::new(),
            driver: None,
        }
    }

    pub fn size(&self) -> u64 {
        self.range.end - self.range.start
    }
}
