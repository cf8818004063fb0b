//! A turn's edits of the patch instructions. Rewriting that file for each package would cost the square of their number.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use crate::error::Result;
use crate::index::{Patch, Patches};
use crate::store::Store;

#[derive(Default)]
pub(super) struct Corrections {
    by_subdir: BTreeMap<String, Draft>,
}

struct Draft {
    /// With the edits.
    patches: Patches,
    edits: Vec<Edit>,
}

struct Edit {
    file: String,
    drops_old: bool,
    new: Patch,
}

impl Edit {
    /// Says whether that changed anything.
    fn apply(&self, patches: &mut Patches) -> bool {
        let has_dropped = self.drops_old && !patches.take(&self.file).is_empty();
        let has_added = !self.new.is_empty() && patches.correct(&self.file, &self.new);
        has_dropped || has_added
    }
}

impl Corrections {
    fn draft(&mut self, store: &dyn Store, subdir: &str) -> Result<&mut Draft> {
        Ok(match self.by_subdir.entry(subdir.to_owned()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(vacant) => vacant.insert(Draft {
                patches: Patches::load(store, subdir)?,
                edits: Vec::new(),
            }),
        })
    }

    /// Whether `patch` would change the entry at `key`.
    pub fn lack(&mut self, store: &dyn Store, key: &str, patch: &Patch) -> Result<bool> {
        let (subdir, file) = key.split_once('/').unwrap_or_default();
        Ok(!patch.is_empty() && self.draft(store, subdir)?.patches.lack(file, patch))
    }

    pub fn edit(
        &mut self,
        store: &dyn Store,
        key: &str,
        drops_old: bool,
        new: &Patch,
    ) -> Result<()> {
        if !drops_old && new.is_empty() {
            return Ok(());
        }
        let (subdir, file) = key.split_once('/').unwrap_or_default();
        let edit = Edit {
            file: file.to_owned(),
            drops_old,
            new: new.clone(),
        };
        let draft = self.draft(store, subdir)?;
        edit.apply(&mut draft.patches);
        draft.edits.push(edit);
        Ok(())
    }

    /// Applies the edits to the files as they are now, since people write them too.
    pub fn save(&mut self, store: &dyn Store) -> Result<()> {
        for (subdir, Draft { edits, .. }) in self
            .by_subdir
            .iter()
            .filter(|(_, draft)| !draft.edits.is_empty())
        {
            Patches::edit(store, subdir, |patches| {
                edits.iter().filter(|edit| edit.apply(patches)).count() > 0
            })?;
        }
        self.by_subdir.clear();
        Ok(())
    }
}
