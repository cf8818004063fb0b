//! The containers of GPU code: NVIDIA's fat binaries and clang's offload bundles.

pub(crate) mod bundle;
mod bytes;
pub(crate) mod compressed;
mod container;
pub(crate) mod fatbin;

pub(crate) use bytes::{is_zero, number, reader};
pub(crate) use container::{Container, Containers, Entry, Layout, Vendor};
