//! The pages for people. The templates escape everything that comes from a package.

use std::io;
use std::sync::LazyLock;

use minijinja::Environment;
use minijinja::value::Serde;
use serde_json::{Value, json};

use crate::index::{Listed, Summary, object};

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

fn render(name: &str, context: Value) -> io::Result<Vec<u8>> {
    TEMPLATES
        .get_template(name)
        .and_then(|template| template.render(Serde(context)))
        .map(String::into_bytes)
        .map_err(io::Error::other)
}

/// Whether repack or conda-index wrote the page.
pub(crate) fn is_generated(page: &[u8]) -> bool {
    let page = String::from_utf8_lossy(page);
    page.contains(r#"name="generator" content="repack""#) || page.contains("channeldata.json")
}

pub(crate) fn front(summaries: &[Summary]) -> io::Result<Vec<u8>> {
    let row = |entry: &Summary| json!({ "name": entry.name, "version": entry.version, "subdirs": entry.subdirs, "summary": entry.about.get("summary"), "license": entry.about.get("license") });
    render(
        "front.html",
        json!({ "root": "./", "packages": summaries.iter().map(row).collect::<Value>() }),
    )
}

pub(crate) fn package(name: &str, packages: &[&Listed]) -> io::Result<Vec<u8>> {
    let mut packages = packages.to_vec();
    packages
        .sort_by_cached_key(|package| (package.is_removed, std::cmp::Reverse(package.recency())));
    let about = packages
        .first()
        .map(|newest| object(&newest.record.about))
        .unwrap_or_default();
    let home = about
        .get("home")
        .and_then(Value::as_str)
        .filter(|url| url.starts_with("https://") || url.starts_with("http://"));
    let row = |package: &&Listed| {
        let fields = object(&package.fields);
        let size = bytesize::ByteSize(fields.get("size").and_then(Value::as_u64).unwrap_or(0))
            .display()
            .si()
            .to_string();
        json!({ "subdir": package.subdir, "file": package.file, "yanked": package.is_removed, "size": size, "gpus": package.record.gpu_targets, "record": fields })
    };
    render(
        "package.html",
        json!({ "root": "../", "name": name, "about": about, "home": home, "builds": packages.iter().map(row).collect::<Value>() }),
    )
}
