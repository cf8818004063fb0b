/// Why a package could not be written or read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The file is not a whole, consistent package.
    #[error("{0}")]
    Invalid(String),
    /// Installing it could touch files outside the prefix.
    #[error("{0}")]
    Unsafe(String),
    /// The disk failed.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl From<zip::result::ZipError> for Error {
    fn from(error: zip::result::ZipError) -> Self {
        match error {
            zip::result::ZipError::Io(error) => Self::Io(error),
            other => Self::Invalid(format!("it is truncated or not a .conda file ({other})")),
        }
    }
}

impl repack_error::Hint for Error {
    fn hint(&self) -> Option<String> {
        match self {
            Self::Invalid(_) => None,
            Self::Unsafe(_) => Some("do not install it, and tell whoever made it".into()),
            Self::Io(error) => error.hint(),
        }
    }
}
