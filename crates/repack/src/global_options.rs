//! The options of every command.

use std::path::PathBuf;

#[derive(clap::Args)]
pub struct GlobalOptions {
    /// Log requests, retries, solves, cache hits and the time of each phase
    #[arg(short, long, global = true)]
    pub verbose: bool,
    /// The config file [default: ~/.config/repack/config.yaml]
    #[arg(long, global = true, env = "REPACK_CONFIG", value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Send tokens and passwords to this HOST or HOST:PORT over plain http, where others can read them; repeatable
    #[arg(
        long,
        global = true,
        env = "REPACK_INSECURE_HOSTS",
        value_name = "HOST",
        value_delimiter = ','
    )]
    pub allow_insecure_host: Vec<String>,
}
