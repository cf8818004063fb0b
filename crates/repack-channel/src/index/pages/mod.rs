//! The pages for people.

mod build;
mod facts;
mod graph;
mod templates;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::hash::{Hash, Hasher};
use std::io;

use repack_gpu::{Gpu, Support};
use serde::Serialize;
use xxhash_rust::xxh3::Xxh3;

use super::listed::Listed;
use crate::entry::name_in;
use crate::error::Result;
use crate::names::{FRONT_PAGE, PAGES};
use crate::store::Store;
use crate::variant::variant_of;
use build::{Architecture, Build, architectures};
use facts::{About, specs_of};
pub(super) use graph::Graph;
use graph::Total;
pub(super) use templates::DESIGN;
pub use templates::STYLE;
use templates::render;

const GENERATOR: &str = r#"name="generator" content="repack""#;
/// conda-index does not name itself, so its front page is known by its heading.
const CONDA_INDEX_HEADING: &str = r#"<h3><a href="rss.xml">RSS Feed</a>&nbsp;&nbsp;&nbsp;<a href="channeldata.json">channeldata.json</a></h3>"#;

/// All the builds of one name.
pub(super) struct Overview<'a> {
    name: &'a str,
    /// The newest first, and the withdrawn ones last. The newest of each platform and variant has a total.
    builds: Vec<(&'a Listed<'a>, Option<Total>)>,
}

/// The newest version of some platforms.
#[derive(Serialize)]
struct Latest<'a> {
    version: &'a str,
    subdirs: BTreeSet<&'a str>,
}

#[derive(Serialize)]
struct PackagePage<'a> {
    /// The way from the page to the channel's root.
    root: &'a str,
    /// The way from there to the channel that supplies the other dependencies, if the index names one.
    base: Option<&'a str>,
    name: &'a str,
    about: About,
    latest: Vec<Latest<'a>>,
    /// Empty unless a build has GPU code.
    architectures: Vec<Architecture>,
    builds: Vec<Build<'a>>,
}

#[derive(Serialize)]
struct FrontPage<'a> {
    root: &'a str,
    base: Option<&'a str>,
    /// By architecture, as JSON.
    products: String,
    packages: Vec<NameRow<'a>>,
}

#[derive(Serialize)]
struct NameRow<'a> {
    name: &'a str,
    about: About,
    latest: Vec<Latest<'a>>,
    gpus: BTreeSet<String>,
}

impl<'a> Overview<'a> {
    pub fn new(name: &'a str, packages: &[&'a Listed<'a>], graph: &Graph) -> Self {
        let mut packages = packages.to_vec();
        packages.sort_by_key(|package| (!package.is_live(), Reverse(package.recency())));
        let mut variants = BTreeSet::new();
        let builds = packages.into_iter().map(|package| {
            let is_newest = variants.insert((
                package.subdir,
                variant_of(package.build(), package.record.build_number),
            ));
            (package, is_newest.then(|| graph.total(package)).flatten())
        });
        Self {
            name,
            builds: builds.collect(),
        }
    }

    /// A hash of all that its page takes from other names. When this stays the same, so does the page.
    pub fn surroundings(&self, graph: &Graph) -> u64 {
        // The builds of one name share most of their specs.
        let specs = HashSet::<_>::from_iter(
            self.builds
                .iter()
                .flat_map(|(package, _)| specs_of(package)),
        );
        let names = specs.iter().map(|spec| name_in(spec));
        let linked = BTreeSet::from_iter(names.filter(|name| graph.has(name)));
        let totals = Vec::from_iter(self.builds.iter().map(|(_, total)| total));
        let mut hasher = Xxh3::new();
        (linked, totals).hash(&mut hasher);
        hasher.finish()
    }

    fn about(&self) -> About {
        let newest = self
            .builds
            .first()
            .map(|(package, _)| About::of(package.record));
        newest.unwrap_or_default()
    }

    /// Empty if every build is withdrawn.
    fn latest(&self) -> Vec<Latest<'a>> {
        let mut latest = Vec::<Latest>::new();
        let mut seen = BTreeSet::new();
        for (package, _) in &self.builds {
            if !package.is_live() || !seen.insert(package.subdir) {
                continue;
            }
            match latest
                .last_mut()
                .filter(|last| last.version == package.record.version)
            {
                Some(same) => same.subdirs.extend([package.subdir]),
                None => latest.push(Latest {
                    version: &package.record.version,
                    subdirs: BTreeSet::from([package.subdir]),
                }),
            }
        }
        latest
    }

    pub fn page(&self, graph: &Graph, base: Option<&str>) -> io::Result<Vec<u8>> {
        let latest = self.latest();
        let mut builds = Vec::new();
        for (package, total) in &self.builds {
            let is_of = |latest: &Latest| {
                latest.version == package.record.version && latest.subdirs.contains(package.subdir)
            };
            let is_open = total.is_some() && latest.iter().any(is_of);
            builds.push(Build::new(package, total.as_ref(), is_open, graph));
        }
        let has_gpu_code = builds.iter().any(|build| build.gpus.is_some());
        let page = PackagePage {
            root: "../",
            base,
            name: self.name,
            about: self.about(),
            latest,
            architectures: architectures(Gpu::known().filter(|_| has_gpu_code)),
            builds,
        };
        render("package.html", page)
    }

    fn row(&self) -> NameRow<'a> {
        let totals = self.builds.iter().filter_map(|(_, total)| total.as_ref());
        let gpus = totals.flat_map(|total| total.needs.gpus_with(Support::has_code));
        NameRow {
            name: self.name,
            about: self.about(),
            latest: self.latest(),
            gpus: gpus.map(Gpu::to_string).collect(),
        }
    }
}

pub(super) fn front<'a>(
    overviews: impl Iterator<Item = &'a Overview<'a>>,
    base: Option<&str>,
) -> io::Result<Vec<u8>> {
    let products = BTreeMap::from_iter(Gpu::known().map(|gpu| (gpu.to_string(), gpu.products())));
    let rows = overviews.map(Overview::row);
    let page = FrontPage {
        root: "./",
        base,
        products: serde_json::to_string(&products)?,
        packages: rows.filter(|row| !row.latest.is_empty()).collect(),
    };
    render("front.html", page)
}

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
        && let Some((name, _)) = store.list(PAGES)?.files.pop_last()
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
