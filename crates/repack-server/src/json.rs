//! Requests and replies whose body is JSON.

use axum::body::{Body, to_bytes};
use axum::response::{IntoResponse, Response};
use http::{Request, StatusCode, header};
use repack_remote::MAX_JSON_BYTES;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use crate::options::IDLE_TIMEOUT;
use crate::refusal::Refusal;
use crate::request_body::RequestBody;

pub(crate) async fn read<T: DeserializeOwned>(request: Request<RequestBody>) -> Result<T, Refusal> {
    let unusable = |cause: &dyn std::fmt::Display| {
        Refusal::new(
            StatusCode::BAD_REQUEST,
            format!("the request's JSON is unusable: {cause}"),
        )
    };
    let whole = to_bytes(Body::from_stream(request.into_body()), MAX_JSON_BYTES);
    let bytes = timeout(IDLE_TIMEOUT, whole)
        .await
        .map_err(|error| unusable(&error))?
        .map_err(|error| unusable(&error))?;
    serde_json::from_slice(&bytes).map_err(|error| unusable(&error))
}

pub(crate) fn reply(value: &impl Serialize) -> Response {
    let headers = [
        (header::CONTENT_TYPE, "application/json"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    let text = serde_json::to_string(value).expect("no reply has a field that can fail");
    (headers, text).into_response()
}
