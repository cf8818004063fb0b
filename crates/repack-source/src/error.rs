use std::fmt;
use std::io;
use std::path::PathBuf;

use repack_digest::Algorithm;
use repack_error::Hint;
use repack_process::Captured;

/// Why a source could not be fetched or unpacked.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// No place that has the file answered. Only this error lets a build move to an alternative.
    #[error("{}", .0.iter().map(Unreached::to_string).collect::<Vec<_>>().join("\n"))]
    Unreachable(Vec<Unreached>),
    /// A place answered, and had no time. An alternative would make the package depend on that moment.
    #[error("{place}: {cause}")]
    Busy {
        place: String,
        cause: repack_http::GaveUp,
    },
    /// The file is not the one that the recipe names.
    #[error("{place} has the wrong {algorithm}\n  expected {expected}\n  actual   {actual}")]
    Mismatch {
        place: String,
        algorithm: Algorithm,
        expected: String,
        actual: String,
    },
    #[error("{0} has no checksum")]
    Unverified(String),
    /// An archive is damaged or unsafe.
    #[error("cannot unpack {name}: {cause}")]
    Archive { name: String, cause: String },
    #[error("the patch {} does not apply:\n{}", .patch.display(), .output.trim_end())]
    Patch { patch: PathBuf, output: String },
    /// git or pip failed.
    #[error("{action}:\n{output}")]
    Program { action: String, output: String },
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// A place that did not give a file.
#[derive(Debug, Clone)]
pub struct Unreached {
    /// Without credentials.
    pub place: String,
    pub cause: String,
    /// pip finds a wheel, so a mirror does not apply to it.
    pub is_wheel: bool,
}

impl fmt::Display for Unreached {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.place, self.cause)
    }
}

impl Error {
    pub(crate) fn unreachable(place: String, cause: impl Into<String>) -> Self {
        Self::Unreachable(vec![Unreached {
            place,
            cause: cause.into(),
            is_wheel: false,
        }])
    }

    pub fn wheel_unreachable(place: String, cause: impl Into<String>) -> Self {
        Self::Unreachable(vec![Unreached {
            place,
            cause: cause.into(),
            is_wheel: true,
        }])
    }

    /// For a server whose temporary failures outlasted the retry policy.
    pub fn gave_up(place: String, cause: repack_http::GaveUp) -> Self {
        if cause.is_busy() {
            Self::Busy { place, cause }
        } else {
            Self::unreachable(place, cause.to_string())
        }
    }

    pub(crate) fn program(action: String, ran: &Captured) -> Self {
        let output = format!("{}{}", ran.stdout, ran.stderr);
        Self::Program {
            action,
            output: repack_http::redact(output.trim_end()),
        }
    }
}

impl Hint for Error {
    fn hint(&self) -> Option<String> {
        let hint = match self {
            Self::Mismatch { .. } => {
                "nothing was unpacked; if the vendor replaced the file, check it and update the recipe"
            }
            Self::Unverified(_) => {
                "add its `sha256` (does a selector drop that line?), or pass --allow-unverified"
            }
            Self::Busy { .. } => {
                "try again later, name a mirror, or choose another alternative with --variant"
            }
            Self::Patch { .. } => "refresh it against these sources",
            Self::Io(error) => return error.hint(),
            Self::Unreachable(_) | Self::Archive { .. } | Self::Program { .. } => return None,
        };
        Some(hint.into())
    }
}
