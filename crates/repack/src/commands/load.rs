//! The load harness's child process.

use std::path::Path;

use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};

pub fn run(library: &Path) -> ! {
    // SAFETY: loading runs the library's initializers. This process exists to take that risk, and does nothing else.
    match unsafe { Library::open(Some(library), RTLD_NOW | RTLD_LOCAL) } {
        Ok(_loaded) => {
            crate::output::message(repack_build::LOADED);
            std::process::exit(0)
        }
        Err(error) => {
            crate::output::message(std::error::Error::source(&error).unwrap_or(&error));
            std::process::exit(1)
        }
    }
}
