//! GET and HEAD, with validators and ranges as RFC 9110 has them.

use std::io;
use std::ops::Range;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, TryStreamExt, stream};
use headers::{ContentLength, ContentRange, ETag, HeaderMap, HeaderMapExt, IfNoneMatch, IfRange};
use http::{HeaderValue, Method, Request, StatusCode, header};
use repack_channel::names::{self, Labels, SHARD_INDEX};
use repack_channel::{Channel, StoredFile};

use crate::file_cache::FileCache;
use crate::policy::{Filter, Origin};
use crate::proxy::Proxy;
use crate::range::Selection;
use crate::refusal::Refusal;
use crate::request_body::RequestBody;

const MAX_ATTEMPTS: usize = 8;

pub(crate) async fn send(
    channel: &Channel,
    cache: &FileCache,
    key: &str,
    request: &Request<RequestBody>,
) -> Result<Response, Refusal> {
    if let Some(file) = cache.unchanged(channel, key) {
        return reply(file, labels(key, request)?, request).await;
    }
    // In a bucket, a file can be replaced between the look at it and its first byte.
    for _ in 1..MAX_ATTEMPTS {
        match Box::pin(attempt(channel, cache, key, request)).await {
            Err(refusal) if refusal.status == StatusCode::BAD_GATEWAY => {}
            outcome => return outcome,
        }
    }
    Box::pin(attempt(channel, cache, key, request)).await
}

async fn attempt(
    channel: &Channel,
    cache: &FileCache,
    key: &str,
    request: &Request<RequestBody>,
) -> Result<Response, Refusal> {
    let labels = labels(key, request)?;
    let file = channel
        .open_file(key)
        .await?
        .ok_or_else(Refusal::not_found)?;
    let file = cache.through(key, file).await.map_err(unreadable)?;
    reply(file, labels, request).await
}

pub(crate) async fn send_proxied(
    proxy: &Proxy,
    key: &str,
    request: &Request<RequestBody>,
) -> Result<Response, Refusal> {
    let labels = labels(key, request)?;
    reply(Box::pin(proxy.open(key)).await?, labels, request).await
}

pub(crate) async fn send_filtered(
    filter: &Filter,
    origin: Origin<'_>,
    key: &str,
    request: &Request<RequestBody>,
) -> Result<Response, Refusal> {
    let labels = labels(key, request)?;
    let file = Box::pin(filter.open(origin, key)).await?;
    let mut response = reply(file, labels, request).await?;
    response
        .headers_mut()
        .insert(repack_channel::FILTERED_HEADER, 1.into());
    Ok(response)
}

/// Refuses what is no public file of a channel.
fn labels(key: &str, request: &Request<RequestBody>) -> Result<Labels, Refusal> {
    // mamba 2.9 keeps a shard index for a day whatever the headers say, but revalidates repodata.
    if key.ends_with(SHARD_INDEX) && is_mamba(request.headers()) {
        return Err(Refusal::not_found());
    }
    names::labels(key).ok_or_else(Refusal::not_found)
}

async fn reply(
    file: StoredFile,
    labels: Labels,
    request: &Request<RequestBody>,
) -> Result<Response, Refusal> {
    let etag = etag(&file)?;
    let mut headers = file_headers(labels, etag.clone());
    if client_has(request.headers(), &etag) {
        return Ok((StatusCode::NOT_MODIFIED, headers).into_response());
    }
    let (status, range) = match selection(request.headers(), &etag, file.size) {
        Selection::Whole => (StatusCode::OK, 0..file.size),
        Selection::Part(range) => {
            if let Ok(served) = ContentRange::bytes(range.clone(), file.size) {
                headers.typed_insert(served);
            }
            (StatusCode::PARTIAL_CONTENT, range)
        }
        Selection::Unsatisfiable => {
            let size = [(header::CONTENT_RANGE, format!("bytes */{}", file.size))];
            return Ok((StatusCode::RANGE_NOT_SATISFIABLE, size).into_response());
        }
    };
    headers.typed_insert(ContentLength(range.end - range.start));
    if request.method() == Method::HEAD {
        return Ok((status, headers).into_response());
    }
    let body = start_reading(file, range).await.map_err(unreadable)?;
    Ok(respond(status, headers, body))
}

/// A tuple's `into_response` would copy the headers into a second map.
fn respond(status: StatusCode, headers: HeaderMap, body: Body) -> Response {
    let mut response = Response::new(body);
    (*response.status_mut(), *response.headers_mut()) = (status, headers);
    response
}

fn unreadable(error: io::Error) -> Refusal {
    Refusal::new(StatusCode::BAD_GATEWAY, repack_http::describe(&error))
}

pub(crate) fn is_mamba(request: &HeaderMap) -> bool {
    let agent = request.get(header::USER_AGENT);
    agent.is_some_and(|agent| agent.as_bytes().starts_with(b"mamba/"))
}

fn etag(file: &StoredFile) -> Result<ETag, Refusal> {
    format!("\"{}\"", file.stamp)
        .parse()
        .map_err(|_| Refusal::new(StatusCode::BAD_GATEWAY, "the store gave an invalid ETag"))
}

fn file_headers(labels: Labels, etag: ETag) -> HeaderMap {
    // Room for those that are added later.
    let mut headers = HeaderMap::with_capacity(12);
    for (name, value) in [
        (header::CONTENT_TYPE, labels.content_type),
        (header::CACHE_CONTROL, labels.cache_control),
        (header::ACCEPT_RANGES, "bytes"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ] {
        headers.insert(name, HeaderValue::from_static(value));
    }
    headers.typed_insert(etag);
    headers
}

fn client_has(request: &HeaderMap, etag: &ETag) -> bool {
    let cached = request.typed_get::<IfNoneMatch>();
    cached.is_some_and(|cached| !cached.precondition_passes(etag))
}

/// A client that resumes the download of an older version gets the whole of the new one.
fn selection(request: &HeaderMap, etag: &ETag, size: u64) -> Selection {
    let resumed = request.typed_get::<IfRange>();
    if resumed.is_some_and(|resumed| resumed.is_modified(Some(etag), None)) {
        return Selection::Whole;
    }
    match request.get(header::RANGE).map(HeaderValue::to_str) {
        Some(Ok(range)) => Selection::parse(range, size),
        _ => Selection::Whole,
    }
}

/// Reads the first chunk now, while a failure can still change the reply's status.
async fn start_reading(file: StoredFile, range: Range<u64>) -> io::Result<Body> {
    let length = range.end - range.start;
    let mut chunks = (file.read)(range);
    let first = chunks.try_next().await?;
    if let Some(whole) = first.as_ref().filter(|first| first.len() as u64 == length) {
        return Ok(whole.clone().into());
    }
    Ok(Body::from_stream(stream::iter(first.map(Ok)).chain(chunks)))
}
