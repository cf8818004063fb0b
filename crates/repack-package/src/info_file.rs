//! The files under a package's `info/`.

use std::collections::BTreeMap;
use std::io;

#[derive(Debug, Clone)]
pub struct InfoFile {
    pub bytes: Vec<u8>,
    pub executable: bool,
}

/// By path under `info/`.
pub type InfoFiles = BTreeMap<String, InfoFile>;

impl InfoFile {
    /// A file that cannot be run.
    pub fn new(bytes: impl Into<Vec<u8>>) -> Self {
        Self {
            bytes: bytes.into(),
            executable: false,
        }
    }

    /// Indented JSON.
    pub fn json(value: &impl serde::Serialize) -> io::Result<Self> {
        Ok(Self::new(serde_json::to_vec_pretty(value)?))
    }
}
