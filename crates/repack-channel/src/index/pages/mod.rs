//! The pages for people.

mod build;
mod facts;
mod graph;
mod newest;
mod offers;
mod overview;
mod solve;
mod stack;
mod templates;

use crate::error::Result;
use crate::names::{FRONT_PAGE, PAGES};
use crate::store::Store;
pub(super) use graph::Graph;
pub(super) use overview::{Overview, front};
pub(super) use stack::lock_file_key;
pub(super) use templates::DESIGN;
pub use templates::STYLE;

const GENERATOR: &str = r#"name="generator" content="repack""#;
/// conda-index does not name itself, so its front page is known by its heading.
const CONDA_INDEX_HEADING: &str = r#"<h3><a href="rss.xml">RSS Feed</a>&nbsp;&nbsp;&nbsp;<a href="channeldata.json">channeldata.json</a></h3>"#;

pub(super) fn is_ours(page: &[u8]) -> bool {
    String::from_utf8_lossy(page).contains(GENERATOR)
}

/// Whether repack or conda-index wrote the page.
pub(super) fn is_generated(page: &[u8]) -> bool {
    is_ours(page) || String::from_utf8_lossy(page).contains(CONDA_INDEX_HEADING)
}

/// Whether another release wrote the pages. The front page is written last, but may be the user's own.
pub(crate) fn are_outdated(store: &dyn Store) -> Result<bool> {
    let ours = |key: &str| -> Result<Option<String>> {
        let page = String::from_utf8(store.read(key)?.unwrap_or_default());
        Ok(page.ok().filter(|page| page.contains(GENERATOR)))
    };
    let mut page = ours(FRONT_PAGE)?;
    if page.is_none()
        && let Some(name) = store
            .list(PAGES)?
            .files
            .keys()
            .rfind(|name| name.ends_with(".html"))
    {
        page = ours(&format!("{PAGES}/{name}"))?;
    }
    Ok(page.is_some_and(|page| !page.contains(DESIGN.as_str())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_that_only_links_to_the_channels_files_is_the_users_own() {
        let link = r#"<a href="channeldata.json">channeldata.json</a>"#;
        let feed = r#"<a href="rss.xml">RSS Feed</a>"#;
        for (page, expected) in [
            (include_str!("base.html").to_owned(), true),
            (
                format!("<h2>c</h2>\n  <h3>{feed}&nbsp;&nbsp;&nbsp;{link}</h3>"),
                true,
            ),
            (
                format!("<h1>Our packages</h1><p>See {link} or the {feed}."),
                false,
            ),
            (
                "<script>fetch('channeldata.json')</script>".to_owned(),
                false,
            ),
        ] {
            assert_eq!(is_generated(page.as_bytes()), expected, "{page}");
        }
    }
}
