//! The sources of a `recipe.yaml` output.

use std::path::Path;

use rattler_build_recipe::stage1;
use rattler_build_recipe::stage1::source::{GitRev, GitSource, GitUrl};
use repack_digest::Algorithm;

use super::globs::selected_files;
use super::unsupported::{problem_at, refuse_if, warn_unsupported};
use crate::extension::leaves_folder;
use crate::plan::{Checksum, Origin, Patch, Source};
use crate::problem::Result;
use crate::text::TextFile;

const WORK_FOLDER: &str = "${SRC_DIR}";

pub(super) fn convert(file: &TextFile, entry: &stage1::Source) -> Result<Source> {
    let origin = origin(file, entry)?;
    // The three kinds have these fields in common, but no common type.
    let (target_directory, patches, filter) = match entry {
        stage1::Source::Url(url) => (&url.target_directory, &url.patches, &url.filter),
        stage1::Source::Path(path) => (&path.target_directory, &path.patches, &path.filter),
        stage1::Source::Git(git) => (&git.target_directory, &git.patches, &git.filter),
    };
    let file_name = file_name(entry);
    let folder = target_directory.as_deref().map(text).unwrap_or_default();
    if leaves_folder(&folder) || file_name.as_deref().is_some_and(leaves_folder) {
        return Err(
            problem_at(file, "source", "has a path that leaves the work folder")
                .remedy("write a relative path without `..`"),
        );
    }
    let variable = |name: &str| match name {
        "RECIPE_DIR" => Some(".".into()),
        "SRC_DIR" => Some(WORK_FOLDER.into()),
        _ => None,
    };
    let line = file.first_line(|line| line.trim() == "source:");
    // In this format, naming the file also says not to unpack it.
    let unpack = file_name.is_none() && !origin.file_name().is_some_and(|name| stays_whole(&name));
    Ok(Source {
        origin,
        checksums: checksums(entry),
        unpack,
        takes_offered_name: true,
        keeps_archive: false,
        file_name,
        folder,
        hoist: true,
        filter: (!filter.is_empty()).then(|| selected_files(Some(filter))),
        uses_gitignore: matches!(entry, stage1::Source::Path(path) if path.use_gitignore),
        patches: patches
            .iter()
            .map(|patch| locate_patch(file, &patch.resolve(variable)))
            .collect(),
        location: format!("{}:{line}", file.path.display()),
    })
}

fn locate_patch(file: &TextFile, path: &Path) -> Patch {
    match path.strip_prefix(WORK_FOLDER) {
        Ok(inside) => Patch::OfSource(inside.to_owned()),
        Err(_) => Patch::File(file.folder().join(path)),
    }
}

/// Whether it is an archive to conda-build but not to rattler-build, which knows fewer suffixes and minds their case.
pub fn stays_whole(name: &str) -> bool {
    let suffix = Path::new(name).extension().unwrap_or_default();
    match &*suffix.to_string_lossy() {
        "deb" | "rpm" | "whl" | "z" => true,
        "Z" | "taZ" => false,
        other => other.contains(char::is_uppercase),
    }
}

fn origin(file: &TextFile, entry: &stage1::Source) -> Result<Origin> {
    match entry {
        stage1::Source::Url(url) => {
            if url.attestation.is_some() {
                warn_unsupported(file, "attestation");
            }
            Ok(Origin::Urls(
                url.url.iter().map(ToString::to_string).collect(),
            ))
        }
        stage1::Source::Path(path) => Ok(Origin::Path(file.folder().join(&path.path))),
        stage1::Source::Git(git) => git_origin(file, git),
    }
}

fn git_origin(file: &TextFile, git: &GitSource) -> Result<Origin> {
    refuse_if(git.lfs, file, "lfs")?;
    if !git.submodules {
        let problem = problem_at(
            file,
            "submodules",
            "has no effect: repack always checks them out",
        );
        file.warn(problem.remedy("remove it, and leave their folders out with `filter`"));
    }
    let url = match &git.url {
        GitUrl::Url(url) => url.to_string(),
        GitUrl::Ssh(url) => url.clone(),
        GitUrl::Path(path) => text(&file.folder().join(path)),
    };
    let named = match &git.rev {
        GitRev::Branch(name) | GitRev::Tag(name) | GitRev::Commit(name) => Some(name.clone()),
        GitRev::Head => None,
    };
    Ok(Origin::Git {
        url,
        revision: git.expected_commit.clone().or(named),
    })
}

fn file_name(entry: &stage1::Source) -> Option<String> {
    match entry {
        stage1::Source::Url(url) => url.file_name.clone(),
        stage1::Source::Path(path) => path.file_name.as_deref().map(text),
        stage1::Source::Git(_) => None,
    }
}

fn checksums(entry: &stage1::Source) -> Vec<Checksum> {
    let (sha256, md5) = match entry {
        stage1::Source::Url(url) => (url.sha256, url.md5),
        stage1::Source::Path(path) => (path.sha256, path.md5),
        stage1::Source::Git(_) => return Vec::new(),
    };
    let mut checksums = Vec::new();
    if let Some(digest) = sha256 {
        checksums.push(Checksum {
            algorithm: Algorithm::Sha256,
            hex: hex::encode(digest),
        });
    }
    if let Some(digest) = md5 {
        checksums.push(Checksum {
            algorithm: Algorithm::Md5,
            hex: hex::encode(digest),
        });
    }
    checksums
}

fn text(path: &Path) -> String {
    path.display().to_string()
}
