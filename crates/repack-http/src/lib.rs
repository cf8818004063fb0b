//! The HTTP client that every part of repack shares, and the removal of credentials from text.

mod client;
mod redact;
mod secrets;

pub use client::{CONNECT_TIMEOUT, Error, client, describe, upload_client};
pub use redact::{public_url, redact, without_passwords};
pub use secrets::{MIN_DISTINCT_BYTES, Secrets};
