use std::path::{Path, PathBuf};

use repack_audit::Finding;

/// Why a build, a test or a check failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The recipe asks for something that cannot be done.
    #[error("{place}: {cause}")]
    Recipe {
        /// The file, with the line if it is known.
        place: String,
        /// What is wrong, and the remedy.
        cause: String,
    },
    /// No alternative's sources could be reached.
    #[error("cannot reach the sources\n{}", .0.iter().map(|place| format!("  {place}")).collect::<Vec<_>>().join("\n"))]
    Unreachable(Vec<repack_source::Unreached>),
    /// A source is wrong or damaged.
    #[error("{place}: {error}")]
    Source {
        /// Where the recipe names it.
        place: String,
        /// What is wrong.
        error: repack_source::Error,
    },
    /// A build or test script failed.
    #[error("{what} failed with {status}; its last lines:\n{}", .tail.lines().map(|line| format!("  | {line}")).collect::<Vec<_>>().join("\n"))]
    Script {
        /// Which script.
        what: String,
        /// How it ended.
        status: std::process::ExitStatus,
        /// The end of its output.
        tail: String,
    },
    /// The audit or the load test found errors.
    #[error("{name} has broken binaries")]
    Findings {
        /// The package.
        name: String,
        /// Everything found, warnings too.
        findings: Vec<Finding>,
    },
    /// A package is damaged.
    #[error("{}: {error}", .path.display())]
    Package {
        /// Its file.
        path: PathBuf,
        /// What is wrong.
        error: repack_package::Error,
    },
    /// The user asked to stop.
    #[error("interrupted")]
    Interrupted,
    /// An environment could not be made.
    #[error(transparent)]
    Environment(#[from] repack_env::Error),
    /// The channel refused.
    #[error(transparent)]
    Channel(#[from] repack_channel::Error),
    /// HTTP could not be set up.
    #[error(transparent)]
    Http(#[from] repack_http::Error),
    /// The disk failed.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl From<repack_source::Error> for Error {
    fn from(error: repack_source::Error) -> Self {
        match error {
            repack_source::Error::Unreachable(places) => Self::Unreachable(places),
            error => Self::Source {
                place: "a source".into(),
                error,
            },
        }
    }
}

impl Error {
    pub(crate) fn recipe(file: &Path, cause: impl ToString) -> Self {
        Self::Recipe {
            place: file.display().to_string(),
            cause: cause.to_string(),
        }
    }

    /// An error about the first line of the recipe that holds `text`.
    pub(crate) fn at(file: &Path, text: &str, cause: impl ToString) -> Self {
        let line = std::fs::read_to_string(file)
            .ok()
            .and_then(|recipe| recipe.lines().position(|line| line.contains(text)));
        Self::Recipe {
            place: line.map_or(file.display().to_string(), |line| {
                format!("{}:{}", file.display(), line + 1)
            }),
            cause: cause.to_string(),
        }
    }

    pub(crate) fn package(path: &Path) -> impl Fn(repack_package::Error) -> Self {
        move |error| Self::Package {
            path: path.to_owned(),
            error,
        }
    }
}

/// An error, and what was left for a look.
#[derive(Debug)]
pub struct Failure {
    /// What went wrong.
    pub error: Box<Error>,
    /// The folder with the sources, the prefixes, the scripts and their logs.
    pub kept: Option<PathBuf>,
}

impl<E: Into<Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self {
            error: Box::new(error.into()),
            kept: None,
        }
    }
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

impl repack_error::Hint for Error {
    fn hint(&self) -> Option<String> {
        match self {
Self::Unreachable(_) => Some("point repack at a copy with --mirror FROM=TO, where FROM is the start of a URL above and TO is a URL or a folder".into()),
Self::Source { error, .. } => error.hint(),Self::Package { error, .. } => error.hint(),Self::Environment(error) => error.hint(),Self::Channel(error) => error.hint(),Self::Io(error) => error.hint(), _ => None,
        }
    }
}
