use std::path::{Path, PathBuf};

use repack_audit::Finding;
use repack_error::{Hint, Hinted};
use repack_source::Unreached;

const SHOWN_DIFFERENCES: usize = 12;

/// Why a build, a test or a check failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The recipe asks for something that cannot be done. `place` is its file, with the line if that is known.
    #[error("{place}: {cause}")]
    Recipe {
        place: String,
        cause: String,
        hint: Option<String>,
    },
    /// No alternative's sources could be reached.
    #[error("cannot reach the sources{}", indented(.0))]
    Unreachable(Vec<Unreached>),
    /// A source is wrong or damaged. `place` is where the recipe names it.
    #[error("{place}: {error}")]
    Source {
        place: String,
        error: Box<repack_source::Error>,
    },
    /// One of the environments that `place` asks for cannot be solved.
    #[error("{place}: {error}")]
    Requirements {
        place: String,
        error: repack_env::Error,
    },
    /// A build or test script failed.
    #[error("{what} failed with {status}{}", script_details(.command.as_deref(), .tail))]
    Script {
        what: String,
        status: std::process::ExitStatus,
        /// The command that failed, with its place.
        command: Option<String>,
        tail: String,
        /// How to give it more than the sandbox did.
        advice: Option<String>,
        environment: Box<crate::failed_build::BuildEnvironment>,
    },
    /// The audit or the load test found errors. The warnings are among the findings too.
    #[error("{name} has broken files")]
    Findings {
        name: String,
        findings: Vec<Finding>,
    },
    /// The channel has another build under this build's file name.
    #[error("{key} is already in the channel, and this build differs from it{}", shortened(.differences))]
    Changed {
        key: String,
        differences: Vec<String>,
    },
    /// A `--locked` package cannot be built again as it was.
    #[error("cannot repeat {}{}", .package.display(), shortened(.differences))]
    NotRepeatable {
        package: PathBuf,
        differences: Vec<String>,
    },
    /// A package is damaged.
    #[error("{}: {error}", .path.display())]
    Package {
        path: PathBuf,
        error: repack_package::Error,
    },
    /// The user asked to stop, or the work is no longer wanted because something else has failed.
    #[error("interrupted")]
    Cancelled,
    /// A job's packages do not work together.
    #[error(transparent)]
    Together(#[from] Hinted),
    #[error(transparent)]
    Environment(#[from] repack_env::Error),
    #[error(transparent)]
    Channel(#[from] repack_channel::Error),
    #[error(transparent)]
    Wheels(#[from] repack_wheels::Error),
    #[error(transparent)]
    Http(#[from] repack_http::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

fn indented(lines: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    lines
        .into_iter()
        .map(|line| format!("\n  {line}"))
        .collect()
}

fn script_details(command: Option<&str>, tail: &str) -> String {
    let place = command
        .map(|command| format!(" at {command}"))
        .unwrap_or_default();
    if tail.trim().is_empty() {
        return format!("{place}, and printed nothing");
    }
    let lines = indented(tail.lines().map(|line| format!("| {line}")));
    format!("{place}; its last lines:{lines}")
}

fn shortened(lines: &[String]) -> String {
    let shown = indented(lines.iter().take(SHOWN_DIFFERENCES));
    match lines.len().saturating_sub(SHOWN_DIFFERENCES) {
        0 => shown,
        rest => format!("{shown}\n  and {rest} more"),
    }
}

impl Hint for Error {
    fn hint(&self) -> Option<String> {
        match self {
            Self::Recipe { hint, .. } | Self::Script { advice: hint, .. } => hint.clone(),
            Self::Unreachable(places) if places.iter().all(|place| place.is_wheel) => Some("check the name and version, and the index that pip is set to use, as with PIP_INDEX_URL".into()),
            Self::Unreachable(_) => Some("point repack at a copy with --mirror FROM=TO, where FROM is the start of a URL above and TO is a URL or a folder".into()),
            Self::Changed { .. } => Some("raise the build number, or keep the channel's with --skip-existing; --force replaces it, and breaks lock files that name it".into()),
            Self::NotRepeatable { .. } => Some("give the recipe, variant and channels that it was built with, or leave out --locked".into()),
            Self::Source { error, .. } => error.hint(),
            Self::Package { error, .. } => error.hint(),
            Self::Requirements { error, .. } | Self::Environment(error) => error.hint(),
            Self::Channel(error) => error.hint(),
            Self::Wheels(error) => error.hint(),
            Self::Together(error) => error.hint(),
            Self::Io(error) => error.hint(),
            Self::Findings { .. } | Self::Cancelled | Self::Http(_) => None,
        }
    }
}

impl From<repack_source::Error> for Error {
    fn from(error: repack_source::Error) -> Self {
        match error {
            repack_source::Error::Unreachable(places) => Self::Unreachable(places),
            error => Self::Source {
                place: "a source".into(),
                error: Box::new(error),
            },
        }
    }
}

impl Error {
    pub(crate) fn recipe(file: &Path, cause: impl ToString) -> Self {
        Self::Recipe {
            place: file.display().to_string(),
            cause: cause.to_string(),
            hint: None,
        }
    }

    /// An error about the first line of the recipe that holds `text`.
    pub(crate) fn at(file: &Path, text: &str, cause: impl ToString) -> Self {
        let recipe = repack_text::read_text(file).unwrap_or_default();
        let place = match recipe.lines().position(|line| line.contains(text)) {
            Some(index) => format!("{}:{}", file.display(), index + 1),
            None => file.display().to_string(),
        };
        Self::Recipe {
            place,
            cause: cause.to_string(),
            hint: None,
        }
    }

    /// For an error from [`Error::recipe`] or [`Error::at`].
    pub(crate) fn with_hint(mut self, remedy: impl ToString) -> Self {
        if let Self::Recipe { hint, .. } = &mut self {
            *hint = Some(remedy.to_string());
        }
        self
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
