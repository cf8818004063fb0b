//! Who may do what.

use headers::authorization::{Basic, Bearer};
use headers::{Authorization, HeaderMap, HeaderMapExt};
use http::StatusCode;

use super::ServerOptions;
use super::routes::Refusal;
use crate::tokens::Scope;

/// The name of the token that admits the request, or `None` if it needs none.
pub(super) fn admit(
    options: &ServerOptions,
    headers: &HeaderMap,
    path_token: Option<&str>,
    needed: Scope,
) -> Result<Option<String>, Refusal> {
    let tokens = options.tokens.list()?;
    if tokens.is_empty() && needed == Scope::Read && options.may_be_open() {
        return Ok(None);
    }
    let (bearer, basic) = (
        headers.typed_get::<Authorization<Bearer>>(),
        headers.typed_get::<Authorization<Basic>>(),
    );
    let in_basic = basic
        .iter()
        .flat_map(|basic| [basic.password(), basic.username()]);
    let offered: Vec<_> = path_token
        .into_iter()
        .chain(bearer.as_ref().map(|bearer| bearer.token()))
        .chain(in_basic)
        .collect();
    let now = jiff::Timestamp::now();
    let accepted = tokens
        .into_iter()
        .filter(|token| token.is_live(now) && offered.iter().any(|secret| token.matches(secret)));
    match accepted.max_by_key(|token| token.scope) {
        Some(token) if token.scope >= needed => Ok(Some(token.name)),
        Some(_) => Err(Refusal::new(
            StatusCode::FORBIDDEN,
            "this token can only read",
        )),
        None if offered.is_empty() => {
            Err(Refusal::new(StatusCode::UNAUTHORIZED, "this needs a token"))
        }
        None => Err(Refusal::new(
            StatusCode::UNAUTHORIZED,
            "the token is unknown, expired or revoked",
        )),
    }
}
