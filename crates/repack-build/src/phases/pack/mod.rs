//! `AuditedOutput ► PackedOutput`: writing the package, outside the channel.

mod info;
mod packed;
mod provenance;

pub(crate) use packed::{Dates, PackedOutput, Packer, pack};
