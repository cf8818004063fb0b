//! Talking to a running `repack serve`.

mod client;
mod protocol;
mod token;

pub use client::Remote;
pub use protocol::{
    EmptyTrashRequest, MAX_JSON_BYTES, PromoteRequest, RULE_HEADER, RestoreRequest, SERVER_HEADER,
};
pub use token::TokenMiddleware;
