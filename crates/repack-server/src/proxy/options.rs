//! What all of a server's proxies share.

use std::path::PathBuf;

use repack_http::CleartextGuard;

pub struct ProxyOptions {
    pub cache: PathBuf,
    /// For the packages and shards together.
    pub max_bytes: u64,
    /// `HOST` or `HOST:PORT`, where an upstream may send the proxy for a file.
    pub allowed_hosts: Vec<String>,
    pub cleartext: CleartextGuard,
}
