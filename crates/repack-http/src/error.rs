use std::path::PathBuf;

use crate::redact::redact;

/// The client could not be set up.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The system's certificates or proxy settings are unusable.
    #[error("cannot set up HTTP; check SSL_CERT_FILE and the proxy variables")]
    Client(#[from] reqwest::Error),
    #[error("cannot use {}, which pip's settings name as a PEM file: {cause}", .path.display())]
    Pem { path: PathBuf, cause: String },
    /// The stored credentials are unusable.
    #[error("cannot read the stored credentials; check RATTLER_AUTH_FILE and ~/.netrc")]
    Credentials(#[from] rattler_networking::authentication_storage::AuthenticationStorageError),
}

/// An error and its causes on one line, without credentials.
pub fn describe(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for cause in
        std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string)
    {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    redact(&text)
}
