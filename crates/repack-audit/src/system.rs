//! Libraries that no conda package supplies, as data.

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

const DRIVER: [&str; 4] = ["libcuda", "libcudadebugger", "libnvcuvid", "libnvoptix"];
/// Whole names, since Python has extension modules that are called `nvml` too.
const WINDOWS_DRIVER: [&str; 3] = ["nvcuda.dll", "nvml.dll", "nvapi64.dll"];

/// Only these have the toolkit's major in their names; cuFFT and the rest count their own.
const NUMBERED_AS_TOOLKIT: [&str; 6] = [
    "cudart",
    "cublas",
    "cublaslt",
    "nvrtc",
    "nvjitlink",
    "cupti",
];

/// Whether the GPU driver, never a package, installs the library of this name.
pub fn is_driver_library(name: &str) -> bool {
    let name = name.to_lowercase();
    let stem = name.split('.').next().unwrap_or(&name);
    DRIVER.contains(&stem)
        || stem.starts_with("libnvidia-")
        || WINDOWS_DRIVER.contains(&name.as_str())
}

/// How the names of the symbols start, in those of the driver's libraries that programs link against.
const DRIVER_SYMBOLS: [(&str, &[&str]); 4] = [
    ("libcuda.so.1", &["cu", "cudbg"]),
    ("libnvidia-ml.so.1", &["nvml"]),
    ("libnvcuvid.so.1", &["cuvid"]),
    ("libnvidia-encode.so.1", &["NvEnc", "NvEncode"]),
];

/// False only if the library that a machine supplies under `name` is known not to define `symbol`.
pub fn may_define(name: &str, symbol: &str) -> bool {
    let Some((_, starts)) = DRIVER_SYMBOLS.iter().find(|(known, _)| *known == name) else {
        return true;
    };
    // `cuInit` is the driver's, and `cudnnCreate` is not.
    let is_api = |start: &&str| {
        symbol
            .strip_prefix(start)
            .is_some_and(|rest| rest.starts_with(char::is_uppercase))
    };
    starts.iter().any(is_api)
}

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

/// The CUDA major that a library name such as `libcudart.so.12` or `cublas64_11.dll` belongs to.
pub fn cuda_major(needed: &str) -> Option<u32> {
    let lower = needed.to_lowercase();
    let (stem, version) = lower.split_once(".so.").or(lower.split_once("64_"))?;
    if !NUMBERED_AS_TOOLKIT.contains(&stem.trim_start_matches("lib")) {
        return None;
    }
    let number = version.split(|c: char| !c.is_ascii_digit()).next()?;
    // `nvrtc64_120_0.dll` has the minor too, while CUPTI's four digits are a year.
    if !(2..=3).contains(&number.len()) {
        return None;
    }
    let major = number[..2].parse().ok()?;
    (major >= 11).then_some(major)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_toolkits_number_gives_the_cuda_major() {
        for (name, expected) in [
            ("libcudart.so.12", Some(12)),
            ("libcudart.so.11.0", Some(11)),
            ("libcupti.so.12", Some(12)),
            ("cudart64_110.dll", Some(11)),
            ("cublasLt64_13.dll", Some(13)),
            ("nvrtc64_120_0.dll", Some(12)),
            ("cupti64_2025.1.1.dll", None),
            ("libcupti.so.2025.1.1", None),
            ("libcufft.so.11", None),
            ("libcudart.so.9.2", None),
        ] {
            assert_eq!(cuda_major(name), expected, "{name}");
        }
    }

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
