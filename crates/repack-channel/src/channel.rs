//! The changes that users make to a channel. Each ends with the index up to date.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use repack_package::{Digests, Info};
use serde_json::{Map, Value};

use crate::error::{Error, Result};
use crate::index::{self, Indexed, Patches, Record, State, object};
use crate::names::{PATCHES, YANKED, is_package, is_subdir};
use crate::store::{Bucket, Exclusion, Expect, Folder, Store, StoredFile, Transfer};

/// A channel in a folder or a bucket. Its methods block.
#[derive(Clone)]
pub struct Channel {
    pub(crate) store: Arc<dyn Store>,
}

/// A package that is fit to be published.
#[derive(Debug)]
pub struct Package {
    /// `SUBDIR/FILE`.
    pub key: String,
    pub(crate) path: PathBuf,
    pub(crate) record: Record,
    disposable: bool,
    pub(crate) corrections: Map<String, Value>,
}

/// What publishing a package did.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    /// The name was new.
    Added,
    /// The channel already had these bytes.
    Unchanged,
    /// Other bytes were overwritten.
    Replaced,
}

fn file_name(path: &Path) -> String {
    path.file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

fn check_suffix(file: &str) -> Result<()> {
    if crate::names::has_package_suffix(file) {
        return Ok(());
    }
    Err(Error::BadPackage {
        file: file.to_owned(),
        cause: "its name ends in neither .conda nor .tar.bz2".into(),
    })
}

impl Package {
    /// Reads the whole package and checks every file in it.
    pub fn verified(path: &Path) -> Result<Self> {
        Self::read(path, &file_name(path), repack_package::verify, false)
    }

    /// Like [`Package::verified`], for an upload of `file` that publishing may move.
    pub fn received(path: &Path, file: &str) -> Result<Self> {
        Self::read(path, file, repack_package::verify, true)
    }

    /// Like [`Package::intact`], for a file that publishing may move.
    pub fn disposable(path: &Path) -> Result<Self> {
        Self::read(path, &file_name(path), Info::read, true)
    }

    /// Reads only the metadata of a file that the caller has hashed and synced. Publishing may move it.
    pub fn built(path: &Path, digests: Digests) -> Result<Self> {
        let file = file_name(path);
        check_suffix(&file)?;
        let info = Info::read(path).map_err(|error| Error::of_package(&file, error))?;
        Self::new(path, &file, &info, digests, true)
    }

    /// Reads only the metadata of a package whose checksum has been verified.
    pub fn intact(path: &Path) -> Result<Self> {
        Self::read(path, &file_name(path), Info::read, false)
    }

    pub(crate) fn read(
        path: &Path,
        file: &str,
        open: fn(&Path) -> Result<Info, repack_package::Error>,
        disposable: bool,
    ) -> Result<Self> {
        check_suffix(file)?;
        let (info, digests) = std::thread::scope(|threads| {
            // Publishing must wait for a new file to reach the disk, which can happen while it is hashed.
            threads.spawn(|| {
                disposable
                    && std::fs::File::open(path)
                        .and_then(|file| file.sync_all())
                        .is_ok()
            });
            rayon::join(|| open(path), || Digests::of(path))
        });
        let info = info.map_err(|error| Error::of_package(file, error))?;
        Self::new(path, file, &info, digests?, disposable)
    }

    fn new(
        path: &Path,
        file: &str,
        info: &Info,
        digests: Digests,
        disposable: bool,
    ) -> Result<Self> {
        let (record, subdir) = Record::new(file, info, digests)?;
        let Some(subdir) = subdir.filter(|subdir| is_subdir(subdir)) else {
            return Err(Error::BadPackage {
                file: file.to_owned(),
                cause: "its metadata names no known subdir".into(),
            });
        };
        Ok(Self {
            key: format!("{subdir}/{file}"),
            path: path.to_owned(),
            record,
            disposable,
            corrections: Map::new(),
        })
    }

    /// The package's sha256.
    pub fn sha256(&self) -> &str {
        &self.record.sha256
    }

    /// Has the channel list the package with these fields, where they differ from its own.
    pub fn list_with(&mut self, mut fields: Map<String, Value>) {
        let own = object(&self.record.fields);
        let sorted = |specs: Option<&Value>| {
            std::collections::BTreeSet::from_iter(
                specs
                    .and_then(Value::as_array)
                    .into_iter()
                    .flatten()
                    .map(Value::to_string),
            )
        };
        fields.retain(|key, value| sorted(Some(value)) != sorted(own.get(key)));
        self.corrections = fields;
    }
}

impl Channel {
    /// `location` is a folder or `s3://BUCKET/PREFIX`. A bucket needs a multi-threaded tokio runtime.
    pub fn open(location: &Path) -> Result<Self> {
        let text = location.to_string_lossy();
        match text.split_once("://") {
            Some(("s3", place)) => Ok(Self {
                store: Arc::new(Bucket::open(place)?),
            }),
            Some(("file", folder)) => Ok(Self {
                store: Arc::new(Folder::new(folder)),
            }),
            Some(_) => Err(Error::unusable(
                format!("{text} is neither a folder nor a bucket"),
                "give a path or s3://BUCKET/PREFIX",
            )),
            None => Ok(Self {
                store: Arc::new(Folder::new(location)),
            }),
        }
    }

    /// Runs `edit` under the lock, and then the index.
    fn change<T>(&self, edit: impl FnOnce(&mut State) -> Result<T>) -> Result<(T, Indexed)> {
        let lock = self.store.begin()?;
        let mut state = State::load(&*self.store)?;
        let edited = edit(&mut state)?;
        Ok((
            edited,
            index::run(
                &*self.store,
                &mut state,
                matches!(lock, Exclusion::Lock { .. }),
            )?,
        ))
    }

    /// Brings every form of the index up to date.
    pub fn index(&self) -> Result<Indexed> {
        Ok(self.change(|_| Ok(()))?.1)
    }

    /// Adds each package that it can, and gives their outcomes in order.
    pub fn publish(
        &self,
        packages: &[Package],
        force: bool,
    ) -> Result<(Vec<Result<Outcome>>, Indexed)> {
        self.change(|state| {
            Ok(packages
                .iter()
                .map(|package| self.add(package, force, state))
                .collect())
        })
    }

    fn add(&self, package: &Package, force: bool, state: &mut State) -> Result<Outcome> {
        let (store, key) = (&*self.store, &package.key);
        let (outcome, expect) = match store.stamp(key)? {
            None => (Outcome::Added, Expect::Absent),
            Some(stamp) => {
                let sha256 = match state.record(key, &stamp) {
                    Some(record) => record.sha256.clone(),
                    None => Digests::of(store.local(key)?.path())?.sha256,
                };
                if sha256 == package.record.sha256 {
                    return self.correct(package).map(|()| Outcome::Unchanged);
                }
                force
                    .then_some((Outcome::Replaced, Expect::Anything))
                    .ok_or_else(|| Error::Taken(key.clone()))?
            }
        };
        let transfer = if package.disposable {
            Transfer::MayMove
        } else {
            Transfer::Copy
        };
        match store.upload(key, &package.path, transfer, expect) {
            // Someone else took the name meanwhile, perhaps with the same bytes.
            Err(Error::Raced(_)) if store.stamp(key)?.is_some() => {
                return self.add(package, force, state);
            }
            stamp => state
                .packages
                .insert(key.clone(), (stamp?, Ok(package.record.clone()))),
        };
        self.correct(package).map(|()| outcome)
    }

    /// The sha256 that the index has for the file that now lies at `key`.
    pub fn listed_sha256(&self, key: &str) -> Result<Option<String>> {
        let Some(stamp) = self.store.stamp(key)? else {
            return Ok(None);
        };
        Ok(State::load(&*self.store)?
            .record(key, &stamp)
            .map(|record| record.sha256.clone()))
    }

    /// The file at `key`, for sending. Ask [`labels`](crate::names::labels) first whether it is public.
    pub async fn open_file(&self, key: &str) -> Result<Option<StoredFile>> {
        self.store.open(key).await
    }

    /// A place to receive the package `file`, from where publishing can move it.
    pub fn incoming_file(&self, file: &str) -> Result<tempfile::NamedTempFile> {
        self.store.incoming(file)
    }

    fn correct(&self, package: &Package) -> Result<()> {
        let Some((subdir, file)) = package
            .key
            .split_once('/')
            .filter(|_| !package.corrections.is_empty())
        else {
            return Ok(());
        };
        let key = format!("{subdir}/{PATCHES}");
        let seen = self.store.stamp(&key)?;
        let mut patches = Patches::load(&*self.store, subdir)?;
        patches.correct(file, package.corrections.clone());
        match self.store.write(
            &key,
            &serde_json::to_vec_pretty(&patches).map_err(std::io::Error::from)?,
            Expect::seen(seen.as_ref()),
        ) {
            Err(Error::Raced(_)) if self.store.stamp(&key)? != seen => self.correct(package),
            other => other.map(drop),
        }
    }

    /// Hides `[SUBDIR/]FILE` from solves, or shows it again. Returns its key.
    pub fn set_yanked(&self, package: &str, yanked: bool) -> Result<String> {
        let key = self.find(package)?;
        let mark = format!("{key}{YANKED}");
        self.change(|_| {
            if yanked {
                self.store.write(&mark, b"", Expect::Anything).map(drop)
            } else {
                self.store.delete(&mark)
            }
        })?;
        Ok(key)
    }

    fn find(&self, package: &str) -> Result<String> {
        let (named, file) = package
            .rsplit_once('/')
            .map_or((None, package), |(folder, file)| {
                (folder.rsplit('/').next(), file)
            });
        let mut keys = Vec::new();
        for subdir in self.store.list("")?.folders.iter().filter(|subdir| {
            is_subdir(subdir) && is_package(file) && named.is_none_or(|named| named == *subdir)
        }) {
            let key = format!("{subdir}/{file}");
            keys.extend(self.store.stamp(&key)?.map(|_| key));
        }
        match &keys[..] {
            [] => Err(Error::Absent(package.to_owned())),
            [only] => Ok(only.clone()),
            _ => Err(Error::unusable(
                format!("{package} could be {}", keys.join(" or ")),
                "name it with its subdir",
            )),
        }
    }
}
