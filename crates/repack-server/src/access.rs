//! Who may do what.

use std::sync::atomic::{AtomicBool, Ordering};

use headers::authorization::{Basic, Bearer};
use headers::{Authorization, HeaderMap, HeaderMapExt};
use http::StatusCode;
use jiff::Timestamp;

use crate::error::Error;
use crate::options::ServerOptions;
use crate::refusal::Refusal;
use crate::tokens::{Scope, Token, Tokens};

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
        })
    }

    pub fn readers(&self) -> Result<Readers, Error> {
        Ok(self.readers_with(&self.tokens.list()?))
    }

    fn readers_with(&self, tokens: &[Token]) -> Readers {
        if !tokens.is_empty() {
            self.needs_token.store(true, Ordering::SeqCst);
            Readers::TokenHolders
        } else if self.needs_token.load(Ordering::SeqCst) {
            Readers::Nobody
        } else if self.tokens.are_expected() && !self.allow_anonymous {
            self.needs_token.store(true, Ordering::SeqCst);
            Readers::Nobody
        } else {
            Readers::Anyone
        }
    }

    /// The name of the token that admits the request, or `None` if it needs none.
    pub fn admit(
        &self,
        headers: &HeaderMap,
        path_token: Option<&str>,
        needed: Scope,
    ) -> Result<Option<String>, Refusal> {
        let tokens = self.tokens.list()?;
        match self.readers_with(&tokens) {
            Readers::Anyone if needed == Scope::Read => return Ok(None),
            Readers::Nobody => {
                let cause = "this needs a token, and the server's token file is missing or empty";
                return Err(Refusal::new(StatusCode::UNAUTHORIZED, cause));
            }
            _ => {}
        }
        let secrets = offered_secrets(headers, path_token);
        let token = authorize(&tokens, &secrets, needed, Timestamp::now())?;
        Ok(Some(token.name.clone()))
    }
}

/// Clients differ in where they put a token, and some use the user name.
fn offered_secrets(headers: &HeaderMap, path_token: Option<&str>) -> Vec<String> {
    let mut secrets = Vec::new();
    if let Some(token) = path_token {
        secrets.push(token.to_owned());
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

/// The strongest live token among `secrets`, if it allows what is `needed`.
fn authorize<'a>(
    tokens: &'a [Token],
    secrets: &[String],
    needed: Scope,
    now: Timestamp,
) -> Result<&'a Token, Refusal> {
    if secrets.is_empty() {
        return Err(Refusal::new(StatusCode::UNAUTHORIZED, "this needs a token"));
    }
    let strongest = tokens
        .iter()
        .filter(|token| token.is_live(now) && secrets.iter().any(|secret| token.matches(secret)))
        .max_by_key(|token| token.scope);
    match strongest {
        Some(token) if token.scope >= needed => Ok(token),
        Some(_) => Err(Refusal::new(
            StatusCode::FORBIDDEN,
            "this token can only read",
        )),
        None => Err(Refusal::new(
            StatusCode::UNAUTHORIZED,
            "the token is unknown, expired or revoked",
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_strongest_live_token_decides() {
        let now = Timestamp::UNIX_EPOCH;
        // Each has its name as its secret.
        let token = |name, scope, expires| Token::new(name, name, scope, now, expires);
        let mut revoked = token("revoked", Scope::Write, None);
        revoked.revoked = true;
        let tokens = [
            token("writer", Scope::Write, None),
            token("reader", Scope::Read, Some(Timestamp::MAX)),
            token("expired", Scope::Write, Some(now)),
            revoked,
        ];
        let cases = [
            ("reader", Scope::Read, Ok("reader")),
            ("writer", Scope::Read, Ok("writer")),
            ("reader writer", Scope::Write, Ok("writer")),
            ("unknown reader", Scope::Read, Ok("reader")),
            ("reader", Scope::Write, Err(403)),
            ("reader revoked", Scope::Write, Err(403)),
            ("", Scope::Read, Err(401)),
            ("unknown", Scope::Read, Err(401)),
            ("expired", Scope::Read, Err(401)),
            ("revoked", Scope::Read, Err(401)),
        ];
        for (offered, needed, expected) in cases {
            let secrets: Vec<_> = offered.split_whitespace().map(str::to_owned).collect();
            let outcome = authorize(&tokens, &secrets, needed, now)
                .map(|token| token.name.as_str())
                .map_err(|refusal| refusal.status.as_u16());
            assert_eq!(outcome, expected, "{offered} for {needed}");
        }
    }
}
