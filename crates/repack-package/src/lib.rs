//! Writes `.conda` packages as a stream, and reads anyone's.

mod compression;
mod digests;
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
pub use digests::{Digests, sha256_of, sha256_of_bytes};
pub use error::Error;
pub use extract::extract;
pub use payload::{FileMode, PackedFile, PayloadFile, Replace, padded_prefix};
pub use provenance::{
    AllowedLint, FileOrigin, FileStatus, LockedPackage, Provenance, SourceRecord,
};
pub use read::Info;
pub use verify::verify;
pub use write::{InfoFile, Payload, Writer};
