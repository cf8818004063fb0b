//! What users do with a channel. Each change ends with the index up to date.

mod add;
mod attest;
mod change;
mod corrections;
mod promote;
mod remove;

use std::path::Path;
use std::sync::Arc;

use repack_package::Project;

pub use add::PublishOptions;
pub use attest::Attested;
use change::Change;
pub use promote::Planned;
pub use remove::Restored;

use crate::entry::Entry;
use crate::error::{Error, Result};
use crate::history::{Action, Event};
use crate::index::{self, HeaderChanges, Indexed, Patch, Patches, Review, State};
use crate::names::{self, is_package, is_subdir};
use crate::package::{Outcome, Package};
use crate::pending::{Effect, Intent};
use crate::reader::IndexReader;
use crate::store::{Bucket, Folder, Incoming, Store, StoredFile};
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
        Change::only_index(&*self.store, changes)
    }

    /// Adds each package that it can, and gives their outcomes in order.
    pub fn publish(
        &self,
        packages: &[Package],
        force: bool,
        who: &str,
    ) -> Result<(Vec<Result<Outcome>>, Indexed)> {
        let from = None;
        self.publish_each(
            packages
                .iter()
                .map(|package| (package, PublishOptions { who, force, from })),
        )
    }

    /// Like [`Channel::publish`], with options for each package.
    pub fn publish_each<'a>(
        &self,
        packages: impl Iterator<Item = (&'a Package, PublishOptions<'a>)>,
    ) -> Result<(Vec<Result<Outcome>>, Indexed)> {
        let mut change = Change::begin(&*self.store)?;
        let outcomes = packages.map(|(package, options)| change.upload(package, options));
        Ok((outcomes.collect(), change.finish()?))
    }

    /// Corrects the entry of the package at `key`, which may be yet to come.
    ///
    /// With a `sha256`, the corrections are for those bytes alone, and wait for them if need be.
    pub fn correct(&self, key: &str, sha256: Option<&str>, patch: &Patch, who: &str) -> Result<()> {
        patch.check(key)?;
        let mut change = Change::begin(&*self.store)?;
        if sha256.is_some() && change.stored_sha256(key)?.as_deref() != sha256 {
            return change.save(&Intent {
                event: Event {
                    sha256: sha256.map(str::to_owned),
                    ..Event::now(who, Action::Corrected, key)
                },
                effect: Effect::Await(patch.clone()),
            });
        }
        change.clear_vacant_name(key)?;
        change.correct(key, patch, who)?;
        change.finish()?;
        Ok(())
    }

    /// For a process that is about to end: a bucket would keep the parts of its unfinished uploads.
    pub fn abort_uploads(&self) {
        self.store.abort_uploads();
    }

    /// Hides `[SUBDIR/]FILE` from solves, or shows it again. Returns its key.
    pub fn set_yanked(&self, package: &str, yanked: bool, who: &str) -> Result<String> {
        let mut change = Change::begin(&*self.store)?;
        let key = self.find(package, &self.store.list("")?.folders)?;
        if !yanked {
            self.check_can_be_shown(&key)?;
        }
        let action = if yanked {
            Action::Yanked
        } else {
            Action::Unyanked
        };
        if change.is_marked(&key)? != yanked {
            change.edit(who, action, &key, Effect::SetYanked(yanked))?;
        }
        change.finish()?;
        Ok(key)
    }

    /// Whether the next index will write the pages anew, because another release made them.
    pub fn has_outdated_pages(&self) -> Result<bool> {
        index::has_outdated_pages(&*self.store)
    }

    /// The page at `key`, made anew with what `review` says of each package. `None` if that is none of repack's pages.
    pub fn reviewed_page(
        &self,
        key: &str,
        review: &dyn Fn(&Entry, &[Project]) -> Review,
    ) -> Result<Option<Vec<u8>>> {
        index::reviewed_page(&*self.store, key, review)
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

    /// Equals an open file's stamp if that is still the one at `key`. `None` for a bucket, which would have to be asked.
    pub fn local_stamp(&self, key: &str) -> Option<String> {
        self.store.local_stamp(key)
    }

    /// The file at `key`, for sending. Ask [`names::labels`] first whether it is public.
    pub async fn open_file(&self, key: &str) -> Result<Option<StoredFile>> {
        self.store.open(key).await
    }

    /// Where to receive packages, so that publishing can move them.
    pub fn incoming(&self) -> Incoming {
        self.store.incoming()
    }

    /// Only people write the `remove` of the patch instructions, so it is theirs to edit.
    fn check_can_be_shown(&self, key: &str) -> Result<()> {
        let (subdir, file) = key.split_once('/').unwrap_or_default();
        if Patches::load(&*self.store, subdir)?.removes(file) {
            let instructions = Patches::key(subdir);
            let cause =
                format!("the `remove` in {instructions} hides it; take it out of that list first");
            return Err(Error::bad_package(key, cause));
        }
        Ok(())
    }

    /// The key of the only package that `[SUBDIR/]FILE` can mean.
    fn find(&self, package: &str, folders: &[String]) -> Result<String> {
        let file = names::file_name(package);
        if !is_package(file) {
            return Err(Error::Absent(package.to_owned()));
        }
        let named_subdir = package.rsplit('/').nth(1);
        let mut keys = Vec::new();
        for subdir in folders {
            if !is_subdir(subdir) || named_subdir.is_some_and(|named| named != subdir) {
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
            _ => Err(Error::ambiguous(package, &keys)),
        }
    }
}
