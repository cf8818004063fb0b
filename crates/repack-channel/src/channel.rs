//! What users do with a channel. Each change ends with the index up to date.

use std::path::Path;
use std::sync::Arc;

use rattler_digest::{Sha256, compute_file_digest};
use tempfile::NamedTempFile;

use crate::error::{Error, Result};
use crate::index::{self, HeaderChanges, Indexed, KnownPackage, Patches, State};
use crate::names::{self, YANKED, is_package, is_subdir};
use crate::package::{Outcome, Package};
use crate::reader::IndexReader;
use crate::store::{Bucket, Expect, Folder, Store, StoredFile};
use crate::verify::{self, Verified};

/// A channel in a folder or a bucket. Its methods block, unless they are `async`.
#[derive(Clone)]
pub struct Channel {
    store: Arc<dyn Store>,
}

impl Channel {
    /// `location` is a folder or `s3://BUCKET/PREFIX`. A bucket needs a multi-threaded tokio runtime.
    pub fn open(location: &Path) -> Result<Self> {
        let text = location.to_string_lossy();
        let store: Arc<dyn Store> = match text.split_once("://") {
            None => Arc::new(Folder::new(location)),
            Some(("file", folder)) => Arc::new(Folder::new(folder)),
            Some(("s3", place)) => Arc::new(Bucket::open(place)?),
            Some(_) => {
                return Err(Error::unusable(
                    format!("{text} is neither a folder nor a bucket"),
                    "give a path or s3://BUCKET/PREFIX",
                ));
            }
        };
        Ok(Self { store })
    }

    /// Brings every form of the index up to date.
    pub fn index(&self) -> Result<Indexed> {
        self.index_with(&HeaderChanges::default())
    }

    /// Like [`Channel::index`]. Every later index keeps what `changes` set.
    pub fn index_with(&self, changes: &HeaderChanges) -> Result<Indexed> {
        let exclusion = self.store.begin()?;
        index::run(
            &*self.store,
            &mut State::load(&*self.store)?,
            &exclusion,
            changes,
        )
    }

    /// Adds each package that it can, and gives their outcomes in order.
    pub fn publish(
        &self,
        packages: &[Package],
        force: bool,
    ) -> Result<(Vec<Result<Outcome>>, Indexed)> {
        self.publish_each(packages.iter().map(|package| (package, force)))
    }

    /// Like [`Channel::publish`], with whether to force each package.
    pub fn publish_each<'a>(
        &self,
        packages: impl Iterator<Item = (&'a Package, bool)>,
    ) -> Result<(Vec<Result<Outcome>>, Indexed)> {
        let mut outcomes = Vec::new();
        let indexed = self.change(|state| {
            for (package, force) in packages {
                outcomes.push(self.add(package, force, state));
            }
            Ok(())
        })?;
        Ok((outcomes, indexed))
    }

    /// For a process that is about to end: a bucket would keep the parts of its unfinished uploads.
    pub fn abort_uploads(&self) {
        self.store.abort_uploads();
    }

    /// Hides `[SUBDIR/]FILE` from solves, or shows it again. Returns its key.
    pub fn set_yanked(&self, package: &str, yanked: bool) -> Result<String> {
        let key = self.find(package)?;
        let mark = format!("{key}{YANKED}");
        self.change(|_| {
            if yanked {
                self.store.write(&mark, b"", Expect::Anything)?;
            } else {
                self.store.delete(&mark)?;
            }
            Ok(())
        })?;
        Ok(key)
    }

    pub fn reader(&self) -> IndexReader {
        IndexReader::of(self.store.clone())
    }

    /// Re-hashes every package and every file in it, and compares each form of the index with them.
    pub fn verify(&self) -> Result<Verified> {
        verify::run(&*self.store)
    }

    /// The sha256 that the index has for the file that now lies at each of `keys`.
    pub fn listed_sha256(&self, keys: &[String]) -> Result<Vec<Option<String>>> {
        let stamps = keys
            .iter()
            .map(|key| self.store.stamp(key))
            .collect::<Result<Vec<_>>>()?;
        if stamps.iter().all(Option::is_none) {
            return Ok(vec![None; keys.len()]);
        }
        let state = State::load(&*self.store)?;
        let sha256 =
            |(key, stamp): (&String, Option<&str>)| Some(state.record(key, stamp?)?.sha256.clone());
        Ok(keys
            .iter()
            .zip(stamps.iter().map(Option::as_deref))
            .map(sha256)
            .collect())
    }

    /// The file at `key`, for sending. Ask [`names::labels`] first whether it is public.
    pub async fn open_file(&self, key: &str) -> Result<Option<StoredFile>> {
        self.store.open(key).await
    }

    /// A place to receive the package `file`, from where publishing can move it.
    pub fn incoming_file(&self, file: &str) -> Result<NamedTempFile> {
        self.store.incoming(file)
    }

    /// Runs `edit` and then the index, under one lock where the store has locks.
    fn change(&self, edit: impl FnOnce(&mut State) -> Result<()>) -> Result<Indexed> {
        let exclusion = self.store.begin()?;
        let mut state = State::load(&*self.store)?;
        edit(&mut state)?;
        index::run(
            &*self.store,
            &mut state,
            &exclusion,
            &HeaderChanges::default(),
        )
    }

    fn add(&self, package: &Package, force: bool, state: &mut State) -> Result<Outcome> {
        let outcome = self.upload(package, force, state)?;
        if !package.corrections.is_empty() {
            self.save_corrections(package)?;
        }
        Ok(outcome)
    }

    /// Also puts the package's record in `state`, so that the index need not read the file.
    fn upload(&self, package: &Package, force: bool, state: &mut State) -> Result<Outcome> {
        let key = &package.key;
        let (outcome, expect) = match self.stored_sha256(key, state)? {
            None => (Outcome::Added, Expect::Absent),
            Some(sha256) if sha256 == package.sha256() => return Ok(Outcome::Unchanged),
            Some(_) if force => (Outcome::Replaced, Expect::Anything),
            Some(_) => return Err(Error::Taken(key.clone())),
        };
        let store = &self.store;
        match store.upload(key, &package.path, package.transfer, expect) {
            Ok(stamp) => {
                let mut record = package.record.clone();
                record.set_indexed_at(jiff::Timestamp::now().as_millisecond());
                let known = KnownPackage {
                    stamp,
                    record: Ok(record),
                };
                state.packages.insert(key.clone(), known);
                Ok(outcome)
            }
            // Someone else took the name meanwhile, perhaps with the same bytes.
            Err(Error::Raced(_)) if store.stamp(key)?.is_some() => {
                self.upload(package, force, state)
            }
            Err(error) => Err(error),
        }
    }

    /// Hashes the file at `key` only if `state` does not know it.
    fn stored_sha256(&self, key: &str, state: &State) -> Result<Option<String>> {
        let Some(stamp) = self.store.stamp(key)? else {
            return Ok(None);
        };
        if let Some(record) = state.record(key, &stamp) {
            return Ok(Some(record.sha256.clone()));
        }
        let sha256 = compute_file_digest::<Sha256>(self.store.local(key)?.path())?;
        Ok(Some(hex::encode(sha256)))
    }

    /// Starts over when another writer changes the patch instructions meanwhile.
    fn save_corrections(&self, package: &Package) -> Result<()> {
        let (subdir, file) = package.key.split_once('/').unwrap_or_default();
        let key = Patches::key(subdir);
        loop {
            let seen = self.store.stamp(&key)?;
            let mut patches = Patches::load(&*self.store, subdir)?;
            patches.correct(file, &package.corrections);
            let bytes = serde_json::to_vec_pretty(&patches).map_err(std::io::Error::from)?;
            match self.store.write(&key, &bytes, Expect::seen(seen.as_ref())) {
                Ok(_) => return Ok(()),
                Err(Error::Raced(_)) if self.store.stamp(&key)? != seen => {}
                Err(error) => return Err(error),
            }
        }
    }

    /// The key of the only package that `[SUBDIR/]FILE` can mean.
    fn find(&self, package: &str) -> Result<String> {
        let file = names::file_name(package);
        if !is_package(file) {
            return Err(Error::Absent(package.to_owned()));
        }
        let named_subdir = package.rsplit('/').nth(1);
        let mut keys = Vec::new();
        for subdir in self.store.list("")?.folders {
            if !is_subdir(&subdir) || named_subdir.is_some_and(|named| named != subdir) {
                continue;
            }
            let key = format!("{subdir}/{file}");
            if self.store.stamp(&key)?.is_some() {
                keys.push(key);
            }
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
