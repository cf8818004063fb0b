//! What to run, and what it sees of the caller.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

/// What a script needs in order to find programs, speak the user's language and get past a proxy.
const BASIC_VARIABLES: [&str; 16] = [
    "PATH",
    "HOME",
    "LANG",
    "LC_ALL",
    "MAKEFLAGS",
    "TMPDIR",
    "SOURCE_DATE_EPOCH",
    "CUDA_VISIBLE_DEVICES",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "no_proxy",
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
];

/// Inside a git hook, the `GIT_` ones would point a helper at the user's own repository.
const NEVER_INHERITED: [&str; 6] = [
    "REPACK_TOKEN",
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_COMMON_DIR",
];

/// Which of the caller's environment variables a process gets.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Inherit {
    Nothing,
    /// A fixed list that holds no credentials but a proxy's. For scripts of recipes and packages.
    Basics,
    /// Nearly all, and the terminal. For git, pip and AWS's credential helpers, which may read any of them.
    Credentials,
}

impl Inherit {
    pub(crate) fn includes(self, variable: &str) -> bool {
        match self {
            Self::Nothing => false,
            Self::Basics => BASIC_VARIABLES.contains(&variable),
            Self::Credentials => !NEVER_INHERITED.contains(&variable),
        }
    }
}

/// A program with its arguments and environment.
#[derive(Debug, Clone)]
pub struct Process {
    pub(crate) program: PathBuf,
    pub(crate) inherit: Inherit,
    pub(crate) args: Vec<OsString>,
    pub(crate) folder: Option<PathBuf>,
    pub(crate) variables: BTreeMap<String, OsString>,
}

impl Process {
    pub fn new(program: impl Into<PathBuf>, inherit: Inherit) -> Self {
        Self {
            program: program.into(),
            inherit,
            args: Vec::new(),
            folder: None,
            variables: BTreeMap::new(),
        }
    }

    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.args.push(arg.as_ref().to_owned());
        self
    }

    pub fn args(self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        args.into_iter().fold(self, Self::arg)
    }

    pub fn in_folder(mut self, folder: &Path) -> Self {
        self.folder = Some(folder.to_owned());
        self
    }

    /// Wins over an inherited variable of the same name.
    pub fn variable(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.variables
            .insert(name.to_owned(), value.as_ref().to_owned());
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_process_inherits_only_its_own_variables() {
        for (inherit, variable, expected) in [
            (Inherit::Nothing, "PATH", false),
            (Inherit::Basics, "PATH", true),
            (Inherit::Basics, "AWS_SECRET_ACCESS_KEY", false),
            (Inherit::Basics, "BASH_ENV", false),
            (Inherit::Credentials, "PIP_INDEX_URL", true),
            (Inherit::Credentials, "GIT_DIR", false),
            (Inherit::Credentials, "REPACK_TOKEN", false),
        ] {
            assert_eq!(
                inherit.includes(variable),
                expected,
                "{inherit:?} and {variable}"
            );
        }
    }
}
