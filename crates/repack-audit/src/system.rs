//! Libraries that no conda package supplies, as data.

use repack_gpu::driver::is_driver_library;

const GLIBC: [&str; 11] = [
    "libc.so.6",
    "libm.so.6",
    "libdl.so.2",
    "librt.so.1",
    "libpthread.so.0",
    "libutil.so.1",
    "libresolv.so.2",
    "libanl.so.1",
    "libmvec.so.1",
    "libthread_db.so.1",
    "libBrokenLocale.so.1",
];

/// glibc once had these. Distributions such as Fedora and Arch no longer install them by default.
pub(crate) const FORMERLY_GLIBC: [&str; 2] = ["libcrypt.so.1", "libnsl.so.1"];

/// What Windows 10 has in `System32`, which CEP 28 makes the system's. The Visual C++ runtimes, and
/// their debug builds, are left out: only machines that someone installed them on have them.
const WINDOWS: &str = include_str!("windows_dlls.txt");

/// Names that Windows' loader maps to its own DLLs.
const API_SETS: [&str; 2] = ["api-ms-", "ext-ms-"];

/// Stubs are only linked against, and the forward-compatibility driver is opted into by path.
pub(crate) fn is_set_aside(path: &str) -> bool {
    path.split('/')
        .any(|name| name == "stubs" || name.ends_with("compat"))
}

/// Whether every machine of the target platform has the library, or gets it with the driver.
pub fn is_provided(name: &str) -> bool {
    let windows = name.to_lowercase();
    GLIBC.contains(&name)
        || name.starts_with("ld-linux")
        || name.starts_with("ld64.so")
        || API_SETS.iter().any(|start| windows.starts_with(start))
        || WINDOWS.lines().any(|dll| dll == windows)
        || is_driver_library(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_system_has_only_what_every_machine_has() {
        for (name, expected) in [
            ("libm.so.6", true),
            ("libcuda.so.1", true),
            ("nvml.dll", true),
            ("nvml.cpython-312-x86_64-linux-gnu.so", false),
            ("libcrypt.so.1", false),
            ("WINHTTP.dll", true),
            ("WINSPOOL.DRV", true),
            ("api-ms-win-crt-heap-l1-1-0.dll", true),
            ("ext-ms-win-dxcore-l1-1-0.dll", true),
            ("VCRUNTIME140.dll", false),
            ("ucrtbased.dll", false),
        ] {
            assert_eq!(is_provided(name), expected, "{name}");
        }
    }
}
