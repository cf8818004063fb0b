//! The check of unpacked packages that are about to share a prefix.

use std::path::{Path, PathBuf};

use rattler_conda_types::package::PathsJson;

use super::layout::{self, Entry, Kind};
use super::metadata::{self, INSTALLERS_READ};
use super::names::{inside, refuse};
use crate::error::Error;
use crate::json::{MAX_METADATA_BYTES, too_much_metadata};
use crate::paths::ListedFile;
use crate::read::Info;

/// A line of these old lists can be two bytes long, and takes a few hundred once parsed.
const MAX_OLD_LIST_LINES: usize = 1_000_000;

/// Collects packages, since one can be written through another's link.
#[derive(Debug)]
pub struct Environment {
    /// Where Python's libraries go, if the environment has Python.
    site_packages: Option<PathBuf>,
    /// Where Python's programs go.
    scripts: PathBuf,
    entries: Vec<Entry>,
    packages: Vec<Added>,
}

#[derive(Debug)]
struct Added {
    name: String,
    /// The position after its last entry.
    end: usize,
}

/// A package that is unsafe beside the others.
#[derive(Debug)]
pub struct Culprit {
    pub name: String,
    pub error: Error,
}

impl Environment {
    /// The two folders are those to which the files of `noarch: python` packages move.
    pub fn new(site_packages: Option<&Path>, scripts: &Path) -> Self {
        Self {
            site_packages: site_packages.map(Path::to_owned),
            scripts: scripts.to_owned(),
            entries: Vec::new(),
            packages: Vec::new(),
        }
    }

    /// Checks by itself the package that is unpacked in `folder`.
    pub fn add(&mut self, name: &str, folder: &Path) -> Result<(), Error> {
        let mut own = links_in(folder)?;
        let has_links = !own.is_empty();
        let info = read_info(folder)?;
        metadata::check_fields(&info)?;
        let listed = match info.paths()? {
            Some(listed) => listed,
            None => old_listing(folder)?,
        };
        own.extend(metadata::entries(&listed)?);
        layout::check(&own).map_err(|fault| fault.error)?;

        let is_python = info.index()?.noarch.is_python();
        for Entry { path: source, .. } in metadata::entries(&listed)? {
            // Whatever the listing calls it, an installer may reproduce a link.
            let target = has_links.then(|| folder.join(&source).read_link());
            let kind = match target {
                Some(Ok(target)) => Kind::Link(target.to_string_lossy().into_owned()),
                _ => Kind::Replacing,
            };
            if is_python {
                self.push(&self.python_destination(&source), kind)?;
            } else {
                self.entries.push(Entry { path: source, kind });
            }
        }
        if is_python {
            for entry_point in metadata::entry_points(&info)? {
                for suffix in ["", ".exe", "-script.py"] {
                    let program = format!("{}{suffix}", entry_point.command);
                    self.push(&self.scripts.join(program), Kind::Opened)?;
                }
            }
        }
        self.packages.push(Added {
            name: name.to_owned(),
            end: self.entries.len(),
        });
        Ok(())
    }

    /// Checks the packages together.
    pub fn check(&self) -> Result<(), Culprit> {
        layout::check(&self.entries).map_err(|fault| {
            let package = self.packages.iter().find(|added| fault.index < added.end);
            Culprit {
                name: package.map(|added| added.name.clone()).unwrap_or_default(),
                error: fault.error,
            }
        })
    }

    fn push(&mut self, path: &Path, kind: Kind) -> Result<(), Error> {
        let path = inside(&path.to_string_lossy())?;
        self.entries.push(Entry { path, kind });
        Ok(())
    }

    fn python_destination(&self, source: &str) -> PathBuf {
        let source = Path::new(source);
        if let Ok(rest) = source.strip_prefix("site-packages")
            && let Some(folder) = &self.site_packages
        {
            return folder.join(rest);
        }
        match source.strip_prefix("python-scripts") {
            Ok(rest) => self.scripts.join(rest),
            Err(_) => source.to_owned(),
        }
    }
}

/// Every link under `root`, listed or not.
fn links_in(root: &Path) -> Result<Vec<Entry>, Error> {
    let mut links = Vec::new();
    let mut folders = vec![PathBuf::new()];
    while let Some(folder) = folders.pop() {
        for entry in fs_err::read_dir(root.join(&folder))? {
            let entry = entry?;
            let file_type = entry.file_type()?;
            if file_type.is_dir() {
                folders.push(folder.join(entry.file_name()));
            } else if file_type.is_symlink() {
                let path = inside(&folder.join(entry.file_name()).to_string_lossy())?;
                if metadata::is_read_by_installers(&path) {
                    return Err(refuse(&path, "is not a plain file"));
                }
                let target = fs_err::read_link(entry.path())?;
                let kind = Kind::Link(target.to_string_lossy().into_owned());
                links.push(Entry { path, kind });
            }
        }
    }
    Ok(links)
}

fn read_info(folder: &Path) -> Result<Info, Error> {
    let mut info = Info::default();
    for name in INSTALLERS_READ {
        let path = folder.join("info").join(name);
        let Ok(file) = path.symlink_metadata() else {
            continue;
        };
        if file.len() > MAX_METADATA_BYTES {
            return Err(too_much_metadata());
        }
        if name.ends_with(".json") {
            info.insert(name, file.len(), fs_err::File::open(path)?)?;
        }
    }
    Ok(info)
}

/// What rattler makes of `info/files` and its kin.
fn old_listing(folder: &Path) -> Result<Vec<ListedFile>, Error> {
    for name in ["files", "has_prefix", "no_link", "no_softlink"] {
        let text = fs_err::read(folder.join("info").join(name)).unwrap_or_default();
        if memchr::memchr_iter(b'\n', &text).count() > MAX_OLD_LIST_LINES {
            return Err(Error::Invalid(format!(
                "its info/{name} is over the limit of {MAX_OLD_LIST_LINES} lines"
            )));
        }
    }
    let mut listed = Vec::new();
    for file in PathsJson::from_deprecated_package_directory(folder)?.paths {
        listed.push(ListedFile {
            path: file.relative_path.to_string_lossy().into_owned(),
            path_type: Some(file.path_type),
            prefix_placeholder: file.prefix_placeholder.map(|prefix| prefix.placeholder),
            ..ListedFile::default()
        });
    }
    Ok(listed)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn unpacked(path: &str, path_type: &str) -> tempfile::TempDir {
        let folder = tempfile::tempdir().unwrap();
        let info = folder.path().join("info");
        let index = json!({"name": "a", "version": "1", "build": "0", "build_number": 0});
        let listing = json!({"paths": [{"_path": path, "path_type": path_type}]});
        fs_err::create_dir(&info).unwrap();
        fs_err::write(info.join("index.json"), index.to_string()).unwrap();
        fs_err::write(info.join("paths.json"), listing.to_string()).unwrap();
        folder
    }

    #[test]
    fn a_link_with_a_backslash_in_its_name_is_found() {
        let first = unpacked(r"a\b", "softlink");
        std::os::unix::fs::symlink("..", first.path().join(r"a\b")).unwrap();
        let second = unpacked(r"a\b/file", "hardlink");

        let mut environment = Environment::new(None, Path::new("bin"));
        environment.add("first", first.path()).unwrap();
        environment.add("second", second.path()).unwrap();
        let culprit = environment.check().unwrap_err();
        assert_eq!(culprit.name, "second");
        assert!(culprit.error.to_string().contains("through a link"));
    }
}
