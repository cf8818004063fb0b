//! The dependencies that stand for what a wheel expects of the system.

use std::collections::BTreeSet;

use repack_audit::{Binary, Contents, Format, Need, declared_floor, name_of};

struct Runtime {
    library: &'static str,
    package: &'static str,
    floor: fn(&Binary) -> Option<Need>,
}

const RUNTIMES: [Runtime; 6] = [
    Runtime {
        library: "libstdc++.so.6",
        package: "libstdcxx",
        floor: Binary::libstdcxx,
    },
    Runtime {
        library: "libgcc_s.so.1",
        package: "libgcc",
        floor: Binary::libgcc,
    },
    Runtime {
        library: "libgomp.so.1",
        package: "libgomp",
        floor: |_| None,
    },
    Runtime {
        library: "libz.so.1",
        package: "libzlib",
        floor: |_| None,
    },
    Runtime {
        library: "msvcp140.dll",
        package: "vc14_runtime",
        floor: |_| None,
    },
    Runtime {
        library: "vcruntime140.dll",
        package: "vc14_runtime",
        floor: |_| None,
    },
];

pub(super) fn with_runtimes(
    depends: &[String],
    subdir: Option<&str>,
    contents: &Contents,
) -> Vec<String> {
    // Another system's programs are data, as setuptools' Windows launchers are.
    let format = match subdir.and_then(|subdir| subdir.split_once('-')) {
        Some(("win", _)) => Format::Pe,
        Some(_) => Format::Elf,
        None => return depends.to_vec(),
    };
    let binaries = || {
        let all = contents.binaries.values();
        all.filter(|binary| binary.format == format)
    };
    let mut all = BTreeSet::from_iter(depends.iter().cloned());

    if let Some(need) = binaries().filter_map(Binary::glibc).max()
        && Some(&need.release) > declared_floor(depends, &["__glibc"]).as_ref()
    {
        all.retain(|spec| !spec.starts_with("__glibc "));
        all.insert(format!("__glibc >={},<3.0.a0", need.release));
    }

    let needed: BTreeSet<_> = binaries()
        .flat_map(|binary| &binary.needed)
        .map(|name| name.to_lowercase())
        .collect();
    for runtime in RUNTIMES {
        let is_bundled = contents
            .paths
            .iter()
            .any(|path| name_of(path) == runtime.library);
        if needed.contains(runtime.library) && !is_bundled {
            all.insert(match binaries().filter_map(runtime.floor).max() {
                Some(need) => format!("{} >={}", runtime.package, need.release),
                None => runtime.package.to_owned(),
            });
        }
    }

    all.into_iter().collect()
}
