//! The folder that an archive's entries are written to, whatever its format.
//!
//! Symbolic links are made last, so no entry can be written through one.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use sha2::{Digest, Sha256};

use super::Inventory;

const MAX_ENTRIES: u64 = 1_000_000;
/// Real libraries expand less than ten times.
const MAX_EXPANSION: u64 = 200;
const ALWAYS_ALLOWED_BYTES: u64 = 256 << 20;

pub(super) struct Tree<'a> {
    root: &'a Path,
    byte_limit: u64,
    bytes: AtomicU64,
    entries: AtomicU64,
    inventory: Mutex<Inventory>,
    links: Mutex<BTreeMap<PathBuf, PathBuf>>,
}

fn refuse(entry: &Path, cause: &str) -> io::Error {
    io::Error::other(format!("the entry `{}` {cause}", entry.display()))
}

fn inside(entry: &Path) -> io::Result<PathBuf> {
    let part = |part| match part {
        Component::Normal(name) => Some(Ok(name)),
        Component::CurDir => None,
        _ => Some(Err(refuse(entry, "leaves the folder"))),
    };
    entry.components().filter_map(part).collect()
}

impl<'a> Tree<'a> {
    pub fn new(root: &'a Path, archive_bytes: u64) -> Self {
        let byte_limit = ALWAYS_ALLOWED_BYTES.max(archive_bytes.saturating_mul(MAX_EXPANSION));
        Self {
            root,
            byte_limit,
            bytes: 0.into(),
            entries: 0.into(),
            inventory: Mutex::default(),
            links: Mutex::default(),
        }
    }

    fn admit(&self, entry: &Path) -> io::Result<PathBuf> {
        if self.entries.fetch_add(1, Ordering::Relaxed) >= MAX_ENTRIES {
            return Err(io::Error::other(format!(
                "it has more than the limit of {MAX_ENTRIES} entries"
            )));
        }
        inside(entry)
    }

    /// The entry's place, with its folder made and any earlier entry of that name gone.
    fn vacate(&self, relative: &Path) -> io::Result<PathBuf> {
        let path = self.root.join(relative);
        fs_err::create_dir_all(path.parent().unwrap_or(self.root))?;
        if path.is_file() {
            fs_err::remove_file(&path)?;
        }
        Ok(path)
    }

    pub fn folder(&self, entry: &Path) -> io::Result<()> {
        fs_err::create_dir_all(self.root.join(self.admit(entry)?))
    }

    pub fn file(
        &self,
        entry: &Path,
        mode: u32,
        modified: Option<u64>,
        mut contents: impl Read,
    ) -> io::Result<()> {
        let relative = self.admit(entry)?;
        let mut file = fs_err::File::create(self.vacate(&relative)?)?;
        let (mut digest, mut buffer) = (Sha256::new(), vec![0; 1 << 18]);
        loop {
            let length = contents.read(&mut buffer)?;
            if length == 0 {
                break;
            }
            if self.bytes.fetch_add(length as u64, Ordering::Relaxed) > self.byte_limit {
                return Err(refuse(
                    entry,
                    &format!(
                        "expands the archive past the limit of {MAX_EXPANSION} times its size, or 256 MiB"
                    ),
                ));
            }
            digest.update(&buffer[..length]);
            file.write_all(&buffer[..length])?;
        }
        file.set_permissions(PermissionsExt::from_mode(if mode & 0o111 == 0 {
            0o644
        } else {
            0o755
        }))?;
        // make decides what to regenerate by these times.
        if let Some(time) = modified
            .and_then(|seconds| SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(seconds)))
        {
            file.file().set_modified(time)?;
        }
        self.record(&relative, hex::encode(digest.finalize()));
        Ok(())
    }

    fn record(&self, relative: &Path, sha256: String) {
        self.inventory
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(relative.to_string_lossy().into_owned(), sha256);
    }

    pub fn hard_link(&self, entry: &Path, original: &Path) -> io::Result<()> {
        let (relative, original) = (
            self.admit(entry)?,
            inside(original).map_err(|_| refuse(entry, "links to a file outside the folder"))?,
        );
        let known = self
            .inventory
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .get(&*original.to_string_lossy())
            .cloned();
        let sha256 =
            known.ok_or_else(|| refuse(entry, "links to a file that the archive lacks"))?;
        if relative != original {
            fs_err::hard_link(self.root.join(original), self.vacate(&relative)?)?;
        }
        self.record(&relative, sha256);
        Ok(())
    }

    pub fn symlink(&self, entry: &Path, target: &Path) -> io::Result<()> {
        let relative = self.admit(entry)?;
        self.links
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(relative, target.to_owned());
        Ok(())
    }

    pub fn finish(self) -> io::Result<Inventory> {
        let links = std::mem::take(&mut *self.links.lock().unwrap_or_else(PoisonError::into_inner));
        let mut inventory = std::mem::take(
            &mut *self
                .inventory
                .lock()
                .unwrap_or_else(PoisonError::into_inner),
        );
        for entry in inventory
            .keys()
            .map(Path::new)
            .chain(links.keys().map(PathBuf::as_path))
        {
            if let Some(link) = entry
                .ancestors()
                .skip(1)
                .find(|folder| links.contains_key(*folder))
            {
                return Err(refuse(
                    entry,
                    &format!("leaves the folder through the link `{}`", link.display()),
                ));
            }
        }
        for (link, target) in &links {
            inventory.remove(&*link.to_string_lossy());
            fs_err::os::unix::fs::symlink(target, self.vacate(link)?)?;
        }
        Ok(inventory)
    }
}
