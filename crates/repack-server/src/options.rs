//! A server's settings.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use ipnet::IpNet;
use repack_policy::Policy;

use crate::access_log::Log;
use crate::channel_name::ChannelName;
use crate::proxy::ProxyOptions;
use crate::tls::TlsFiles;
use crate::tokens::Tokens;

/// Only silence ends a transfer: a slow client may take as long as it needs.
pub(crate) const IDLE_TIMEOUT: Duration = Duration::from_secs(120);

/// How to serve.
pub struct ServerOptions {
    /// Port 0 picks a free one.
    pub listen: SocketAddr,
    /// Read again as requests come.
    pub tokens: Tokens,
    /// Whether anyone may read until the server sees a token, even from beyond loopback or where tokens are expected.
    pub allow_anonymous: bool,
    /// `None` serves plain HTTP.
    pub tls: Option<TlsFiles>,
    /// Larger packages are refused.
    pub max_upload_bytes: u64,
    /// Whether requests are logged although the server did not fail.
    pub log_requests: bool,
    pub log: Log,
    /// The peers whose `X-Forwarded-For` is believed.
    pub trusted_proxies: Vec<IpNet>,
    pub proxies: ProxyOptions,
    /// By channel. An only one has no name.
    pub policies: BTreeMap<Option<ChannelName>, Arc<Policy>>,
}
