//! Writes `.conda` packages as a stream, and reads anyone's.

mod binaries;
mod changes;
mod compare;
mod compression;
mod digests;
mod error;
mod extract;
mod json;
mod lock;
mod output;
mod paths;
mod payload;
mod provenance;
mod read;
mod safety;
mod sbom;
mod scan;
mod verify;
mod write;

pub use binaries::summarize_binaries;
pub use compare::differences;
pub use compression::Compression;
pub use digests::Digests;
pub use error::Error;
pub use extract::extract;
pub use json::parse_metadata;
pub use lock::{Lock, LockedPackage, STAGE_LABEL, SourceKind, SourceRecord};
pub use paths::{Content, PayloadFile, Replace};
pub use payload::Payload;
pub use provenance::{AllowedLint, FileOrigin, FileStatus, Provenance};
pub use read::{Info, info_files, payload_date, read_sbom};
pub use safety::{Culprit, Environment, check, check_for_listing};
pub use scan::{Found, Scan, Scanner, padded_prefix};
pub use verify::verify;
pub use write::{Description, InfoFile, InfoFiles, Package};
