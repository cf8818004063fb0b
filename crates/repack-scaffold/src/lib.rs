//! Writes recipes from vendors' manifests and archives, and moves them to newer releases. Uses no network.

mod archive;
mod draft;
mod layout;
mod manifest;
mod redist;
mod update;

pub use archive::{Archive, Identity};
pub use draft::Draft;
pub use manifest::Manifest;
pub use update::{LookUp, Release, Updated, update};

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
    fn input(cause: impl ToString, remedy: impl ToString) -> Self {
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
