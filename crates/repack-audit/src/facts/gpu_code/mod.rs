//! The containers of GPU code: NVIDIA's fat binaries and clang's offload bundles.

pub(crate) mod bundle;
pub(crate) mod compressed;
mod container;
pub(crate) mod fatbin;

pub(crate) use container::{Container, Containers, Entry, Layout, Vendor};
