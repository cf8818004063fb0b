//! What the checks are given: a package, and what its dependencies solve to.

use std::collections::BTreeSet;

use rattler_conda_types::Subdir;

use crate::contents::Contents;
use crate::facts::{Binary, Format};
use crate::paths::is_only_for_linking;

/// A package of the solved run environment.
#[derive(Debug, Clone)]
pub struct Supplier {
    pub name: String,
    /// Whether the audited package depends on it by name, or through a package with no files.
    pub is_direct: bool,
    /// Whether it is a dependency only because a host requirement exports it.
    pub is_exported: bool,
    pub files: BTreeSet<String>,
}

/// A package to audit.
#[derive(Debug, Clone, Copy)]
pub struct Subject<'a> {
    pub name: &'a str,
    /// The platform that its binaries must run on; noarch accepts any.
    pub target: Subdir,
    pub contents: &'a Contents,
    /// Its run dependencies.
    pub depends: &'a [String],
    /// What those solve to, or why that is not known.
    pub suppliers: Result<&'a [Supplier], &'a str>,
    /// The CUDA major of the variant.
    pub cuda_major: Option<u32>,
    /// The oldest compute capability, times ten, that must work.
    pub gpu_floor: Option<u32>,
    /// Whether its own code chooses among libraries for several machines.
    pub may_bundle_machines: bool,
}

impl Subject<'_> {
    /// The binaries that run where the package is installed, by path.
    pub(crate) fn native_binaries(&self) -> impl Iterator<Item = (&String, &Binary)> {
        let arch = self.target.arch().filter(|_| {
            self.platform_in_name()
                .is_none_or(|named| named == self.target)
        });
        let format = if self.target.is_windows() {
            Format::Pe
        } else {
            Format::Elf
        };
        self.contents.binaries.iter().filter(move |(path, binary)| {
            binary.format == format
                && arch.is_some_and(|arch| binary.is_for(arch))
                && !is_only_for_linking(path)
        })
    }

    /// Whether a script of its own may complete it, when it is installed or activated.
    pub(crate) fn has_scripts(&self) -> bool {
        let mut paths = self.contents.paths.iter();
        self.has_link_script() || paths.any(|path| path.starts_with("etc/conda/activate.d/"))
    }

    pub(crate) fn has_link_script(&self) -> bool {
        let mut paths = self.contents.paths.iter();
        paths.any(|path| path.ends_with("-post-link.sh"))
    }

    /// The platform in a name such as `cuda-cudart_linux-64`, whose files are for compiling for it from any other.
    pub(crate) fn platform_in_name(&self) -> Option<Subdir> {
        let (_, suffix) = self.name.rsplit_once('_')?;
        suffix.parse().ok()
    }
}
