//! Who may do what.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Instant;

use headers::authorization::{Basic, Bearer};
use headers::{Authorization, HeaderMap, HeaderMapExt};
use http::StatusCode;
use jiff::Timestamp;

use crate::channel_name::ChannelName;
use crate::error::Error;
use crate::options::ServerOptions;
use crate::refusal::Refusal;
use crate::tokens::{READING_LASTS, Scope, Token, Tokens, hash};

/// Who may read a server's channel.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Readers {
    Anyone,
    TokenHolders,
    /// The server needs a token, and has none yet.
    Nobody,
}

pub(crate) struct Access {
    tokens: Tokens,
    /// Never unset, so that losing the token file cannot open the channel.
    needs_token: AtomicBool,
    allow_anonymous: bool,
    last_reading: RwLock<Option<Arc<TokenFileState>>>,
}

/// Of the token file.
struct TokenFileState {
    began: Instant,
    tokens: Vec<Token>,
    readers: Readers,
}

impl Access {
    pub fn new(options: &ServerOptions) -> Result<Self, Error> {
        let has_tokens = !options.tokens.list()?.is_empty();
        if !has_tokens && !options.allow_anonymous && !options.listen.ip().is_loopback() {
            return Err(Error::Unprotected(options.listen));
        }
        Ok(Self {
            tokens: options.tokens.clone(),
            needs_token: AtomicBool::new(has_tokens),
            allow_anonymous: options.allow_anonymous,
            last_reading: RwLock::default(),
        })
    }

    pub async fn readers(&self) -> Result<Readers, Error> {
        Ok(self.reading().await?.readers)
    }

    async fn reading(&self) -> Result<Arc<TokenFileState>, Error> {
        let began = Instant::now();
        let last = self
            .last_reading
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .clone();
        if let Some(last) = last.filter(|last| began < last.began + READING_LASTS) {
            return Ok(last);
        }
        let tokens = self.tokens.read().await?;
        let readers = self.readers_with(&tokens).await;
        let reading = Arc::new(TokenFileState {
            began,
            tokens,
            readers,
        });
        *self
            .last_reading
            .write()
            .unwrap_or_else(PoisonError::into_inner) = Some(reading.clone());
        Ok(reading)
    }

    async fn readers_with(&self, tokens: &[Token]) -> Readers {
        if !tokens.is_empty() {
            self.needs_token.store(true, Ordering::SeqCst);
            Readers::TokenHolders
        } else if self.needs_token.load(Ordering::SeqCst) {
            Readers::Nobody
        } else if !self.allow_anonymous && self.tokens.are_expected().await {
            self.needs_token.store(true, Ordering::SeqCst);
            Readers::Nobody
        } else {
            Readers::Anyone
        }
    }

    /// Fails unless the request has a live token, or needs none.
    pub async fn identify(
        &self,
        headers: &HeaderMap,
        path_token: Option<&str>,
        needed: Scope,
    ) -> Result<Caller, Refusal> {
        let reading = self.reading().await?;
        match reading.readers {
            Readers::Anyone if needed == Scope::Read => Ok(Caller::Anyone),
            Readers::Nobody => {
                let cause = "this needs a token, and the server's token file is missing or empty";
                Err(Refusal::new(StatusCode::UNAUTHORIZED, cause))
            }
            _ => holder_of(
                &reading.tokens,
                &offered_secrets(headers, path_token),
                Timestamp::now(),
            ),
        }
    }
}

pub(crate) enum Caller {
    /// A reader of a server that has no tokens.
    Anyone,
    /// The live tokens that the request has. There is at least one.
    Holder(Vec<Token>),
}

impl Caller {
    pub fn sees(&self, channel: Option<&ChannelName>) -> bool {
        match self {
            Self::Anyone => true,
            Self::Holder(tokens) => tokens.iter().any(|token| token.is_for(channel)),
        }
    }

    /// The name of its strongest token for `channel`, or else of any.
    pub fn name(&self, channel: Option<&ChannelName>) -> Option<&str> {
        let Self::Holder(tokens) = self else {
            return None;
        };
        let strongest = tokens
            .iter()
            .max_by_key(|token| (token.is_for(channel), token.scope));
        strongest.map(|token| token.name.as_str())
    }

    pub fn require_write(&self, channel: Option<&ChannelName>) -> Result<(), Refusal> {
        let may_write = |token: &Token| token.is_for(channel) && token.scope == Scope::Write;
        match self {
            Self::Holder(tokens) if tokens.iter().any(may_write) => Ok(()),
            _ => Err(Refusal::new(
                StatusCode::FORBIDDEN,
                "this token can only read",
            )),
        }
    }
}

/// Clients differ in where they put a token, and some use the user name.
fn offered_secrets(headers: &HeaderMap, path_token: Option<&str>) -> Vec<String> {
    let mut secrets = Vec::new();
    if let Some(token) = path_token {
        secrets.push(token.to_owned());
    }
    // Quetz's clients.
    if let Some(Ok(key)) = headers.get("x-api-key").map(|key| key.to_str()) {
        secrets.push(key.to_owned());
    }
    if let Some(bearer) = headers.typed_get::<Authorization<Bearer>>() {
        secrets.push(bearer.token().to_owned());
    }
    if let Some(basic) = headers.typed_get::<Authorization<Basic>>() {
        secrets.push(basic.password().to_owned());
        secrets.push(basic.username().to_owned());
    }
    secrets
}

fn holder_of(tokens: &[Token], secrets: &[String], now: Timestamp) -> Result<Caller, Refusal> {
    if secrets.is_empty() {
        return Err(Refusal::new(StatusCode::UNAUTHORIZED, "this needs a token"));
    }
    let hashes = Vec::from_iter(secrets.iter().map(|secret| hash(secret)));
    let is_held =
        |token: &&Token| token.is_live(now) && hashes.iter().any(|hash| token.has_hash(hash));
    let tokens = Vec::from_iter(tokens.iter().filter(is_held).cloned());
    if tokens.is_empty() {
        return Err(Refusal::new(
            StatusCode::UNAUTHORIZED,
            "the token is unknown, expired or revoked",
        ));
    }
    Ok(Caller::Holder(tokens))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tokens::Grant;

    #[test]
    fn the_strongest_live_token_decides() {
        let now = Timestamp::UNIX_EPOCH;
        // Each has its name as its secret.
        let token = |name, scope, expires| {
            let channels = Vec::from_iter(
                str::strip_suffix(name, "-only").map(|channel| channel.parse().unwrap()),
            );
            Token::new(
                name,
                name,
                Grant {
                    scope,
                    channels,
                    expires,
                },
                now,
            )
        };
        let mut revoked = token("revoked", Scope::Write, None);
        revoked.revoked = true;
        let tokens = [
            token("writer", Scope::Write, None),
            token("reader", Scope::Read, Some(Timestamp::MAX)),
            token("expired", Scope::Write, Some(now)),
            token("dev-only", Scope::Write, None),
            token("prod-only", Scope::Write, None),
            revoked,
        ];
        let prod = "prod".parse().ok();
        let cases = [
            ("reader", Scope::Read, Ok("reader")),
            ("writer", Scope::Read, Ok("writer")),
            ("reader writer", Scope::Write, Ok("writer")),
            ("unknown reader", Scope::Read, Ok("reader")),
            ("reader", Scope::Write, Err(403)),
            ("reader revoked", Scope::Write, Err(403)),
            ("prod-only", Scope::Write, Ok("prod-only")),
            ("dev-only reader", Scope::Read, Ok("reader")),
            ("dev-only reader", Scope::Write, Err(403)),
            ("", Scope::Read, Err(401)),
            ("unknown", Scope::Read, Err(401)),
            ("expired", Scope::Read, Err(401)),
            ("revoked", Scope::Read, Err(401)),
        ];
        for (offered, needed, expected) in cases {
            let secrets: Vec<_> = offered.split_whitespace().map(str::to_owned).collect();
            let admit = || {
                let caller = holder_of(&tokens, &secrets, now)?;
                if needed == Scope::Write {
                    caller.require_write(prod.as_ref())?;
                }
                Ok(caller.name(prod.as_ref()).unwrap().to_owned())
            };
            let outcome = admit().map_err(|refusal: Refusal| refusal.status.as_u16());
            assert_eq!(
                outcome,
                expected.map(str::to_owned),
                "{offered} for {needed}"
            );
        }
    }
}
