//! The one way in which reading a binary's tables fails.

/// What is wrong with the file.
pub(super) struct Damaged(pub String);

impl From<object::read::Error> for Damaged {
    fn from(error: object::read::Error) -> Self {
        Self(error.to_string())
    }
}
