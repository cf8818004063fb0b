//! Writes `.conda` packages as a stream, and reads anyone's.

mod binaries;
mod changes;
mod compare;
mod compression;
mod decoder;
mod derived;
mod digests;
mod error;
mod extract;
mod info_file;
mod json;
mod lock;
mod output;
mod paths;
mod payload;
mod projects;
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
pub use decoder::MAX_DECODER_BYTES;
pub use derived::{Derived, RELABELLED_FIELDS};
pub use digests::Digests;
pub use error::Error;
pub use extract::extract;
pub use info_file::{InfoFile, InfoFiles};
pub use json::parse_metadata;
pub use lock::{Lock, LockedPackage, STAGE_LABEL, SourceKind, SourceRecord};
pub use paths::{Content, ListedFile, PayloadFile, Replace};
pub use payload::Payload;
pub use projects::{Project, projects_of};
pub use provenance::{AllowedLint, FileOrigin, FileStatus, Provenance};
pub use read::{
    Info, STACK_LOCK_FILE, info_files, payload_date, payload_file, read_file_list, read_sbom,
};
pub use safety::{Culprit, Environment, check, check_for_listing};
pub use scan::{Found, Scan, Scanner, padded_prefix};
pub use verify::verify;
pub use write::{Description, Package};
