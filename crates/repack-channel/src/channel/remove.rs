//! Taking packages out of a channel, so that at no moment is one listed and missing.

use std::collections::BTreeSet;

use super::Channel;
use super::change::Change;
use crate::error::Result;
use crate::history::Action;
use crate::index::HeaderChanges;

impl Channel {
    /// Unlists every `[SUBDIR/]FILE`, then deletes them in order. Returns their keys.
    pub fn remove(&self, packages: &[String], who: &str) -> Result<Vec<String>> {
        let folders = self.store.list("")?.folders;
        let found = packages.iter().map(|package| self.find(package, &folders));
        let mut keys = found.collect::<Result<Vec<_>>>()?;
        let mut leaving = BTreeSet::new();
        keys.retain(|key| leaving.insert(key.clone()));
        let mut change = Change::begin(&*self.store)?;
        for key in &keys {
            // Another writer's index, or the next one after a kill, then keeps it out of solves.
            change.set_yanked(key, true)?;
            change.note(who, Action::Removed, key);
        }
        change.index(&HeaderChanges::default(), &leaving)?;
        for key in &keys {
            self.store.delete(key)?;
            change.finish_removal(key)?;
        }
        // In a bucket, another writer may have listed them as yanked meanwhile.
        change.finish()?;
        Ok(keys)
    }
}
