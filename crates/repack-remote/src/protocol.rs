//! What a server and its clients must agree on, beside the names of a channel's files.

use jiff::Timestamp;
use repack_channel::Planned;
use serde::{Deserialize, Serialize};

/// On every reply of `repack serve`, with its version.
pub const SERVER_HEADER: &str = "repack-version";
/// On a refusal by a policy, with its rule.
pub const RULE_HEADER: &str = "repack-policy-rule";
/// Of a request or a reply that lists packages.
pub const MAX_JSON_BYTES: usize = 32 << 20;
/// No channel has this file.
pub(crate) const PROBE_PATH: &str = "noarch/repack-probe";

/// The body of `POST /NAME/promote`.
#[derive(Serialize, Deserialize)]
pub struct PromoteRequest {
    /// The name of another of the server's channels.
    pub from: String,
    pub packages: Vec<Planned>,
    #[serde(default)]
    pub force: bool,
}

/// The body of `POST /restore`.
#[derive(Serialize, Deserialize)]
pub struct RestoreRequest {
    pub packages: Vec<String>,
    #[serde(default)]
    pub force: bool,
}

/// The body of `POST /empty-trash`.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EmptyTrashRequest {
    pub before: Option<Timestamp>,
}
