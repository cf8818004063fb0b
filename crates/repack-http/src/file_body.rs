//! Uploads that can be repeated.

use std::io::Cursor;
use std::path::PathBuf;

use reqwest::{Body, Request, Response, header};
use reqwest_middleware::{Error, Middleware, Next};
use tokio::io::AsyncReadExt;
use tokio_util::io::ReaderStream;

/// As a request's extension, the file to send. A stream as the body could be sent only once.
#[derive(Debug, Clone)]
pub struct FileBody {
    pub path: PathBuf,
    /// Sent after the file.
    pub trailer: Vec<u8>,
}

/// Opens the [`FileBody`] anew for each attempt.
pub(crate) struct FileBodyMiddleware;

#[async_trait::async_trait]
impl Middleware for FileBodyMiddleware {
    async fn handle(
        &self,
        mut request: Request,
        extensions: &mut http::Extensions,
        next: Next<'_>,
    ) -> Result<Response, Error> {
        if let Some(FileBody { path, trailer }) = extensions.get() {
            let file = tokio::fs::File::open(path).await;
            let file = file.map_err(Error::middleware)?;
            let size = file.metadata().await.map_err(Error::middleware)?.len();
            let headers = request.headers_mut();
            headers.insert(header::CONTENT_LENGTH, (size + trailer.len() as u64).into());
            let bytes = ReaderStream::new(file.chain(Cursor::new(trailer.clone())));
            *request.body_mut() = Some(Body::wrap_stream(bytes));
        }
        next.run(request, extensions).await
    }
}
