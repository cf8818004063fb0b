//! An index file as the proxy's clients get it. The cache keeps the upstream's own, so new settings need no upstream.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use repack_channel::StoredFile;
use tokio::task::block_in_place;

use super::contents::Contents;
use super::index_file::IndexFile;
use super::relations::Relations;
use super::rewrite;
use crate::repodata;
use crate::view::View;

pub(super) struct Views {
    pub relations: Relations,
    /// Where their files lie, which have no names.
    pub folder: PathBuf,
    pub by_key: Mutex<HashMap<String, Arc<tokio::sync::Mutex<Option<Rewritten>>>>>,
}

pub(super) struct Rewritten {
    /// The sha256 of the upstream's file.
    source: Option<String>,
    view: View,
}

impl Views {
    /// `None` if the upstream has no such file.
    pub async fn of(&self, key: &str, index: &IndexFile) -> io::Result<Option<StoredFile>> {
        match &*index.contents {
            Contents::ShardIndex(_) => {}
            Contents::Repodata(listing) if listing.names_places() => {}
            _ => return Ok(index.unchanged()),
        }
        let slot = {
            let mut by_key = self.by_key.lock().unwrap_or_else(PoisonError::into_inner);
            by_key.entry(key.to_owned()).or_default().clone()
        };
        let mut slot = slot.lock().await;
        let rewritten = match &*slot {
            Some(rewritten) if rewritten.source == index.description.sha256 => rewritten,
            _ => slot.insert(block_in_place(|| self.write(key, index))?),
        };
        Ok(Some(rewritten.view.to_send()))
    }

    fn write(&self, key: &str, index: &IndexFile) -> io::Result<Rewritten> {
        let relate = |kind: &str, path: &str| self.relations.at_proxy(kind, path);
        let view = View::write(&self.folder, key.ends_with(".zst"), |out| {
            match &*index.contents {
                Contents::ShardIndex(_) => rewrite::shard_index(index.decoded(key)?, out, &relate),
                _ => repodata::copy(index.decoded(key)?, out, &relate, &mut |_| Ok(true)),
            }
        })?;
        Ok(Rewritten {
            source: index.description.sha256.clone(),
            view,
        })
    }
}
