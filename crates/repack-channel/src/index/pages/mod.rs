//! The pages for people. The templates escape everything that comes from a package.

mod facts;
mod graph;

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::io;
use std::sync::LazyLock;

use bytesize::ByteSize;
use minijinja::Environment;
use minijinja::value::Serde;
use serde::{Deserialize, Serialize};

use super::listed::Listed;
use super::record::Record;
use super::summary::Summary;

static TEMPLATES: LazyLock<Environment> = LazyLock::new(|| {
    let mut templates = Environment::new();
    let sources = [
        ("base.html", include_str!("base.html")),
        ("front.html", include_str!("front.html")),
        ("package.html", include_str!("package.html")),
    ];
    for (name, source) in sources {
        templates
            .add_template(name, source)
            .expect("a valid template");
    }
    templates
});

#[derive(Serialize)]
struct FrontPage<'a> {
    /// The way from the page to the channel's root.
    root: &'a str,
    packages: Vec<NameRow<'a>>,
}

#[derive(Serialize)]
struct NameRow<'a> {
    name: &'a str,
    version: &'a str,
    subdirs: &'a BTreeSet<&'a str>,
    about: About,
}

#[derive(Serialize)]
struct PackagePage<'a> {
    root: &'a str,
    name: &'a str,
    about: About,
    builds: Vec<BuildRow<'a>>,
}

#[derive(Serialize)]
struct BuildRow<'a> {
    subdir: &'a str,
    file: &'a str,
    yanked: bool,
    size: String,
    gpus: &'a [String],
    record: RepodataEntry,
}

/// What the pages show of `about.json`.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct About {
    summary: String,
    description: String,
    license: String,
    home: String,
}

impl About {
    fn of(record: &Record) -> Self {
        let mut about: Self = serde_json::from_str(&record.about).unwrap_or_default();
        // Escaping does not disarm a `javascript:` link.
        if !about.home.starts_with("https://") && !about.home.starts_with("http://") {
            about.home.clear();
        }
        about
    }
}

/// What the pages show of a package's entry in repodata.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct RepodataEntry {
    version: String,
    build: String,
    license: Option<String>,
    depends: Vec<String>,
    size: u64,
}

impl<'a> BuildRow<'a> {
    fn of(package: &'a Listed) -> Self {
        // A patch can give a field any type; the package's own fields have been checked.
        let record: RepodataEntry = serde_json::from_str(&package.fields)
            .or_else(|_| serde_json::from_str(&package.record.fields))
            .unwrap_or_default();
        Self {
            subdir: package.subdir,
            file: package.file,
            yanked: package.is_removed,
            size: ByteSize(record.size).display().si().to_string(),
            gpus: &package.record.gpu_targets,
            record,
        }
    }
}

fn render(name: &str, page: impl Serialize) -> io::Result<Vec<u8>> {
    let template = TEMPLATES.get_template(name).map_err(io::Error::other)?;
    let html = template.render(Serde(page)).map_err(io::Error::other)?;
    Ok(html.into_bytes())
}

/// Whether repack or conda-index wrote the page.
pub(super) fn is_generated(page: &[u8]) -> bool {
    let page = String::from_utf8_lossy(page);
    page.contains(r#"name="generator" content="repack""#) || page.contains("channeldata.json")
}

pub(super) fn front(summaries: &[Summary]) -> io::Result<Vec<u8>> {
    let rows = summaries.iter().map(|summary| NameRow {
        name: &summary.newest.name,
        version: &summary.newest.version,
        subdirs: &summary.subdirs,
        about: About::of(summary.newest),
    });
    let page = FrontPage {
        root: "./",
        packages: rows.collect(),
    };
    render("front.html", page)
}

/// Shows the newest build first, and the yanked ones last.
pub(super) fn package(name: &str, packages: &[&Listed]) -> io::Result<Vec<u8>> {
    let mut packages = packages.to_vec();
    packages.sort_by_cached_key(|package| (package.is_removed, Reverse(package.recency())));
    let about = packages.first().map(|newest| About::of(newest.record));
    let page = PackagePage {
        root: "../",
        name,
        about: about.unwrap_or_default(),
        builds: packages.into_iter().map(BuildRow::of).collect(),
    };
    render("package.html", page)
}
