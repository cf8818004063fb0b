//! Writes `.conda` packages as a stream, and reads anyone's.

mod compression;
mod error;
mod extract;
mod output;
mod payload;
mod provenance;
mod read;
mod reuse;
mod sbom;
mod scan;
mod verify;
mod write;

pub use compression::Compression;
pub use error::Error;
pub use extract::extract;
pub use payload::{FileMode, PackedFile, PayloadFile, Replace, padded_prefix};
pub use provenance::{
    AllowedLint, FileOrigin, FileStatus, LockedPackage, Provenance, SourceRecord,
};
pub use read::{Digests, Info};
pub use verify::{sha256_of, verify};
pub use write::{InfoFile, Payload, Writer};
