//! Copying a user's project for its build. pip builds in the folder itself, which the sandbox must not reach.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use ignore::gitignore::Gitignore;
use repack_build::{Services, Task};
use repack_process::{Code, Confinement, Sandbox};
use repack_wheels::BuildSystem;

use crate::error::{Result, refused};

/// A folder with one of these is an environment, a channel or a cache, and no part of the project.
const FOREIGN_MARKS: [&str; 5] = [
    "pyvenv.cfg",
    "conda-meta",
    "noarch/repodata.json",
    "CACHEDIR.TAG",
    "envs/default",
];
/// Parts of the names of the build requirements that ask git for a version or for a list of files.
const ASKING_GIT: [&str; 5] = ["scm", "vcs", "version", "pbr", "pdm"];
/// They say which folders go into the wheel.
const BUILD_FILES: [&str; 4] = ["pyproject.toml", "setup.py", "setup.cfg", "MANIFEST.in"];

/// Gives the project's place in the copy, which is of its whole repository if the build will ask git.
pub(super) fn copy_project(
    project: &Path,
    destination: &Path,
    services: &Services,
    task: &Task,
) -> Result<PathBuf> {
    let project = fs_err::canonicalize(project)?;
    let requires = BuildSystem::read(&project)?.requires;
    let names = requires.iter().filter_map(|text| text.split(';').next());
    let asks_git = names
        .map(str::to_lowercase)
        .any(|name| ASKING_GIT.iter().any(|part| name.contains(part)));
    // A repository of the user's settings is not the project's.
    let home = services
        .runner
        .environ()
        .get("HOME")
        .and_then(|home| std::fs::canonicalize(home).ok());
    let repository = project
        .ancestors()
        .take_while(|folder| Some(*folder) != home.as_deref())
        .find(|folder| folder.join(".git").exists());
    let root = repository.filter(|_| asks_git).unwrap_or(&project);

    let mut left_out = vec![services.cache.root.clone(), root.join(".git")];
    left_out.extend(services.private_file.clone());
    for folder in BTreeSet::from([root, &project]) {
        left_out.extend(foreign_in(folder, root, task)?);
    }
    left_out.retain(|path| !project.starts_with(path));
    let real = Vec::from_iter(
        left_out
            .iter()
            .filter(|path| !path.is_symlink())
            .map(PathBuf::as_path),
    );
    copy(root, destination, &real)?;
    copy_git_folder(&root.join(".git"), &destination.join(".git"))?;

    let inside = project.strip_prefix(root).unwrap_or(&project).to_owned();
    let parent = project
        .parent()
        .filter(|parent| Some(*parent) != home.as_deref());
    let links = Links {
        neighbourhood: repository.or(parent).unwrap_or(&project),
        left_out: &real,
        sandbox: services.runner.sandbox(),
        task,
    };
    let entries = walkdir::WalkDir::new(destination.join(&inside))
        .into_iter()
        .flatten();
    for link in Vec::from_iter(entries.filter(walkdir::DirEntry::path_is_symlink)) {
        let link = link.path();
        let original = root.join(link.strip_prefix(destination).unwrap_or(link));
        let is_whole = link
            .canonicalize()
            .is_ok_and(|target| target.starts_with(destination));
        if let Ok(target) = original.canonicalize()
            && !is_whole
            && !project.starts_with(&target)
            && !left_out.contains(&original)
        {
            links.replace(link, &original, &target)?;
        }
    }
    Ok(inside)
}

/// Among several projects, links to shared files are common. In a stranger's project, a link may lead to a credential.
struct Links<'a> {
    /// The folder whose visible files a link may bring in.
    neighbourhood: &'a Path,
    left_out: &'a [&'a Path],
    sandbox: &'a Sandbox,
    task: &'a Task,
}

impl Links<'_> {
    /// `link` is the copy of `original`, which leads to `target`.
    fn replace(&self, link: &Path, original: &Path, target: &Path) -> Result<()> {
        let is_visible = |inside: &Path| {
            inside
                .iter()
                .all(|name| !name.as_encoded_bytes().starts_with(b"."))
        };
        let is_near = target
            .strip_prefix(self.neighbourhood)
            .is_ok_and(is_visible);
        if !is_near {
            let fact = format!(
                "{} is a link to {}, outside the project",
                original.display(),
                target.display()
            );
            if !has_modules(target) {
                self.task.notice(&format!("{fact}, so that is not copied"));
                return Ok(());
            } else if !self
                .sandbox
                .can_read(&Confinement::new(Code::Wheel), target)
            {
                return Err(refused(
                    fact,
                    "if that belongs in the wheel, pass it to --allow-read",
                ));
            }
        }
        fs_err::remove_file(link)?;
        if target.is_dir() {
            copy(target, link, self.left_out)?;
        } else if target.is_file() {
            fs_err::copy(target, link)?;
        }
        Ok(())
    }
}

fn has_modules(path: &Path) -> bool {
    let mut files = walkdir::WalkDir::new(path)
        .max_depth(2)
        .into_iter()
        .flatten();
    files.any(|file| {
        file.path()
            .extension()
            .is_some_and(|extension| extension == "py")
    })
}

/// In a worktree or a submodule, `.git` is a file that names the real folder, which may name a shared one.
fn copy_git_folder(git: &Path, destination: &Path) -> Result<()> {
    let named_in = |file: PathBuf, label: &str| {
        let text = std::fs::read_to_string(&file).ok()?;
        Some(file.with_file_name(text.strip_prefix(label)?.trim()))
    };
    let own = named_in(git.to_owned(), "gitdir:").unwrap_or(git.to_owned());
    let shared = named_in(own.join("commondir"), "");
    for folder in shared
        .iter()
        .chain([&own])
        .filter(|folder| folder.join("HEAD").is_file())
    {
        // The configuration may have a token in a remote's URL, and the others lead out of the copy.
        let left_out = ["config", "commondir", "gitdir", "worktrees"].map(|name| folder.join(name));
        copy(
            folder,
            destination,
            &left_out.each_ref().map(PathBuf::as_path),
        )?;
    }
    Ok(())
}

/// A folder at the top that git ignores is mostly data, which can be huge. It may also be generated code for the wheel.
fn foreign_in(folder: &Path, root: &Path, task: &Task) -> Result<Vec<PathBuf>> {
    let (ignored, _) = Gitignore::new(folder.join(".gitignore"));
    let settings = String::from_iter(
        BUILD_FILES
            .iter()
            .flat_map(|name| std::fs::read_to_string(folder.join(name))),
    );
    let words =
        BTreeSet::from_iter(settings.split(|c: char| !c.is_alphanumeric() && !"_-".contains(c)));
    let mut foreign = Vec::new();
    for entry in fs_err::read_dir(folder)? {
        let path = entry?.path();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_ignored = ignored.matched(&path, path.is_dir()).is_ignore();
        // Without a file that it tracks, git would find changes, and the version would say so.
        let is_private = name.starts_with('.')
            && (is_ignored || (name == ".env" && !root.join(".git").exists()));
        if is_private || FOREIGN_MARKS.iter().any(|mark| path.join(mark).exists()) {
            foreign.push(path);
        } else if is_ignored && path.is_dir() && !words.contains(&*name) && !has_modules(&path) {
            task.notice(&format!(
                "building without {}, which git ignores and which has no modules",
                path.display()
            ));
            foreign.push(path);
        }
    }
    Ok(foreign)
}

fn copy(from: &Path, to: &Path, left_out: &[&Path]) -> Result<()> {
    let copied = repack_source::copy_folder(from, to, left_out, false, |_| true);
    Ok(copied.map(drop).map_err(repack_build::Error::from)?)
}
