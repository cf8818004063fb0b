//! The answer to a request that cannot be met.

use axum::response::{IntoResponse, Response};
use http::{StatusCode, header};
use repack_error::{Hint, with_hint};
use repack_policy::{Denial, Rule};
use repack_remote::RULE_HEADER;

/// Why a request gets no more than a status and a line of text.
#[derive(Debug, Clone)]
pub(crate) struct Refusal {
    pub status: StatusCode,
    pub cause: String,
    /// Set if a policy is the cause.
    rule: Option<Rule>,
}

impl Refusal {
    pub fn new(status: StatusCode, cause: impl Into<String>) -> Self {
        Self {
            status,
            cause: cause.into(),
            rule: None,
        }
    }

    pub fn denied(key: &str, denial: &Denial) -> Self {
        Self {
            rule: Some(denial.rule),
            ..Self::new(
                StatusCode::FORBIDDEN,
                format!("the channel's policy denies {key} by {denial}"),
            )
        }
    }

    /// Never 403: clients fall back to another form of the index only after a 404.
    pub fn not_found() -> Self {
        Self::new(StatusCode::NOT_FOUND, "not found")
    }

    pub fn no_such_channel() -> Self {
        Self::new(
            StatusCode::NOT_FOUND,
            "there is no such channel, or the token is not for it",
        )
    }
}

impl From<repack_channel::Error> for Refusal {
    fn from(error: repack_channel::Error) -> Self {
        use repack_channel::Error;
        let status = match error {
            Error::BadPackage { .. } => StatusCode::UNPROCESSABLE_ENTITY,
            Error::Taken(_) => StatusCode::CONFLICT,
            Error::Absent(_) | Error::NotInTrash(_) => StatusCode::NOT_FOUND,
            Error::Stale => StatusCode::PRECONDITION_FAILED,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self::new(status, with_hint(&error, error.hint()))
    }
}

impl From<std::io::Error> for Refusal {
    fn from(error: std::io::Error) -> Self {
        repack_channel::Error::from(error).into()
    }
}

impl From<crate::error::Error> for Refusal {
    fn from(error: crate::error::Error) -> Self {
        let cause = with_hint(&error, error.hint());
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, cause)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        if self.status.is_server_error() {
            // The cause may name the server's folders or bucket.
            return (self.status, "the server failed; its log has the cause\n").into_response();
        }
        let text = self.cause + "\n";
        if self.status == StatusCode::UNAUTHORIZED {
            let challenge = [(header::WWW_AUTHENTICATE, "Basic realm=\"repack\"")];
            return (self.status, challenge, text).into_response();
        }
        (
            self.status,
            self.rule.map(|rule| [(RULE_HEADER, rule.key())]),
            text,
        )
            .into_response()
    }
}
