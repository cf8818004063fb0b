//! Which release of a runtime brought each symbol version.

use super::release::Release;

/// A runtime whose symbol versions are known.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Runtime {
    Glibc,
    Libstdcxx,
    Libgcc,
}

/// What a symbol version asks of its runtime.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Requirement {
    pub runtime: Runtime,
    /// `None` if the version points to no release. For an unknown version, only a lower bound.
    pub release: Option<Release>,
    pub is_known: bool,
}

/// Versions that stand for a feature of the loader, oldest first. Some distributions add them to older releases.
const GLIBC_FEATURES: [(&str, &str); 4] = [
    ("ABI_DT_RELR", "2.36"),
    ("ABI_DT_X86_64_PLT", "2.43"),
    ("ABI_GNU_TLS", "2.43"),
    ("ABI_GNU2_TLS", "2.43"),
];

/// Each version with the first GCC major whose libstdc++ has it, oldest first. Earlier ones predate every conda package.
const GLIBCXX: [(&str, u32); 16] = [
    ("3.4.21", 5),
    ("3.4.22", 6),
    ("3.4.23", 7),
    ("3.4.24", 7),
    ("3.4.25", 8),
    ("3.4.26", 9),
    ("3.4.27", 9),
    ("3.4.28", 9),
    ("3.4.29", 11),
    ("3.4.30", 12),
    ("3.4.31", 13),
    ("3.4.32", 13),
    ("3.4.33", 14),
    ("3.4.34", 15),
    ("3.4.35", 16),
    ("3.4.36", 16),
];

const CXXABI: [(&str, u32); 8] = [
    ("1.3.9", 5),
    ("1.3.10", 6),
    ("1.3.11", 7),
    ("1.3.12", 9),
    ("1.3.13", 11),
    ("1.3.14", 13),
    ("1.3.15", 14),
    ("1.3.17", 16),
];

/// Versions of libstdc++ that are outside its numbering, and that every conda package of it has.
const UNNUMBERED_CXXABI: [&str; 2] = ["TM_1", "FLOAT128"];

/// `None` for a version of any other library.
pub(crate) fn requirement(version: &str) -> Option<Requirement> {
    let (family, rest) = version.split_once('_')?;
    match family {
        "GLIBC" => Some(of_glibc(rest)),
        "GLIBCXX" => Some(of_libstdcxx(rest, &GLIBCXX)),
        "CXXABI" => Some(of_libstdcxx(rest, &CXXABI)),
        // libgcc names its versions after GCC's releases.
        "GCC" => Some(numbered(Runtime::Libgcc, without_float_format(rest))),
        _ => None,
    }
}

fn numbered(runtime: Runtime, number: &str) -> Requirement {
    let release = Release::parse(number);
    Requirement {
        runtime,
        is_known: release.is_some(),
        release,
    }
}

fn of_glibc(name: &str) -> Requirement {
    if !name.starts_with("ABI_") {
        return numbered(Runtime::Glibc, name);
    }
    let known = GLIBC_FEATURES.iter().find(|(feature, _)| *feature == name);
    // A feature that the table lacks came no earlier than its last row.
    let row = known.or(GLIBC_FEATURES.last());
    Requirement {
        runtime: Runtime::Glibc,
        release: row.and_then(|(_, release)| Release::parse(release)),
        is_known: known.is_some(),
    }
}

/// A version that `table` lacks needs at least the GCC of the row before it.
fn of_libstdcxx(name: &str, table: &[(&str, u32)]) -> Requirement {
    let number = Release::parse(without_float_format(name));
    let mut requirement = Requirement {
        runtime: Runtime::Libstdcxx,
        release: None,
        is_known: number.is_some() || UNNUMBERED_CXXABI.contains(&name),
    };
    for &(version, gcc) in table {
        let version = Release::parse(version);
        if version <= number {
            requirement.release = Some(Release::of_major(gcc));
            requirement.is_known = version == number;
        }
    }
    requirement
}

/// PowerPC has a twin of some versions for each format of `long double`.
fn without_float_format(name: &str) -> &str {
    name.trim_start_matches("LDBL_")
        .trim_start_matches("IEEE128_")
}

#[cfg(test)]
mod tests {
    use super::Runtime::{Glibc, Libgcc, Libstdcxx};
    use super::*;

    #[test]
    fn a_version_that_the_tables_lack_is_never_no_requirement() {
        let cases = [
            ("GLIBC_2.2.5", Glibc, Some("2.2.5"), true),
            ("GLIBC_2.99", Glibc, Some("2.99"), true),
            ("GLIBC_ABI_DT_RELR", Glibc, Some("2.36"), true),
            ("GLIBC_ABI_GNU2_TLS", Glibc, Some("2.43"), true),
            ("GLIBC_ABI_NOVELTY", Glibc, Some("2.43"), false),
            ("GLIBC_PRIVATE", Glibc, None, false),
            ("GLIBCXX_3.4", Libstdcxx, None, true),
            ("GLIBCXX_3.4.9", Libstdcxx, None, true),
            ("GLIBCXX_3.4.30", Libstdcxx, Some("12"), true),
            ("GLIBCXX_IEEE128_3.4.30", Libstdcxx, Some("12"), true),
            ("GLIBCXX_3.4.99", Libstdcxx, Some("16"), false),
            ("CXXABI_TM_1", Libstdcxx, None, true),
            ("CXXABI_NOVELTY", Libstdcxx, None, false),
            ("CXXABI_1.3.16", Libstdcxx, Some("14"), false),
            ("CXXABI_1.3.17", Libstdcxx, Some("16"), true),
            ("GCC_14.0.0", Libgcc, Some("14"), true),
        ];
        for (version, runtime, release, is_known) in cases {
            let expected = Requirement {
                runtime,
                release: release.and_then(Release::parse),
                is_known,
            };
            assert_eq!(requirement(version), Some(expected), "{version}");
        }
        assert_eq!(requirement("OPENSSL_3.0.0"), None);
    }
}
