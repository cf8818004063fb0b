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

const WINDOWS: [&str; 36] = [
    "advapi32", "bcrypt", "cfgmgr32", "comctl32", "comdlg32", "crypt32", "d3d11", "d3d12",
    "dbghelp", "dxgi", "gdi32", "imagehlp", "imm32", "iphlpapi", "kernel32", "msvcrt", "ncrypt",
    "netapi32", "ntdll", "ole32", "oleaut32", "opengl32", "powrprof", "psapi", "rpcrt4", "secur32",
    "setupapi", "shell32", "shlwapi", "ucrtbase", "user32", "userenv", "version", "winmm",
    "wintrust", "ws2_32",
];

const DRIVER: [&str; 7] = [
    "libcuda",
    "libcudadebugger",
    "libnvcuvid",
    "libnvoptix",
    "nvcuda",
    "nvml",
    "nvapi64",
];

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
    let stem = name.split('.').next().unwrap_or(name).to_lowercase();
    DRIVER.contains(&stem.as_str()) || stem.starts_with("libnvidia-")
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
        || windows.starts_with("api-ms-win-")
        || windows
            .strip_suffix(".dll")
            .is_some_and(|stem| WINDOWS.contains(&stem))
        || is_driver_library(name)
}

/// The CUDA major that a library name such as `libcudart.so.12` or `cublas64_11.dll` belongs to.
pub fn cuda_major(needed: &str) -> Option<u32> {
    let lower = needed.to_lowercase();
    let (stem, version) = lower.split_once(".so.").or(lower.split_once("64_"))?;
    if !NUMBERED_AS_TOOLKIT.contains(&stem.trim_start_matches("lib")) {
        return None;
    }
    let major = version.get(..2)?.parse().ok()?;
    (major >= 11).then_some(major)
}
