//! Making a wheel's libraries load the environment's C++ runtime, without changing them.
//!
//! For a library with a `DT_RUNPATH` the loader ignores Python's own search path, and takes the machine's runtime. That
//! may be too old, for this library or for any that is loaded later. But it prefers one that is loaded already.

use std::path::Path;

use repack_audit::{Binary, name_of};
use repack_wheels::is_named_like_library;

const RUNTIME: &str = "libstdc++.so.6";

/// The text of a `.pth` file, which Python runs when it starts. `None` if the wheel with these `paths` needs none.
pub(super) fn preloader<'a>(
    prefix: &Path,
    paths: impl Iterator<Item = &'a String>,
) -> Option<String> {
    let libraries = Vec::from_iter(paths.filter(|path| is_named_like_library(path)));
    let is_bundled = libraries.iter().any(|path| name_of(path) == RUNTIME);
    // The audit reports a file that cannot be read.
    let mut binaries = libraries
        .iter()
        .filter_map(|path| Binary::read(&prefix.join(path)).ok()?);
    let looks_on_machine = |binary: Binary| {
        binary.runpath.is_some() && binary.needed.iter().any(|name| name == RUNTIME)
    };
    (!is_bundled && binaries.any(looks_on_machine)).then(|| {
        format!("import _ctypes, sys; _ctypes.dlopen(sys.base_prefix + '/lib/{RUNTIME}')\n")
    })
}
