//! How much of this machine the process may use.

use std::num::NonZeroUsize;

/// A container's limit, under cgroups of version 2 and of version 1.
const MEMORY_LIMITS: [&str; 2] = [
    "/sys/fs/cgroup/memory.max",
    "/sys/fs/cgroup/memory/memory.limit_in_bytes",
];

pub fn cores() -> NonZeroUsize {
    std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN)
}

pub fn memory_bytes() -> u64 {
    let system = rustix::system::sysinfo();
    let installed = system.totalram * u64::from(system.mem_unit);
    let limits = MEMORY_LIMITS
        .iter()
        .filter_map(|file| std::fs::read_to_string(file).ok()?.trim().parse().ok());
    limits.fold(installed, u64::min)
}
