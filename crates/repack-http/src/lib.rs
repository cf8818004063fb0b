//! The HTTP client that every part of repack shares, and the removal of credentials from text.

mod cleartext;
mod client;
mod error;
mod file_body;
mod index_access;
mod redact;
mod request_log;
mod retry;
mod secrets;

pub use cleartext::{Cleartext, CleartextGuard};
pub use client::{
    CONNECT_TIMEOUT, client, index_client, proxy_client, store_client, upload_client,
};
pub use error::{Error, describe};
pub use file_body::FileBody;
pub use index_access::IndexAccess;
pub use redact::{is_signing_parameter, is_token_path, public_url, redact, without_passwords};
pub use retry::{Backoff, GaveUp, MAX_DROPS, announce_retry, is_temporary, status_after};
pub use secrets::{MIN_DISTINCT_BYTES, Secrets, looks_random};
