//! Serves channels over HTTP: downloads, uploads and yanks, and the tokens that allow them.

mod access;
mod access_log;
mod batch;
mod channel_name;
mod download;
mod error;
mod hosted;
mod index_cache;
mod json;
mod metrics;
mod options;
mod pages;
mod proxy;
mod publisher;
mod range;
mod refusal;
mod request_body;
mod route;
mod router;
mod server;
mod tls;
mod tokens;
mod upload;
mod visit;

pub use access::Readers;
pub use access_log::{Log, LogFormat};
pub use channel_name::ChannelName;
pub use error::Error;
pub use hosted::{Channels, Source};
pub use options::ServerOptions;
pub use proxy::ProxyOptions;
pub use server::Server;
pub use tls::TlsFiles;
pub use tokens::{Grant, Scope, Token, Tokens};
