//! `repack token`.

use std::path::PathBuf;

use anyhow::Result;
use jiff::{Span, SpanRelativeTo, Timestamp};
use repack_server::{ChannelName, Grant, Scope, Token, Tokens};

use crate::{output, settings};

#[derive(clap::Args)]
pub struct TokenFile {
    /// The token file [default: ~/.config/repack/tokens.json]
    #[arg(long, global = true, env = "REPACK_TOKENS_FILE", value_name = "FILE")]
    tokens: Option<PathBuf>,
}

impl TokenFile {
    pub fn open(&self) -> Result<Tokens> {
        let path = match &self.tokens {
            Some(path) => path.clone(),
            None => settings::folder()?.join("tokens.json"),
        };
        Ok(Tokens {
            path,
            is_named: self.tokens.is_some(),
        })
    }
}

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    file: TokenFile,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Make a token and print it, once
    #[command(
        after_help = "Examples:\n  repack token add team --expires 90d\n  repack token add ci --scope write --channel dev"
    )]
    Add {
        /// Who or what it is for
        name: String,
        /// `write` also allows uploading and yanking
        #[arg(long, default_value = "read", value_parser = ["read", "write"])]
        scope: String,
        /// Limit it to these of a server's named channels [default: all]
        #[arg(long = "channel", value_name = "NAME", num_args = 1.., value_delimiter = ',')]
        channels: Vec<ChannelName>,
        /// When it stops working: after a time such as 90d or 12h, or on a date such as 2030-01-31
        #[arg(long, value_name = "WHEN", value_parser = expiry)]
        expires: Option<Timestamp>,
    },
    /// Show the tokens, without their secrets
    #[command(after_help = "Example:\n  repack token list")]
    List,
    /// Stop a token from working, also on running servers
    #[command(after_help = "Example:\n  repack token revoke ci")]
    Revoke {
        /// Its name
        name: String,
    },
}

fn expiry(text: &str) -> Result<Timestamp, &'static str> {
    future_time(text, Timestamp::now())
        .ok_or("expected a time such as 90d or 12h, or a future date such as 2030-01-31")
}

/// Reads an instant, a date as its midnight in UTC, or a span that starts `now`.
fn future_time(text: &str, now: Timestamp) -> Option<Timestamp> {
    let time = if let Ok(instant) = text.parse() {
        instant
    } else if let Ok(midnight) = format!("{text}T00:00Z").parse() {
        midnight
    } else {
        let span: Span = text.parse().ok()?;
        let duration = span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
        now.checked_add(duration).ok()?
    };
    (time > now).then_some(time)
}

fn row(token: &Token, now: Timestamp) -> String {
    let state = if token.revoked {
        "revoked"
    } else if token.is_live(now) {
        "active"
    } else {
        "expired"
    };
    let expires = match token.expires {
        Some(time) => format!("{time:.0}"),
        None => "never".into(),
    };
    let channels = match &token.channels[..] {
        [] => "*".into(),
        names => output::joined(names, ","),
    };
    format!(
        "{}\t{}\t{:.0}\t{expires}\t{state}\t{channels}",
        token.name, token.scope, token.created
    )
}

pub fn run(args: Args) -> Result<()> {
    let tokens = args.file.open()?;
    let now = Timestamp::now();
    match args.action {
        Action::Add {
            name,
            scope,
            channels,
            expires,
        } => {
            let scope = match scope.as_str() {
                "write" => Scope::Write,
                _ => Scope::Read,
            };
            output::data(tokens.add(
                &name,
                Grant {
                    scope,
                    channels,
                    expires,
                },
                now,
            )?)?;
            output::message(format!(
                "Keep it now: {} holds only its hash. Servers that use that file need a token for every request.",
                tokens.path.display()
            ));
        }
        Action::Revoke { name } => {
            tokens.revoke(&name)?;
            output::message(format!("revoked {name}"));
        }
        Action::List => {
            let mut rows = vec!["NAME\tSCOPE\tCREATED\tEXPIRES\tSTATE\tCHANNELS".to_owned()];
            for token in tokens.list()? {
                rows.push(row(&token, now));
            }
            output::table(rows)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_expiry_is_a_span_a_date_or_an_instant_in_the_future() {
        let now = "2030-01-01T06:00:00Z".parse().unwrap();
        let cases = [
            ("12h", Some("2030-01-01T18:00:00Z")),
            ("90d", Some("2030-04-01T06:00:00Z")),
            ("2030-01-31", Some("2030-01-31T00:00:00Z")),
            ("2030-01-31T12:00+02:00", Some("2030-01-31T10:00:00Z")),
            ("2030-01-01", None),
            ("0s", None),
            ("-1h", None),
            ("soon", None),
        ];
        for (text, expected) in cases {
            let time = future_time(text, now).map(|time| time.to_string());
            assert_eq!(time.as_deref(), expected, "{text}");
        }
    }
}
