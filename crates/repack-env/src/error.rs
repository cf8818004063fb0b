use rattler_conda_types::Subdir;

/// Why an environment could not be made.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// No set of packages meets the specs.
    #[error("cannot solve for {platform}: {explanation}")]
    Unsolvable {
        /// The platform solved for.
        platform: Subdir,
        /// The solver's words.
        explanation: String,
    },
    /// A channel, a package or the machine failed.
    #[error("{action}: {cause}")]
    Failed {
        /// What could not be done.
        action: String,
        /// Why, without credentials.
        cause: String,
    },
    /// The disk failed.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

pub(crate) fn failed<E: std::error::Error>(action: &str) -> impl FnOnce(E) -> Error {
    move |error| Error::Failed {
        action: repack_http::redact(action),
        cause: repack_http::describe(&error),
    }
}

impl repack_error::Hint for Error {
    fn hint(&self) -> Option<String> {
        match self {
            Self::Unsolvable { .. } => Some(
                "check the names and versions, or add the channel that has them with -c".into(),
            ),
            Self::Failed { .. } => None,
            Self::Io(error) => error.hint(),
        }
    }
}
