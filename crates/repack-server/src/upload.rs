//! Uploads of a package: streamed to disk, checked in full, and only then listed.

use std::io::Write;
use std::os::unix::fs::FileExt;

use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures::{Stream, StreamExt};
use headers::{ContentLength, HeaderMapExt};
use http::{Request, StatusCode, header};
use multer::{Field, Multipart};
use repack_channel::names::{file_name, is_package, is_package_key};
use repack_channel::{Error, Outcome, Package};
use repack_policy::Candidate;
use repack_signing::{Attestations, MAX_SIDECAR_BYTES};
use tempfile::NamedTempFile;
use tokio::task::block_in_place;
use tokio::time::timeout;

use crate::hosted::Hosted;
use crate::options::IDLE_TIMEOUT;
use crate::publisher::Upload;
use crate::refusal::Refusal;
use crate::request_body::{RequestBody, parameter};

/// What a form may have beside the package, such as an attestation.
const MAX_FORM_BYTES: u64 = 16 << 20;

struct Query {
    force: bool,
    sha256: Option<String>,
    /// The package's size, in a request that has no body and asks whether to send one.
    check: Option<String>,
    /// How many bytes at the body's end are the package's sidecar.
    attestations: Option<String>,
}

impl Query {
    fn of(request: &Request<RequestBody>) -> Self {
        Self {
            force: parameter(request, "force").is_some_and(|value| value == "true"),
            sha256: parameter(request, "sha256"),
            check: parameter(request, "check"),
            attestations: parameter(request, "attestations"),
        }
    }
}

/// What the client says of a package.
struct Announced<'a> {
    file: &'a str,
    /// `None` if the protocol leaves the subdir to the package.
    key: Option<&'a str>,
    query: Query,
}

pub(crate) struct Receiver<'a> {
    pub hosted: &'a Hosted,
    /// The token's name.
    pub who: &'a str,
    pub max_bytes: u64,
}

impl Receiver<'_> {
    pub async fn put(&self, key: &str, request: Request<RequestBody>) -> Result<Response, Refusal> {
        if !is_package_key(key) {
            return Err(Refusal::new(
                StatusCode::NOT_FOUND,
                "upload to /SUBDIR/NAME-VERSION-BUILD.conda",
            ));
        }
        let query = Query::of(&request);
        if query.check.is_some() {
            return self.answer_check(key, &query).await;
        }
        let announced = Announced {
            file: file_name(key),
            key: Some(key),
            query,
        };
        self.receive_whole_body(announced, request).await
    }

    pub async fn quetz(
        &self,
        file: &str,
        request: Request<RequestBody>,
    ) -> Result<Response, Refusal> {
        let query = Query::of(&request);
        self.receive_whole_body(
            Announced {
                file,
                key: None,
                query,
            },
            request,
        )
        .await
    }

    /// A form whose part `file` is the package, with any `attestation` before or after it.
    pub async fn prefix(&self, request: Request<RequestBody>) -> Result<Response, Refusal> {
        let mut query = Query::of(&request);
        let content_type = request
            .headers()
            .get(header::CONTENT_TYPE)
            .and_then(|value| value.to_str().ok());
        let boundary = multer::parse_boundary(content_type.unwrap_or_default())
            .map_err(|error| bad_form(&error))?;
        let limit = multer::SizeLimit::new()
            .whole_stream(self.max_bytes.saturating_add(MAX_FORM_BYTES))
            .for_field("attestation", MAX_SIDECAR_BYTES as u64);
        let constraints = multer::Constraints::new().size_limit(limit);
        let mut form = Multipart::with_constraints(request.into_body(), boundary, constraints);
        let mut attestations = Vec::new();
        let part = next_file(&mut form, &mut attestations).await?;
        let part = part.ok_or_else(|| bad_form(&"it has no part called `file`"))?;
        let text_of = |name: &str| Some(part.headers().get(name)?.to_str().ok()?.to_owned());
        query.sha256 = text_of("x-file-sha256");
        let file = text_of("x-file-name")
            .or(part.file_name().map(str::to_owned))
            .unwrap_or_default();
        let announced = Announced {
            file: &file,
            key: None,
            query,
        };
        let received = self.receive(&announced, part).await?;
        if next_file(&mut form, &mut attestations).await?.is_some() {
            return Err(bad_form(&"it has two parts called `file`"));
        }
        self.publish(&announced, received, attestations).await
    }

    async fn receive_whole_body(
        &self,
        announced: Announced<'_>,
        request: Request<RequestBody>,
    ) -> Result<Response, Refusal> {
        if let Some(ContentLength(size)) = request.headers().typed_get() {
            self.check_size(size)?;
        }
        let received = self.receive(&announced, request.into_body()).await?;
        let attestations = match announced.query.attestations.as_deref() {
            None | Some("0") => Vec::new(),
            Some(size) => vec![block_in_place(|| cut_off_sidecar(&received, size))?],
        };
        self.publish(&announced, received, attestations).await
    }

    async fn receive<E>(
        &self,
        announced: &Announced<'_>,
        body: impl Stream<Item = Result<Bytes, E>> + Unpin,
    ) -> Result<NamedTempFile, Refusal> {
        if !is_package(announced.file) {
            let cause = "the file's name must be NAME-VERSION-BUILD.conda or .tar.bz2";
            return Err(Refusal::new(StatusCode::UNPROCESSABLE_ENTITY, cause));
        }
        let mut received =
            block_in_place(|| self.hosted.channel.incoming().create(announced.file))?;
        match self.save(body, &mut received).await {
            Ok(()) => Ok(received),
            Err(refusal) => Err(discard(received, refusal)),
        }
    }

    async fn publish(
        &self,
        announced: &Announced<'_>,
        received: NamedTempFile,
        attestations: Vec<Attestations>,
    ) -> Result<Response, Refusal> {
        let admit = || {
            let package = announced.check(&received, attestations)?;
            if let Some(filter) = &self.hosted.filter {
                filter.admit(&Candidate::of_package(&package)?)?;
            }
            Ok(package)
        };
        let package = match block_in_place(admit) {
            Ok(package) => package,
            Err(refusal) => return Err(discard(received, refusal)),
        };
        let upload = Upload {
            package,
            _file: received,
            force: announced.query.force,
            who: self.who.to_owned(),
        };
        Ok(match self.hosted.publisher.uploads.ask(upload).await? {
            Outcome::Added => (StatusCode::CREATED, "added").into_response(),
            Outcome::Unchanged => "unchanged".into_response(),
            Outcome::Replaced => "replaced".into_response(),
        })
    }

    fn check_size(&self, size: u64) -> Result<(), Refusal> {
        if size > self.max_bytes {
            let cause = format!(
                "the package is over this server's limit of {} bytes",
                self.max_bytes
            );
            return Err(Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, cause));
        }
        Ok(())
    }

    async fn answer_check(&self, key: &str, query: &Query) -> Result<Response, Refusal> {
        let Some(size) = query.check.as_ref().and_then(|size| size.parse().ok()) else {
            return Err(Refusal::new(
                StatusCode::BAD_REQUEST,
                "`check` must be the package's size",
            ));
        };
        self.check_size(size)?;
        match self.hosted.publisher.look_ups.ask(key.to_owned()).await? {
            Some(listed) if query.sha256.as_ref() == Some(&listed) => {
                Ok("unchanged".into_response())
            }
            Some(_) if !query.force => Err(Error::Taken(key.to_owned()).into()),
            _ => Ok("wanted".into_response()),
        }
    }

    /// Counts the bytes too, since a chunked body declares no length.
    async fn save<E>(
        &self,
        mut chunks: impl Stream<Item = Result<Bytes, E>> + Unpin,
        file: &mut impl Write,
    ) -> Result<(), Refusal> {
        let mut size = 0;
        loop {
            let chunk = match timeout(IDLE_TIMEOUT, chunks.next()).await {
                Ok(Some(Ok(chunk))) => chunk,
                Ok(None) => return Ok(()),
                Ok(Some(Err(_))) | Err(_) => return Err(cut_short()),
            };
            size += chunk.len() as u64;
            self.check_size(size)?;
            block_in_place(|| file.write_all(&chunk))?;
        }
    }
}

/// Deleting gigabytes takes a while too.
fn discard(received: NamedTempFile, refusal: Refusal) -> Refusal {
    block_in_place(|| drop(received));
    refusal
}

fn bad_form(cause: &dyn std::fmt::Display) -> Refusal {
    Refusal::new(
        StatusCode::BAD_REQUEST,
        format!("the form is unusable: {cause}"),
    )
}

fn bad_attestation(cause: impl std::fmt::Display) -> Refusal {
    Refusal::new(
        StatusCode::UNPROCESSABLE_ENTITY,
        format!("the attestation is unusable: {cause}"),
    )
}

/// Collects the `attestations` on the way to it.
async fn next_file(
    form: &mut Multipart<'static>,
    attestations: &mut Vec<Attestations>,
) -> Result<Option<Field<'static>>, Refusal> {
    loop {
        let next = timeout(IDLE_TIMEOUT, form.next_field())
            .await
            .map_err(|_| cut_short())?;
        match next.map_err(|error| bad_form(&error))? {
            Some(part) if part.name() == Some("attestation") => {
                let bytes = timeout(IDLE_TIMEOUT, part.bytes())
                    .await
                    .map_err(|_| cut_short())?;
                let bytes = bytes.map_err(|error| bad_form(&error))?;
                attestations
                    .push(Attestations::parse_one_or_many(&bytes).map_err(bad_attestation)?);
            }
            Some(part) if part.name() != Some("file") => {}
            file => return Ok(file),
        }
    }
}

fn cut_off_sidecar(body: &NamedTempFile, size: &str) -> Result<Attestations, Refusal> {
    let file = body.as_file();
    let size = size.parse().ok().filter(|size| *size <= MAX_SIDECAR_BYTES);
    let end = file.metadata()?.len();
    let Some((size, start)) = size.and_then(|size| Some((size, end.checked_sub(size as u64)?)))
    else {
        return Err(bad_attestation("`attestations` must be its size"));
    };
    let mut bytes = vec![0; size];
    file.read_exact_at(&mut bytes, start)?;
    file.set_len(start)?;
    Attestations::parse(&bytes).map_err(bad_attestation)
}

fn cut_short() -> Refusal {
    Refusal::new(StatusCode::BAD_REQUEST, "the upload stopped before its end")
}

impl Announced<'_> {
    fn check(
        &self,
        received: &NamedTempFile,
        attestations: Vec<Attestations>,
    ) -> Result<Package, Error> {
        let bad_package = |cause: String| Error::BadPackage {
            file: self.file.to_owned(),
            cause,
        };
        let mut package = Package::received(received.path(), self.file)?;
        if self.key.is_some_and(|key| key != package.key) {
            return Err(bad_package(format!(
                "its metadata says that it is {}",
                package.key
            )));
        }
        if self
            .query
            .sha256
            .as_ref()
            .is_some_and(|sent| sent != package.sha256())
        {
            return Err(bad_package(
                "it arrived with another sha256 than it was sent with".into(),
            ));
        }
        attestations
            .into_iter()
            .try_for_each(|attestations| package.attach(attestations))?;
        Ok(package)
    }
}
