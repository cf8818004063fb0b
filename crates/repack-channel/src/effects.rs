//! What adding packages means for a channel's clients, beyond having them.

use std::collections::{BTreeMap, BTreeSet};

use crate::error::Result;
use crate::index::Patch;
use crate::reader::IndexReader;

/// A package that is about to be added, or found to be there already.
pub struct Offer<'a> {
    pub key: &'a String,
    pub sha256: &'a str,
    pub patch: &'a Patch,
}

/// By key, how the entries change of those packages that the channel has, because of the corrections that come along.
pub fn entry_changes<'a>(
    channel: &IndexReader,
    offers: impl Iterator<Item = Offer<'a>>,
) -> Result<BTreeMap<String, Vec<String>>> {
    let corrected = Vec::from_iter(offers.filter(|offer| !offer.patch.is_empty()));
    let present = channel.patches(corrected.iter().map(|offer| offer.key))?;
    let mut differing = BTreeMap::new();
    for (offer, old) in corrected.into_iter().zip(present) {
        if *offer.patch != old {
            differing.insert(offer.key, (offer, old));
        }
    }
    let mut changes = BTreeMap::new();
    if differing.is_empty() || !channel.is_channel()? {
        return Ok(changes);
    }
    for entry in channel.entries_with_yanked()? {
        if let Some((offer, old)) = differing.get(&entry.key)
            && entry.sha256().as_deref() == Some(offer.sha256)
        {
            changes.insert(entry.key, offer.patch.changes(old, &entry.record));
        }
    }
    changes.retain(|_, changes| !changes.is_empty());
    Ok(changes)
}

/// A warning for each of `keys` that the channel has, but that no solve can choose.
pub fn hidden_among<'a>(
    channel: &IndexReader,
    keys: impl Iterator<Item = &'a String>,
) -> Result<Vec<String>> {
    let keys = BTreeSet::from_iter(keys);
    let subdirs = BTreeSet::from_iter(keys.iter().filter_map(|key| key.split('/').next()));
    let mut warnings = Vec::new();
    for subdir in subdirs {
        for key in channel
            .withdrawn(subdir)?
            .iter()
            .filter(|key| keys.contains(key))
        {
            warnings.push(format!(
                "{key} is yanked or revoked in the channel, so no solve chooses it; `repack unyank` lifts a yank"
            ));
        }
    }
    Ok(warnings)
}
