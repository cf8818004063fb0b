//! Plans whose packages need each other, so that they are tested together and published all or none.

mod environment;
mod packing;
mod publishing;

use std::path::PathBuf;

use rattler_conda_types::RepoDataRecord;
use repack_audit::Finding;
use repack_package::Digests;
use repack_recipe::Plan;

pub use environment::StackEnvironment;

/// A plan of one output, whose file name says all that it is made from.
pub struct Member {
    pub plan: Plan,
    /// The files that it will install.
    pub paths: Vec<String>,
    /// About the size of those, in bytes.
    pub size: u64,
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
}
