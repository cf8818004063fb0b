//! The libraries that come with a GPU's driver, and never with a package.

/// The names under which toolkits ship their stubs, and programs ask for the driver.
pub const STUB_NAMES: [&str; 4] = [
    "libcuda.so.1",
    "libcuda.so",
    "libnvidia-ml.so.1",
    "libnvidia-ml.so",
];

const DRIVER: [&str; 4] = ["libcuda", "libcudadebugger", "libnvcuvid", "libnvoptix"];
/// Whole names, since Python has extension modules that are called `nvml` too.
const WINDOWS_DRIVER: [&str; 3] = ["nvcuda.dll", "nvml.dll", "nvapi64.dll"];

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

/// Packages of their own have names that start with `libnvidia-` too, such as libnvidia-container.
pub fn is_only_the_drivers(name: &str) -> bool {
    is_driver_library(name) && !name.starts_with("libnvidia-")
}
