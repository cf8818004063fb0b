//! PUT of a package: streamed to disk, checked in full, and only then listed.

use std::io::Write;
use std::path::Path;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use headers::{ContentLength, HeaderMapExt};
use http::{Request, StatusCode};
use hyper::body::Incoming;
use repack_channel::names::{file_name, is_package_key};
use repack_channel::{Error, Outcome, Package};
use tokio::task::block_in_place;
use tokio::time::timeout;

use crate::hosted::Hosted;
use crate::options::IDLE_TIMEOUT;
use crate::publisher::{Publisher, Upload};
use crate::refusal::Refusal;

#[derive(Default)]
struct Query {
    force: bool,
    sha256: Option<String>,
    /// The package's size, in a request that has no body and asks whether to send one.
    check: Option<String>,
}

impl Query {
    fn parse(text: &str) -> Self {
        let mut query = Self::default();
        for (name, value) in url::form_urlencoded::parse(text.as_bytes()) {
            match &*name {
                "force" => query.force = value == "true",
                "sha256" => query.sha256 = Some(value.into_owned()),
                "check" => query.check = Some(value.into_owned()),
                _ => {}
            }
        }
        query
    }
}

pub(crate) async fn receive(
    hosted: &Hosted,
    limit: u64,
    key: &str,
    request: Request<Incoming>,
) -> Result<Response, Refusal> {
    let Hosted {
        channel, publisher, ..
    } = hosted;
    if !is_package_key(key) {
        return Err(Refusal::new(
            StatusCode::NOT_FOUND,
            "upload to /SUBDIR/NAME-VERSION-BUILD.conda",
        ));
    }
    let query = Query::parse(request.uri().query().unwrap_or_default());
    if let Some(size) = &query.check {
        let size = size.parse().map_err(|_| {
            let cause = "`check` must be the package's size";
            Refusal::new(StatusCode::BAD_REQUEST, cause)
        })?;
        check_size(size, limit)?;
        return answer_check(publisher, key, &query).await;
    }
    if let Some(ContentLength(size)) = request.headers().typed_get() {
        check_size(size, limit)?;
    }
    let mut received = block_in_place(|| channel.incoming_file(file_name(key)))?;
    save_body(request.into_body(), limit, &mut received).await?;
    let upload = Upload {
        package: block_in_place(|| checked_package(key, received.path(), &query))?,
        _file: received,
        force: query.force,
    };
    Ok(match publisher.uploads.ask(upload).await? {
        Outcome::Added => (StatusCode::CREATED, "added").into_response(),
        Outcome::Unchanged => "unchanged".into_response(),
        Outcome::Replaced => "replaced".into_response(),
    })
}

fn check_size(size: u64, limit: u64) -> Result<(), Refusal> {
    if size > limit {
        return Err(Refusal::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("the package is over this server's limit of {limit} bytes"),
        ));
    }
    Ok(())
}

async fn answer_check(
    publisher: &Publisher,
    key: &str,
    query: &Query,
) -> Result<Response, Refusal> {
    match publisher.look_ups.ask(key.to_owned()).await? {
        Some(listed) if query.sha256.as_ref() == Some(&listed) => Ok("unchanged".into_response()),
        Some(_) if !query.force => Err(Error::Taken(key.to_owned()).into()),
        _ => Ok("wanted".into_response()),
    }
}

/// Counts the bytes too, since a chunked body declares no length.
async fn save_body(body: Incoming, limit: u64, file: &mut impl Write) -> Result<(), Refusal> {
    let mut chunks = Body::new(body).into_data_stream();
    let mut size = 0;
    loop {
        let chunk = match timeout(IDLE_TIMEOUT, chunks.next()).await {
            Ok(Some(Ok(chunk))) => chunk,
            Ok(None) => return Ok(()),
            Ok(Some(Err(_))) | Err(_) => {
                let cause = "the upload stopped before its end";
                return Err(Refusal::new(StatusCode::BAD_REQUEST, cause));
            }
        };
        size += chunk.len() as u64;
        check_size(size, limit)?;
        block_in_place(|| file.write_all(&chunk)).map_err(Error::from)?;
    }
}

fn checked_package(key: &str, path: &Path, query: &Query) -> Result<Package, Error> {
    let file = file_name(key);
    let bad_package = |cause: String| Error::BadPackage {
        file: file.to_owned(),
        cause,
    };
    let package = Package::received(path, file)?;
    if package.key != key {
        let cause = format!("its metadata says that it is {}", package.key);
        return Err(bad_package(cause));
    }
    if let Some(sent) = &query.sha256
        && sent != package.sha256()
    {
        let cause = "it arrived with another sha256 than it was sent with";
        return Err(bad_package(cause.into()));
    }
    Ok(package)
}
