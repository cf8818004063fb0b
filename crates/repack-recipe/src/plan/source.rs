//! What is put into the work folder.

use std::path::PathBuf;

use repack_digest::Algorithm;
use serde::Serialize;

use crate::glob::Globs;

/// Something to put into the work folder.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Source {
    /// Where it comes from.
    pub origin: Origin,
    /// All must match.
    pub checksums: Vec<Checksum>,
    /// Replaces the URL's last part; its suffix decides whether the file is unpacked.
    pub file_name: Option<String>,
    /// Whether the name in a server's `Content-Disposition` replaces it otherwise.
    pub takes_offered_name: bool,
    /// Whether an archive is unpacked at all.
    pub unpack: bool,
    /// Whether a script also finds the archive itself beside its contents.
    pub keeps_archive: bool,
    /// Where it lands under the work folder.
    pub folder: String,
    /// Whether an archive's only top-level folder is dissolved.
    pub hoist: bool,
    /// The files to take, if not all.
    pub filter: Option<Globs>,
    /// Whether a folder's `.gitignore` files leave files out.
    pub uses_gitignore: bool,
    /// Applied in order.
    pub patches: Vec<Patch>,
    /// `file:line`, for messages.
    pub location: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Patch {
    File(PathBuf),
    /// A path in the work folder, where an earlier source has put it.
    OfSource(PathBuf),
}

/// Where a source comes from.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Origin {
    /// Mirrors of one file.
    Urls(Vec<String>),
    /// A local file or folder.
    Path(PathBuf),
    /// A git repository.
    Git {
        /// Its URL or path.
        url: String,
        /// A branch, tag or commit.
        revision: Option<String>,
    },
    /// A wheel in the user's Python index.
    Wheel {
        /// The project's name.
        project: String,
        /// Its version.
        version: String,
        /// The Python version that the wheel must suit.
        python: String,
        /// Its paths or URLs, if they are known. Otherwise pip finds it.
        places: Vec<String>,
    },
}

impl Origin {
    /// The first URL without its query, or the path.
    pub(crate) fn file_name(&self) -> Option<String> {
        match self {
            Self::Urls(urls) => urls.first()?.split(['?', '#']).next().map(str::to_owned),
            Self::Path(path) => Some(path.display().to_string()),
            Self::Git { .. } | Self::Wheel { .. } => None,
        }
    }
}

/// An expected digest.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Checksum {
    /// `md5`, `sha1`, `sha224`, `sha256`, `sha384` or `sha512`.
    pub algorithm: Algorithm,
    /// In lower case.
    pub hex: String,
}
