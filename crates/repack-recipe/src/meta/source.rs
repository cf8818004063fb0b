//! The `source` section.

use crate::extension::inner_path;
use crate::plan::{Checksum, Origin, Source};
use crate::problem::Result;
use crate::section::Section;
use crate::variant::Variant;

const DIGITS: [(&str, usize); 6] = [
    ("md5", 32),
    ("sha1", 40),
    ("sha224", 56),
    ("sha256", 64),
    ("sha384", 96),
    ("sha512", 128),
];

pub(super) fn read(root: &Section, variant: &Variant) -> Result<Vec<Source>> {
    root.sections("source")?
        .iter()
        .filter_map(|entry| source(entry, variant).transpose())
        .collect()
}

fn source(entry: &Section, variant: &Variant) -> Result<Option<Source>> {
    entry.refuse(&["svn_url", "hg_url"], "use `url`, `git_url` or `path`")?;
    let checksums = checksums(entry)?;
    let patches: Vec<_> = entry
        .texts("patches")?
        .iter()
        .map(|patch| entry.file.folder().join(patch))
        .collect();
    if let Some(missing) = patches.iter().find(|patch| !patch.is_file()) {
        return Err(entry
            .problem(
                "patches",
                format!("names {}, which does not exist", missing.display()),
            )
            .remedy("patches are relative to the recipe's folder"));
    }
    let Some(origin) = origin(entry, variant)? else {
        if checksums.is_empty() && patches.is_empty() {
            entry.warn_unread();
            return Ok(None);
        }
        return Err(entry
            .problem("url", "is missing")
            .remedy("check that its selector holds for this platform and variant"));
    };
    if matches!(origin, Origin::Wheel { .. })
        && !checksums
            .iter()
            .any(|checksum| checksum.algorithm == "sha256")
    {
        return Err(entry
            .problem("sha256", "is missing")
            .remedy("a wheel is named by its project, version and sha256"));
    }
    let optional_path = |key| entry.get(key).map(|_| inner_path(entry, key)).transpose();
    let source = Source {
        origin,
        checksums,
        file_name: optional_path("fn")?,
        unpack: true,
        folder: optional_path("folder")?.unwrap_or_default(),
        hoist: entry.raw("no_hoist").is_none(),
        patches,
        location: format!("{}:{}", entry.file.path.display(), entry.node.line),
    };
    entry.warn_unread();
    Ok(Some(source))
}

fn origin(entry: &Section, variant: &Variant) -> Result<Option<Origin>> {
    let folder = entry.file.folder();
    let urls = entry.texts("url")?;
    Ok(Some(if !urls.is_empty() {
        let absolute = |url: String| {
            if url.contains(':') {
                url
            } else {
                folder.join(url).display().to_string()
            }
        };
        Origin::Urls(urls.into_iter().map(absolute).collect())
    } else if let Some(project) = entry.text("wheel")? {
        let python = entry
            .text("python")?
            .or(variant.get("python").cloned())
            .unwrap_or_default();
        let python = python
            .split(['.', ' '])
            .take(2)
            .collect::<Vec<_>>()
            .join(".");
        Origin::Wheel {
            project,
            version: entry.required("version")?,
            python,
        }
    } else if let Some(url) = entry.text("git_url")? {
        // The whole history is fetched once and cached, so a depth changes nothing.
        entry.raw("git_depth");
        let revision = [
            entry.text("git_rev")?,
            entry.text("git_tag")?,
            entry.text("git_branch")?,
        ]
        .into_iter()
        .flatten()
        .next();
        Origin::Git {
            url: if url.contains(':') {
                url
            } else {
                folder.join(url).display().to_string()
            },
            revision,
        }
    } else if let Some(path) = entry.text("path")? {
        Origin::Path(folder.join(path))
    } else {
        return Ok(None);
    }))
}

fn checksums(entry: &Section) -> Result<Vec<Checksum>> {
    let mut checksums = Vec::new();
    for (algorithm, digits) in DIGITS {
        let Some(node) = entry.raw(algorithm) else {
            continue;
        };
        let hex = if node.is_null() {
            String::new()
        } else {
            entry.text_of(algorithm, node)?.trim().to_ascii_lowercase()
        };
        if hex.len() != digits || !hex.chars().all(|c| c.is_ascii_hexdigit()) {
            let cause = if hex.is_empty() {
                "is empty".into()
            } else {
                format!("is not {digits} hexadecimal digits")
            };
            return Err(entry
                .problem(algorithm, cause)
                .remedy(format!("give what `{algorithm}sum FILE` prints")));
        }
        checksums.push(Checksum { algorithm, hex });
    }
    Ok(checksums)
}
