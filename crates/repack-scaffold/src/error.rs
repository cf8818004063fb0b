//! What can go wrong.

/// Why a recipe could not be written or updated.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The input is not what it should be.
    #[error("{cause}")]
    Input {
        /// What is wrong, and where.
        cause: String,
        /// What to do.
        remedy: String,
    },
    /// The recipe cannot be read.
    #[error(transparent)]
    Recipe(#[from] repack_recipe::Problem),
    /// The disk failed.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl Error {
    pub(crate) fn input(cause: impl ToString, remedy: impl ToString) -> Self {
        Self::Input {
            cause: cause.to_string(),
            remedy: remedy.to_string(),
        }
    }
}

impl repack_error::Hint for Error {
    fn hint(&self) -> Option<String> {
        match self {
            Self::Input { remedy, .. } => Some(remedy.clone()),
            Self::Recipe(problem) => problem.hint(),
            Self::Io(error) => error.hint(),
        }
    }
}
