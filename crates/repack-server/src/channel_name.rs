//! The name of one of a server's channels.

use std::fmt;
use std::str::FromStr;

use repack_channel::names::is_subdir;
use serde::{Deserialize, Serialize};

/// The server's own paths.
const RESERVED: [&str; 4] = ["api", "health", "metrics", "t"];

/// The first part of the paths of one of several channels. It needs no escaping in a URL or a page.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct ChannelName(String);

impl FromStr for ChannelName {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let is_allowed =
            |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "._-".contains(c);
        if !name.starts_with(|c: char| c.is_ascii_alphanumeric()) || !name.chars().all(is_allowed) {
            Err(format!(
                "`{name}` cannot name a channel; use lower-case letters and digits, and after the first also `.`, `_` and `-`"
            ))
        } else if RESERVED.contains(&name) || is_subdir(name) {
            Err(format!(
                "`{name}` has another meaning in a channel's address; choose another name"
            ))
        } else {
            Ok(Self(name.to_owned()))
        }
    }
}

impl TryFrom<String> for ChannelName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        name.parse()
    }
}

impl std::borrow::Borrow<str> for ChannelName {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for ChannelName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
