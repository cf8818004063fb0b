//! The options of every command that fetches.

use repack_http::IndexAccess;

#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Network")]
pub struct Network {
    /// Where dependencies come from; repeatable [default: conda-forge]
    #[arg(short = 'c', long = "channel", value_name = "CHANNEL")]
    pub channels: Vec<String>,
    /// Fetch URLs that start with FROM from TO, a URL or a folder; repeatable
    #[arg(long = "mirror", value_name = "FROM=TO", value_parser = mirror)]
    pub mirrors: Vec<(String, String)>,
    /// Use only the cache and local files
    #[arg(long)]
    pub offline: bool,
    /// Accept downloads that have no checksum
    #[arg(long)]
    pub allow_unverified: bool,
    #[arg(skip)]
    pub index_access: IndexAccess,
    /// The URLs of the packages and channels that the command is about.
    #[arg(skip)]
    pub named: Vec<String>,
    /// Ranks above `channels`.
    #[arg(skip)]
    pub first_channel: Option<String>,
}

impl Network {
    /// `REPACK_TOKEN` may be for a server at one of `urls`.
    pub fn naming(&self, urls: impl IntoIterator<Item = String>) -> Self {
        Self {
            named: self.named.iter().cloned().chain(urls).collect(),
            ..self.clone()
        }
    }

    /// Dependencies then come from `channel` first.
    pub fn after(self, channel: String) -> Self {
        Self {
            first_channel: Some(channel),
            ..self
        }
    }
}

fn mirror(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((from, to)) if !from.is_empty() && !to.is_empty() => Ok((from.into(), to.into())),
        _ => Err("expected FROM=TO"),
    }
}
