//! The `source` section.

use std::path::Path;

use repack_digest::Algorithm;

use crate::extension::inner_path;
use crate::plan::{Checksum, Origin, Patch, Source};
use crate::problem::Result;
use crate::section::Section;
use crate::variant::Variant;

pub(super) fn read(root: &Section, variant: &Variant) -> Result<Vec<Source>> {
    let mut sources = Vec::new();
    for entry in root.sections("source")? {
        sources.extend(source(&entry, variant)?);
    }
    Ok(sources)
}

/// `None` for an entry that selectors have emptied.
fn source(entry: &Section, variant: &Variant) -> Result<Option<Source>> {
    entry.refuse(&["svn_url", "hg_url"], "use `url`, `git_url` or `path`")?;
    for key in ["content_sha256", "content_sha384", "content_sha512"] {
        if entry.get(key).is_some() {
            entry.raw("content_hash_skip");
            let problem = entry.problem(key, "is skipped: repack does not hash unpacked contents");
            entry.file.warn(problem.remedy("give the file's `sha256`"));
        }
    }
    let checksums = checksums(entry)?;
    let patches = patches(entry)?;
    let Some(origin) = origin(entry, variant)? else {
        if checksums.is_empty() && patches.is_empty() {
            entry.warn_unread()?;
            return Ok(None);
        }
        return Err(entry
            .problem("url", "is missing")
            .remedy("check that its selector holds for this platform and variant"));
    };
    let has_sha256 = checksums
        .iter()
        .any(|checksum| checksum.algorithm == Algorithm::Sha256);
    if matches!(origin, Origin::Wheel { .. }) && !has_sha256 {
        return Err(entry
            .problem("sha256", "is missing")
            .remedy("a wheel is named by its project, version and sha256"));
    }
    let optional_path = |key| entry.get(key).map(|_| inner_path(entry, key)).transpose();
    let file_name = optional_path("fn")?;
    // conda-build keeps a wheel, for `pip install`.
    let name = file_name.clone().or(origin.file_name());
    let keeps_archive = name.is_some_and(|name| name.to_lowercase().ends_with(".whl"));
    let source = Source {
        origin,
        checksums,
        file_name,
        unpack: true,
        takes_offered_name: false,
        keeps_archive,
        folder: optional_path("folder")?.unwrap_or_default(),
        hoist: entry.raw("no_hoist").is_none(),
        filter: None,
        uses_gitignore: false,
        patches,
        location: format!("{}:{}", entry.file.path.display(), entry.node.line),
    };
    entry.warn_unread()?;
    Ok(Some(source))
}

fn patches(entry: &Section) -> Result<Vec<Patch>> {
    let mut patches = Vec::new();
    for name in entry.texts("patches")? {
        let patch = entry.file.folder().join(name);
        if !patch.is_file() {
            let cause = format!("names {}, which does not exist", patch.display());
            return Err(entry
                .problem("patches", cause)
                .remedy("patches are relative to the recipe's folder"));
        }
        patches.push(Patch::File(patch));
    }
    Ok(patches)
}

fn origin(entry: &Section, variant: &Variant) -> Result<Option<Origin>> {
    let folder = entry.file.folder();
    let urls = entry.texts("url")?;
    if !urls.is_empty() {
        let urls = urls.into_iter().map(|url| located(url, folder));
        return Ok(Some(Origin::Urls(urls.collect())));
    }
    if let Some(project) = entry.text("wheel")? {
        let python = entry
            .text("python")?
            .or(variant.get("python").cloned())
            .unwrap_or_default();
        let places: Vec<_> = python.split(['.', ' ']).take(2).collect();
        return Ok(Some(Origin::Wheel {
            project,
            version: entry.required("version")?,
            python: places.join("."),
            places: Vec::new(),
        }));
    }
    if let Some(url) = entry.text("git_url")? {
        // The whole history is fetched once and cached, so a depth changes nothing.
        entry.raw("git_depth");
        let revision = entry
            .text("git_rev")?
            .or(entry.text("git_tag")?)
            .or(entry.text("git_branch")?);
        return Ok(Some(Origin::Git {
            url: located(url, folder),
            revision,
        }));
    }
    let path = entry.text("path")?;
    Ok(path.map(|path| Origin::Path(folder.join(path))))
}

/// A URL without a scheme is a path from the recipe's folder.
fn located(url: String, folder: &Path) -> String {
    if url.contains(':') {
        url
    } else {
        folder.join(url).display().to_string()
    }
}

fn checksums(entry: &Section) -> Result<Vec<Checksum>> {
    let mut checksums = Vec::new();
    for algorithm in Algorithm::IN_RECIPES {
        let Some(node) = entry.raw(algorithm.name()) else {
            continue;
        };
        let hex = if node.is_null() {
            String::new()
        } else {
            entry
                .text_of(algorithm.name(), node)?
                .trim()
                .to_ascii_lowercase()
        };
        if !algorithm.could_give(&hex) {
            let cause = if hex.is_empty() {
                "is empty".into()
            } else {
                format!("is not {} hexadecimal digits", algorithm.digits())
            };
            return Err(entry
                .problem(algorithm.name(), cause)
                .remedy(format!("give what `{algorithm}sum FILE` prints")));
        }
        checksums.push(Checksum { algorithm, hex });
    }
    Ok(checksums)
}
