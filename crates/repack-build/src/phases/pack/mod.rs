//! `AuditedOutput ► PackedOutput`: writing the package, outside the channel.

mod info;
mod packed;
mod provenance;
mod rendered_meta;
mod rendered_recipe;

pub(crate) use packed::{Dates, PackedOutput, Packer, pack};
