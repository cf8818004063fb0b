//! PUT of a package: streamed to disk, checked in full, and only then listed.

use std::collections::HashMap;
use std::io::Write;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use headers::{ContentLength, HeaderMapExt};
use http::{Request, StatusCode};
use hyper::body::Incoming;
use tokio::task::block_in_place;

use super::routes::Refusal;
use super::{IDLE, Site};
use crate::channel::{Outcome, Package};
use crate::error::Error;
use crate::names::{is_package, is_subdir};

pub(super) async fn receive(
    site: &Site,
    key: &str,
    request: Request<Incoming>,
) -> Result<Response, Refusal> {
    let named = key
        .split_once('/')
        .filter(|(subdir, file)| is_subdir(subdir) && is_package(file));
    let (_, file) = named.ok_or_else(|| {
        Refusal::new(
            StatusCode::NOT_FOUND,
            "upload to /SUBDIR/NAME-VERSION-BUILD.conda",
        )
    })?;
    let query: HashMap<_, _> =
        url::form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes())
            .into_owned()
            .collect();
    let (force, sha256) = (
        query.get("force").is_some_and(|force| force == "true"),
        query.get("sha256"),
    );
    let limit = site.options.max_upload_bytes;
    let within_limit = |size: u64| {
        (size <= limit).then_some(()).ok_or_else(|| {
            Refusal(
                StatusCode::PAYLOAD_TOO_LARGE,
                format!("the package is over this server's limit of {limit} bytes"),
            )
        })
    };
    if let Some(size) = query.get("check") {
        within_limit(size.parse().map_err(|_| {
            Refusal::new(
                StatusCode::BAD_REQUEST,
                "`check` must be the package's size",
            )
        })?)?;
        return match block_in_place(|| site.channel.listed_sha256(key))? {
            Some(held) if Some(&held) == sha256 => Ok("unchanged".into_response()),
            Some(_) if !force => Err(Error::Taken(key.to_owned()).into()),
            _ => Ok("wanted".into_response()),
        };
    }
    within_limit(
        request
            .headers()
            .typed_get::<ContentLength>()
            .map_or(0, |length| length.0),
    )?;

    let (mut received, mut size) = (site.channel.store.incoming(file)?, 0);
    let mut chunks = Body::new(request.into_body()).into_data_stream();
    let cut = || Refusal::new(StatusCode::BAD_REQUEST, "the upload stopped before its end");
    while let Some(chunk) = tokio::time::timeout(IDLE, chunks.next())
        .await
        .map_err(|_| cut())?
    {
        let chunk = chunk.map_err(|_| cut())?;
        size += chunk.len() as u64;
        within_limit(size)?;
        block_in_place(|| received.write_all(&chunk)).map_err(Error::from)?;
    }
    let outcome = block_in_place(|| {
        let bad = |cause: String| Error::BadPackage {
            file: file.to_owned(),
            cause,
        };
        let package = Package::read(received.path(), file, repack_package::verify, true)?;
        if package.key != key {
            return Err(bad(format!("its metadata says that it is {}", package.key)));
        } else if sha256.is_some_and(|sha256| sha256 != package.sha256()) {
            return Err(bad(
                "it arrived with another sha256 than it was sent with".into()
            ));
        }
        site.channel.publish(&[package], force)?.0.remove(0)
    })?;
    Ok(match outcome {
        Outcome::Added => (StatusCode::CREATED, "added").into_response(),
        Outcome::Unchanged => "unchanged".into_response(),
        Outcome::Replaced => "replaced".into_response(),
    })
}
