//! Why a library or a module does not load. The dynamic loader has no codes, so this is the one place that reads its words.

use std::sync::LazyLock;

use regex::Regex;
use repack_audit::{Finding, Lint, Severity};
use repack_gpu::driver::is_driver_library;

static MISSING_LIBRARY: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"([^\s:]+): cannot open shared object file").expect("a valid pattern")
});

#[derive(Debug, PartialEq)]
pub(super) enum LoadFailure {
    /// The dynamic loader cannot find the library `name`.
    Missing {
        name: String,
        message: String,
    },
    /// It needs symbol versions that this machine's glibc lacks, or a stack that it denies.
    Glibc(String),
    Undefined {
        symbol: String,
        message: String,
    },
    Other(String),
}

impl LoadFailure {
    /// `message` may be a whole traceback, whose last failure is the one that counts.
    pub fn of(message: &str) -> Self {
        if let Some(missing) = MISSING_LIBRARY.captures_iter(message).last() {
            Self::Missing {
                name: missing[1].to_owned(),
                message: message.to_owned(),
            }
        } else if blames_glibc(message) {
            Self::Glibc(message.to_owned())
        } else if let Some((_, rest)) = message.split_once("undefined symbol: ") {
            let symbol = rest.split([',', '\t']).next().unwrap_or(rest);
            Self::Undefined {
                symbol: symbol.to_owned(),
                message: message.to_owned(),
            }
        } else {
            Self::Other(message.to_owned())
        }
    }

    /// `None` for a line of the loader's trace that tells of no failure.
    pub fn traced(line: &str) -> Option<Self> {
        if let Some(name) = line.trim().strip_suffix(" => not found") {
            return Some(Self::of(&format!("{name}: cannot open shared object file")));
        }
        let is_failure =
            line.contains("undefined symbol: ") || line.contains("' not found (required by ");
        (is_failure && !line.contains("weak version")).then(|| Self::of(line))
    }

    /// The reason for a skip, if it lacks the GPU's driver or another library that is `left_to_machine`.
    pub fn excuse(&self, left_to_machine: &[String]) -> Option<String> {
        match self {
            Self::Missing { name, .. }
                if is_driver_library(name) || left_to_machine.contains(name) =>
            {
                Some(format!("needs {name}, which this machine lacks"))
            }
            _ => None,
        }
    }

    pub fn message(&self) -> &str {
        match self {
            Self::Missing { message, .. }
            | Self::Undefined { message, .. }
            | Self::Glibc(message)
            | Self::Other(message) => message,
        }
    }
}

pub(super) fn skipped(subject: &str, reason: impl Into<String>) -> Finding {
    Lint::Load.at(subject, reason).rated(Severity::Skipped)
}

/// Whether `output` has the dynamic loader's complaint about a version of glibc.
pub(super) fn blames_glibc(output: &str) -> bool {
    static COMPLAINT: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"version `GLIBC_[\w.]+' not found \(required by |undefined symbol: \w+, version GLIBC_|: cannot enable executable stack";
        Regex::new(pattern).expect("a valid pattern")
    });
    COMPLAINT.is_match(output)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_loaders_words_give_the_kind_of_failure() {
        let missing = "error while loading shared libraries: libcuda.so.1: cannot open shared object file: No such file";
        let old = "/lib/libc.so.6: version `GLIBC_2.38' not found (required by liba.so)";
        let other = "liba.so: undefined symbol: answer";
        for (message, expected) in [
            (
                missing,
                LoadFailure::Missing {
                    name: "libcuda.so.1".into(),
                    message: missing.into(),
                },
            ),
            (old, LoadFailure::Glibc(old.into())),
            (
                other,
                LoadFailure::Undefined {
                    symbol: "answer".into(),
                    message: other.into(),
                },
            ),
            ("GLIBC_2.28", LoadFailure::Other("GLIBC_2.28".into())),
        ] {
            assert_eq!(LoadFailure::of(message), expected);
        }
    }

    #[test]
    fn only_the_last_failure_of_a_traceback_can_be_an_excuse() {
        let excuse = |names: [&str; 2]| {
            let lines =
                names.map(|name| format!("OSError: {name}: cannot open shared object file"));
            LoadFailure::of(&lines.join("\n")).excuse(&[])
        };
        assert_eq!(excuse(["libcuda.so.1", "liba.so"]), None);
        assert_eq!(
            excuse(["liba.so", "libcuda.so.1"]).unwrap(),
            "needs libcuda.so.1, which this machine lacks"
        );
    }
}
