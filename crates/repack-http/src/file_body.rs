//! Uploads that can be repeated.

use std::path::PathBuf;

use reqwest::{Request, Response, header};
use reqwest_middleware::{Error, Middleware, Next};

/// As a request's extension, the file to send. A stream as the body could be sent only once.
#[derive(Debug, Clone)]
pub struct FileBody(pub PathBuf);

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
        if let Some(FileBody(path)) = extensions.get() {
            let file = tokio::fs::File::open(path).await;
            let file = file.map_err(Error::middleware)?;
            let size = file.metadata().await.map_err(Error::middleware)?.len();
            let headers = request.headers_mut();
            headers.insert(header::CONTENT_LENGTH, size.into());
            *request.body_mut() = Some(file.into());
        }
        next.run(request, extensions).await
    }
}
