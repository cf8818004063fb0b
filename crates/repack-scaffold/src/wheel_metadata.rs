//! What a wheel says of itself.

use std::io;
use std::path::Path;

use repack_audit::Contents;

use crate::draft::package_name;

/// The commonest values of the free-text `License` field that are SPDX's too, or nearly.
const SPDX_NAMES: [(&str, &str); 6] = [
    ("apache-2.0", "Apache-2.0"),
    ("apache-license-2.0", "Apache-2.0"),
    ("bsd-2-clause", "BSD-2-Clause"),
    ("bsd-3-clause", "BSD-3-Clause"),
    ("mit", "MIT"),
    ("mit-license", "MIT"),
];

/// A wheel's `METADATA`, which is empty for other archives.
#[derive(Default)]
pub(crate) struct WheelMetadata {
    pub text: String,
}

impl WheelMetadata {
    pub fn read(unpacked: &Path, contents: &Contents) -> io::Result<Self> {
        let Some(path) = contents
            .paths
            .iter()
            .find(|path| path.ends_with(".dist-info/METADATA"))
        else {
            return Ok(Self::default());
        };
        let bytes = fs_err::read(unpacked.join(path))?;
        Ok(Self {
            text: String::from_utf8_lossy(&bytes).into_owned(),
        })
    }

    pub fn field(&self, name: &str) -> Option<&str> {
        let mut header = self.text.lines().take_while(|line| !line.is_empty());
        let value = header.find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
        value.map(str::trim)
    }

    /// An SPDX expression. The older `License` field is free text, and may be the whole licence.
    pub fn license(&self, package: &str) -> String {
        if let Some(expression) = self.field("License-Expression") {
            return expression.to_owned();
        }
        let title = self
            .field("License")
            .filter(|text| text.len() < 60)
            .unwrap_or(package);
        let title = package_name(title.trim_start_matches("LicenseRef-"));
        match SPDX_NAMES.iter().find(|(written, _)| *written == title) {
            Some((_, name)) => name.to_string(),
            None => format!("LicenseRef-{title}"),
        }
    }
}
