//! One version of a subdir's index with its verdicts, and the forms that are made from it on first need.

use std::collections::HashMap;
use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use jiff::Timestamp;
use repack_channel::{StoredFile, parse_projects};
use repack_policy::{Policy, Rule};
use tokio::sync::OnceCell;
use tokio::task::block_in_place;

use super::first_seen::FirstSeen;
use super::origin::{Listing, Opened, Origin, reader_of};
use super::shards::Shards;
use super::verdicts::{Judge, Signatures, Verdicts};
use crate::refusal::Refusal;
use crate::repodata;
use crate::view::View;

/// Some file of a large upstream comes of age every few seconds. Judging again then takes at most this share of the time.
const REST_PER_WORK: u32 = 20;

pub(super) struct Judged {
    pub verdicts: Verdicts,
    subdir: String,
    /// Of the index, and of the file with its packages' projects.
    stamps: (String, Option<String>),
    valid_until: Timestamp,
    source_key: String,
    source: View,
    scratch: PathBuf,
    /// By key, each with the stamp of what it was made from.
    forms: tokio::sync::Mutex<HashMap<String, (String, View)>>,
    shards: OnceCell<Arc<Shards>>,
}

/// Keeps one index judged.
#[derive(Default)]
pub(super) struct Slot {
    state: Mutex<State>,
    /// Held while the index is judged.
    signatures: tokio::sync::Mutex<Signatures>,
}

#[derive(Default, Clone)]
struct State {
    judged: Option<Arc<Judged>>,
    /// A client may be in the middle of a solve with the index of these.
    earlier_shards: Option<Arc<Shards>>,
}

fn json_of<'a>(source: &'a View, key: &str) -> io::Result<Box<dyn Read + 'a>> {
    // CEP 36 lets an empty file stand for an empty subdir.
    Ok(match source.is_empty() {
        true => Box::new(&b"{}"[..]),
        false => Box::new(source.decoded(key)?),
    })
}

fn first_seen(
    policy: &Policy,
    origin: Origin,
    subdir: &str,
    now: Timestamp,
) -> io::Result<Option<FirstSeen>> {
    match origin {
        Origin::Proxied(proxy) if policy.has(Rule::MinAge) => {
            FirstSeen::open(&proxy.folder().join(subdir), now).map(Some)
        }
        _ => Ok(None),
    }
}

impl Slot {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Without a look at the origin.
    pub fn last(&self) -> Option<Arc<Judged>> {
        self.state().judged.clone()
    }

    pub fn known_shards(&self) -> Vec<Arc<Shards>> {
        let State {
            judged,
            earlier_shards,
        } = self.state().clone();
        let own = judged.and_then(|judged| judged.shards.get().cloned());
        own.into_iter().chain(earlier_shards).collect()
    }

    /// `None` if the origin has no such index.
    pub async fn current(
        &self,
        policy: &Policy,
        origin: Origin<'_>,
        subdir: &str,
        listing: Listing,
    ) -> Result<Option<Arc<Judged>>, Refusal> {
        let (index, contents) =
            tokio::join!(origin.index(subdir, listing), origin.contents(subdir));
        let (Some(index), contents) = (index?, contents?) else {
            // What appears in a subdir that the channel lacks now will be new.
            if listing == Listing::Live
                && policy.has(Rule::MinAge)
                && origin.index("noarch", listing).await?.is_some()
            {
                block_in_place(|| {
                    first_seen(policy, origin, subdir, Timestamp::now())?
                        .map(FirstSeen::save)
                        .transpose()
                })?;
            }
            return Ok(None);
        };
        let stamps = (
            index.file.stamp.clone(),
            contents
                .as_ref()
                .map(|contents| contents.file.stamp.clone()),
        );
        let mut signatures = self.signatures.lock().await;
        if let Some(judged) = self
            .last()
            .filter(|judged| judged.stamps == stamps && Timestamp::now() < judged.valid_until)
        {
            return Ok(Some(judged));
        }
        let (start, now) = (Instant::now(), Timestamp::now());
        let (source, verdicts) = block_in_place(|| {
            let source = origin.copy_of(index.file)?;
            let projects =
                contents.map(|Opened { key, file }| parse_projects(&key, reader_of(file)));
            let judge = Judge {
                policy,
                subdir,
                projects: projects.transpose()?.flatten().unwrap_or_default(),
                first_seen: first_seen(policy, origin, subdir, now)?,
                now,
            };
            let verdicts = judge.judge_all(io::BufReader::new(json_of(&source, &index.key)?))?;
            Ok::<_, Refusal>((source, verdicts))
        })?;
        let rested = now + start.elapsed() * REST_PER_WORK;
        let verdicts = verdicts
            .check_signatures(policy, origin, subdir, &mut signatures)
            .await;
        let judged = Arc::new(Judged {
            valid_until: verdicts
                .expiry
                .map_or(Timestamp::MAX, |expiry| expiry.max(rested)),
            verdicts,
            subdir: subdir.to_owned(),
            stamps,
            source_key: index.key,
            source,
            scratch: origin.scratch(),
            forms: Default::default(),
            shards: OnceCell::new(),
        });
        let earlier_shards = self.known_shards().into_iter().next();
        *self.state() = State {
            judged: Some(judged.clone()),
            earlier_shards,
        };
        Ok(Some(judged))
    }
}

impl Judged {
    /// The index without what it denies, or what `also` does. It is compressed if `key` says so.
    pub async fn repodata(&self, key: &str, also: Option<&Self>) -> io::Result<StoredFile> {
        let inputs = also.map(Self::version).unwrap_or_default();
        let write = || self.filtered(key, json_of(&self.source, &self.source_key)?, also);
        self.form(key, inputs, write).await
    }

    /// Another file with repodata's layout, without the denied packages.
    pub async fn companion(
        &self,
        origin: Origin<'_>,
        key: &str,
        file: StoredFile,
    ) -> io::Result<StoredFile> {
        let stamp = file.stamp.clone();
        self.form(key, stamp, || {
            self.filtered(key, origin.copy_of(file)?.decoded(key)?, None)
        })
        .await
    }

    /// Changes whenever a verdict may have.
    pub fn version(&self) -> String {
        let (index, projects) = &self.stamps;
        format!(
            "{index} {} {}",
            projects.as_deref().unwrap_or_default(),
            self.valid_until
        )
    }

    fn filtered(&self, key: &str, json: impl Read, also: Option<&Self>) -> io::Result<View> {
        let is_denied = |file: &str| {
            [self]
                .into_iter()
                .chain(also)
                .any(|judged| judged.verdicts.denies(file))
        };
        View::write(&self.scratch, key.ends_with(".zst"), |out| {
            repodata::copy(
                io::BufReader::new(json),
                out,
                &|_, path| Some(path.to_owned()),
                &mut |item| Ok(!is_denied(item.file)),
            )
        })
    }

    async fn form(
        &self,
        key: &str,
        inputs: String,
        write: impl FnOnce() -> io::Result<View>,
    ) -> io::Result<StoredFile> {
        let mut forms = self.forms.lock().await;
        if forms.get(key).is_none_or(|(known, _)| *known != inputs) {
            forms.insert(key.to_owned(), (inputs, block_in_place(write)?));
        }
        Ok(forms[key].1.to_send())
    }

    pub async fn shards(&self) -> io::Result<&Arc<Shards>> {
        let write = || {
            let json = io::BufReader::new(json_of(&self.source, &self.source_key)?);
            Shards::write(json, &self.subdir, &self.verdicts, &self.scratch).map(Arc::new)
        };
        self.shards
            .get_or_try_init(async || block_in_place(write))
            .await
    }
}
