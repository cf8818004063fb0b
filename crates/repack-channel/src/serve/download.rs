//! GET and HEAD, with validators and ranges as RFC 9110 has them.

use std::ops::Range;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, TryStreamExt};
use headers::{ContentLength, ETag, HeaderMap, HeaderMapExt, IfNoneMatch, IfRange};
use http::{HeaderValue, Method, Request, StatusCode, header};
use hyper::body::Incoming;

use super::Site;
use super::routes::Refusal;
use crate::names::{SHARD_INDEX, labels};

const MAX_OPENINGS: usize = 8;

pub(super) async fn send(
    site: &Site,
    key: &str,
    request: &Request<Incoming>,
) -> Result<Response, Refusal> {
    let (headers, is_head) = (request.headers(), request.method() == Method::HEAD);
    // In a bucket, a file can be replaced between the look at it and its first byte.
    for _ in 1..MAX_OPENINGS {
        match attempt(site, key, headers, is_head).await {
            Err(Refusal(StatusCode::BAD_GATEWAY, _)) => {}
            outcome => return outcome,
        }
    }
    attempt(site, key, headers, is_head).await
}

async fn attempt(
    site: &Site,
    key: &str,
    request: &HeaderMap,
    is_head: bool,
) -> Result<Response, Refusal> {
    // Never 403: clients fall back to another form of the index only after a 404.
    let absent = || Refusal::new(StatusCode::NOT_FOUND, "not found");
    // mamba 2.9 keeps a shard index for a day whatever the headers say, but revalidates repodata.
    let is_mamba = request
        .get(header::USER_AGENT)
        .is_some_and(|agent| agent.as_bytes().starts_with(b"mamba/"));
    let labels = labels(key)
        .filter(|_| !(is_mamba && key.ends_with(SHARD_INDEX)))
        .ok_or_else(absent)?;
    let file = site.channel.store.open(key).await?.ok_or_else(absent)?;
    let etag: ETag = format!("\"{}\"", file.stamp)
        .parse()
        .map_err(|_| Refusal::new(StatusCode::BAD_GATEWAY, "the store gave an invalid ETag"))?;
    let fixed = [
        (header::CONTENT_TYPE, labels.content_type),
        (header::CACHE_CONTROL, labels.cache_control),
        (header::ACCEPT_RANGES, "bytes"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    let mut headers =
        HeaderMap::from_iter(fixed.map(|(name, value)| (name, HeaderValue::from_static(value))));
    headers.typed_insert(etag.clone());
    if request
        .typed_get::<IfNoneMatch>()
        .is_some_and(|held| !held.precondition_passes(&etag))
    {
        return Ok((StatusCode::NOT_MODIFIED, headers).into_response());
    }
    let is_current = request
        .typed_get::<IfRange>()
        .is_none_or(|held| !held.is_modified(Some(&etag), None));
    let asked = request
        .get(header::RANGE)
        .filter(|_| is_current)
        .and_then(|range| single_range(range.to_str().ok()?, file.size));
    let (status, range) = match asked {
        None => (StatusCode::OK, 0..file.size),
        Some(range) if range.is_empty() => {
            return Ok((
                StatusCode::RANGE_NOT_SATISFIABLE,
                [(header::CONTENT_RANGE, format!("bytes */{}", file.size))],
            )
                .into_response());
        }
        Some(range) => {
            headers::ContentRange::bytes(range.clone(), file.size)
                .into_iter()
                .for_each(|served| headers.typed_insert(served));
            (StatusCode::PARTIAL_CONTENT, range)
        }
    };
    headers.typed_insert(ContentLength(range.end - range.start));
    if is_head {
        return Ok((status, headers).into_response());
    }
    let unreadable = |error| Refusal(StatusCode::BAD_GATEWAY, repack_http::describe(&error));
    let mut chunks = (site.held.through(key, file).await.map_err(unreadable)?.read)(range);
    let first = chunks.try_next().await.map_err(unreadable)?;
    Ok((
        status,
        headers,
        Body::from_stream(futures::stream::iter(first.map(Ok)).chain(chunks)),
    )
        .into_response())
}

/// Empty if it cannot be satisfied. `None` for a header that a server may ignore, several ranges included.
fn single_range(header: &str, size: u64) -> Option<Range<u64>> {
    let (first, last) = header.strip_prefix("bytes=")?.trim().split_once('-')?;
    match (first, last) {
        ("", length) => Some(size.saturating_sub(length.parse().ok()?)..size),
        (first, "") => Some(first.parse().ok()?..size),
        (first, last) => {
            let (first, last): (u64, u64) = (first.parse().ok()?, last.parse().ok()?);
            (first <= last).then(|| first..last.saturating_add(1).min(size))
        }
    }
}
