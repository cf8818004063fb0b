//! Plans whose packages need each other, so that they are tested together and published all or none.

mod labelling;
mod packing;
mod publishing;
mod testing;

use std::path::{Path, PathBuf};

use rattler_conda_types::RepoDataRecord;
use repack_audit::Finding;
use repack_package::Digests;
use repack_recipe::Plan;

use crate::phases::audit::Slimming;

/// A plan of one output, whose file name says all that it is made from.
pub struct Member {
    pub plan: Plan,
    /// The files that it will install.
    pub paths: Vec<String>,
    /// About the size of those, in bytes.
    pub size: u64,
    /// Whether the user asked for it, and not only for something that needs it.
    pub is_named: bool,
}

/// The packages of all members, of which the new ones wait in the cache.
pub struct Stack {
    /// In the order of the members.
    pub packages: Vec<StackPackage>,
    /// Keeps another run from the folder in which they wait.
    _lock: fs_err::File,
}

pub struct StackPackage {
    /// With the final dependencies.
    pub record: RepoDataRecord,
    /// Where it is or will be in the channel.
    pub file: PathBuf,
    /// What the audit found, if this run made the package. None is an error.
    pub findings: Vec<Finding>,
    /// What this run did to its files.
    pub slimming: Option<Slimming>,
    /// `None` if the channel has it.
    waiting: Option<Waiting>,
}

struct Waiting {
    file: PathBuf,
    /// `None` if an earlier run made it.
    digests: Option<Digests>,
}

impl StackPackage {
    pub fn is_new(&self) -> bool {
        self.waiting.is_some()
    }

    fn current_file(&self) -> &Path {
        self.waiting
            .as_ref()
            .map_or(&self.file, |waiting| &waiting.file)
    }
}
