//! `repack token`.

use std::path::PathBuf;

use anyhow::Result;
use jiff::{SpanRelativeTo, Timestamp};
use repack_channel::{Scope, Token, Tokens};

use crate::{output, settings};

#[derive(clap::Args)]
pub struct TokenFile {
    /// The token file [default: ~/.config/repack/tokens.json]
    #[arg(long, global = true, env = "REPACK_TOKENS_FILE", value_name = "FILE")]
    tokens: Option<PathBuf>,
}

impl TokenFile {
    pub fn open(&self) -> Result<Tokens> {
        Ok(Tokens(self.tokens.clone().map_or_else(
            || settings::folder().map(|folder| folder.join("tokens.json")),
            Ok,
        )?))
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
    Add {
        /// Who or what it is for
        name: String,
        /// `write` also allows uploading and yanking
        #[arg(long, default_value = "read", value_parser = ["read", "write"])]
        scope: String,
        /// When it stops working: after a time such as 90d or 12h, or on a date such as 2030-01-31
        #[arg(long, value_name = "WHEN", value_parser = expiry)]
        expires: Option<Timestamp>,
    },
    /// Show the tokens, without their secrets
    List,
    /// Stop a token from working, also on running servers
    Revoke {
        /// Its name
        name: String,
    },
}

fn expiry(text: &str) -> Result<Timestamp, &'static str> {
    let now = Timestamp::now();
    let after = || {
        now.checked_add(
            text.parse::<jiff::Span>()?
                .to_duration(SpanRelativeTo::days_are_24_hours())?,
        )
    };
    let on = text
        .parse::<Timestamp>()
        .or_else(|_| format!("{text}T00:00Z").parse());
    on.or_else(|_| after())
        .ok()
        .filter(|time| *time > now)
        .ok_or("expected a time such as 90d or 12h, or a future date such as 2030-01-31")
}

pub fn run(args: Args) -> Result<()> {
    let (tokens, now) = (args.file.open()?, Timestamp::now());
    match args.action {
        Action::Add {
            name,
            scope,
            expires,
        } => {
            output::data(tokens.add(
                &name,
                if scope == "write" {
                    Scope::Write
                } else {
                    Scope::Read
                },
                now,
                expires,
            )?)?;
            output::message(format!(
                "Keep it now: {} holds only its hash. Servers that use that file need a token for every request.",
                tokens.0.display()
            ));
        }
        Action::Revoke { name } => {
            tokens.revoke(&name)?;
            output::message(format!("revoked {name}"));
        }
        Action::List => {
            let row = |token: &Token| {
                let state = if token.revoked {
                    "revoked"
                } else if token.is_live(now) {
                    "active"
                } else {
                    "expired"
                };
                let expires = token
                    .expires
                    .map_or("never".into(), |time| format!("{time:.0}"));
                format!(
                    "{}\t{}\t{:.0}\t{expires}\t{state}",
                    token.name,
                    format!("{:?}", token.scope).to_lowercase(),
                    token.created
                )
            };
            output::table(
                ["NAME\tSCOPE\tCREATED\tEXPIRES\tSTATE".to_owned()]
                    .into_iter()
                    .chain(tokens.list()?.iter().map(row)),
            )?;
        }
    }
    Ok(())
}
