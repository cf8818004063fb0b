pub const TAKEN_HINT: &str =
    "raise the build number; --force replaces it, and breaks lock files that name it";

/// Why a channel could not be read or changed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file is not a whole package, or not the one that its name promises.
    #[error("{file}: {cause}")]
    BadPackage { file: String, cause: String },
    /// The channel has other bytes under that name.
    #[error("{0} is already in the channel with other contents")]
    Taken(String),
    /// The channel has no such package.
    #[error("{0} is not in the channel")]
    Absent(String),
    /// The trash has no such package.
    #[error("{0} is not in the trash")]
    NotInTrash(String),
    /// The channel is no longer the one that a plan was made for.
    #[error("the channel has changed since the packages were chosen")]
    Stale,
    /// A setting, a file or a store is unusable.
    #[error("{cause}")]
    Unusable { cause: String, remedy: &'static str },
    /// Another writer changed an object after we had looked at it.
    #[error("other writers keep changing {0}")]
    Raced(String),
    /// The disk failed.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl Error {
    pub fn unusable(cause: impl ToString, remedy: &'static str) -> Self {
        Self::Unusable {
            cause: repack_http::redact(&cause.to_string()),
            remedy,
        }
    }

    /// A request to a channel's server failed, or its reply broke off.
    pub fn no_reply(error: impl std::error::Error) -> Self {
        let cause = repack_http::describe(&error);
        let remedy = match cause.contains("certificate") {
            true => {
                "if a private authority signed the server's certificate, give its root in SSL_CERT_FILE"
            }
            false => "check the URL, and that the server is running",
        };
        Self::unusable(cause, remedy)
    }

    pub(crate) fn ambiguous(package: &str, keys: &[String]) -> Self {
        Self::unusable(
            format!("{package} could be {}", keys.join(" or ")),
            "name it with its subdir",
        )
    }

    pub(crate) fn bad_package(file: &str, cause: impl ToString) -> Self {
        Self::BadPackage {
            file: file.to_owned(),
            cause: cause.to_string(),
        }
    }

    /// Tells a fault of the package `file` from one of the disk.
    pub(crate) fn of_package(file: &str, error: repack_package::Error) -> Self {
        match error {
            repack_package::Error::Io(error) => Self::Io(error),
            other => Self::bad_package(file, other),
        }
    }
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl repack_error::Hint for Error {
    fn hint(&self) -> Option<String> {
        match self {
            Self::Taken(_) => Some(TAKEN_HINT.into()),
            Self::Absent(_) => {
                Some("give the file's name, as in linux-64/NAME-VERSION-BUILD.conda".into())
            }
            Self::NotInTrash(_) => Some("`repack trash CHANNEL` shows what it holds".into()),
            Self::Raced(_) | Self::Stale => Some("run the command again".into()),
            Self::Unusable { remedy, .. } => Some(remedy.to_string()),
            Self::BadPackage { .. } => None,
            Self::Io(error) => error.hint(),
        }
    }
}
