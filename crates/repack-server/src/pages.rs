//! The pages that belong to no one channel. Their links are relative, so that they keep a token or a proxy's prefix.

use axum::response::{Html, IntoResponse, Response};
use http::{HeaderMap, StatusCode, header};
use repack_channel::PAGE_STYLE;

use crate::channel_name::ChannelName;

fn page(title: &str, body: &str) -> Response {
    let html = format!(
        include_str!("page.html"),
        title = title,
        style = PAGE_STYLE,
        body = body
    );
    ([(header::CACHE_CONTROL, "no-store")], Html(html)).into_response()
}

pub(crate) fn list_of_channels<'a>(names: impl Iterator<Item = &'a ChannelName>) -> Response {
    let items: String = names
        .map(|name| format!("<li><a href=\"{name}/\">{name}</a>\n"))
        .collect();
    page(
        "Conda channels",
        &format!("<ul class=\"packages\">\n{items}</ul>"),
    )
}

pub(crate) fn of_proxy() -> Response {
    page(
        "A proxy",
        "<p>This address is a caching proxy of another conda channel. Give it to conda, mamba or pixi in that channel's place.",
    )
}

pub(crate) fn is_for_browser(request: &HeaderMap) -> bool {
    let accepted = request
        .get(header::ACCEPT)
        .and_then(|value| value.to_str().ok());
    accepted.is_some_and(|types| types.contains("text/html"))
}

/// `depth` counts the folders between the address and the front page to link to.
pub(crate) fn not_found(depth: usize) -> Response {
    let front = "../".repeat(depth);
    let body = format!(
        "<p>There is nothing at this address. The package may have been removed, or your token may be for other channels.\n<p><a href=\"./{front}\">See what there is</a>"
    );
    (StatusCode::NOT_FOUND, page("Not found", &body)).into_response()
}
