//! Writing the derived files whose inputs changed: shards first, so that no index names a missing one.

use std::collections::{BTreeMap, HashSet};
use std::io;

use rayon::prelude::*;
use sha2::{Digest, Sha256};

use super::state::Derived;
use super::{Listed, Snapshot, forms};
use crate::error::Result;
use crate::names::{self, shard_key};
use crate::pages;
use crate::store::{Expect, Store};

/// Clients that hold an older shard index still ask for its shards.
const KEEP_RETIRED_SECONDS: i64 = 7 * 24 * 3600;
/// Forms that other indexers leave, and that clients would prefer although nothing updates them.
const FOREIGN_FORMS: [&str; 5] = [
    "repodata.json.bz2",
    "repodata.jlap",
    "current_repodata.json",
    "current_repodata.json.zst",
    "current_repodata.json.bz2",
];

pub(super) struct Changes {
    pub written: usize,
    pub retired: bool,
}

struct Update<'a> {
    store: &'a dyn Store,
    snapshot: &'a Snapshot,
    before: &'a BTreeMap<String, Derived>,
}

/// A derived file, and whether it had to be written.
type Kept = (String, Derived, bool);

fn digest<'a>(parts: impl IntoIterator<Item = &'a str>) -> String {
    let digest = parts.into_iter().fold(Sha256::new(), |digest, part| {
        digest.chain_update(part).chain_update([0])
    });
    hex::encode(&digest.finalize()[..16])
}

/// The fields hold the package's sha256, which stands for everything else in its record.
fn inputs_of(packages: &[&Listed]) -> String {
    digest(packages.iter().flat_map(|package| {
        [
            package.subdir,
            package.file,
            &package.fields,
            if package.is_removed { "removed" } else { "" },
        ]
    }))
}

fn by_name<'a>(
    packages: impl IntoIterator<Item = &'a Listed<'a>>,
) -> BTreeMap<&'a str, Vec<&'a Listed<'a>>> {
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    packages.into_iter().for_each(|package| {
        groups
            .entry(package.record.name.as_str())
            .or_default()
            .push(package)
    });
    groups
}

pub(super) fn run(
    store: &dyn Store,
    snapshot: &Snapshot,
    listed: &[Listed],
    derived: &mut BTreeMap<String, Derived>,
    retired: &mut BTreeMap<String, i64>,
) -> Result<Changes> {
    let update = Update {
        store,
        snapshot,
        before: derived,
    };
    let (mut kept, mut live_shards) = (Vec::new(), HashSet::new());
    for subdir in &snapshot.subdirs {
        let packages: Vec<_> = listed
            .iter()
            .filter(|package| package.subdir == subdir)
            .collect();
        let groups = by_name(packages.iter().copied());
        let shards = groups
            .par_iter()
            .map(|(name, group)| update.shard(subdir, name, group))
            .collect::<Result<Vec<_>>>()?;
        let hashes: Vec<_> = groups
            .keys()
            .zip(&shards)
            .map(|(name, (_, shard, _))| (*name, shard.sha256.as_str()))
            .collect();
        live_shards.extend(hashes.iter().map(|(_, sha256)| shard_key(subdir, sha256)));
        kept.extend(update.subdir(subdir, &packages, &hashes)?);
        kept.extend(shards);
    }
    kept.extend(update.summaries(listed)?);

    let written = kept.iter().filter(|(.., is_new)| *is_new).count();
    let now: BTreeMap<_, _> = kept.into_iter().map(|(key, file, _)| (key, file)).collect();
    let gone_pages = derived
        .keys()
        .filter(|key| key.starts_with(names::PAGES) && !now.contains_key(*key))
        .cloned();
    let foreign = snapshot
        .subdirs
        .iter()
        .flat_map(|subdir| FOREIGN_FORMS.map(|form| format!("{subdir}/{form}")));
    gone_pages
        .chain(foreign)
        .filter(|key| snapshot.others.contains_key(key))
        .try_for_each(|key| store.delete(&key))?;
    *derived = now;
    let unused = snapshot
        .others
        .keys()
        .filter(|key| names::is_shard_key(key) && !live_shards.contains(*key));
    Ok(Changes {
        written,
        retired: retire(store, unused, retired)?,
    })
}

fn retire<'a>(
    store: &dyn Store,
    unused: impl Iterator<Item = &'a String>,
    retired: &mut BTreeMap<String, i64>,
) -> Result<bool> {
    let (now, before) = (jiff::Timestamp::now().as_second(), std::mem::take(retired));
    for key in unused {
        match before.get(key).copied().unwrap_or(now) {
            since if now - since > KEEP_RETIRED_SECONDS => store.delete(key)?,
            since => drop(retired.insert(key.clone(), since)),
        }
    }
    Ok(*retired != before)
}

impl Update<'_> {
    fn file(
        &self,
        key: String,
        inputs: &str,
        make: impl FnOnce() -> io::Result<Vec<u8>>,
    ) -> Result<Kept> {
        let seen = self.snapshot.others.get(&key);
        if let Some(known) = self
            .before
            .get(&key)
            .filter(|known| known.inputs == inputs && Some(&known.stamp) == seen)
        {
            return Ok((key, known.clone(), false));
        }
        let stamp = self.store.write(&key, &make()?, Expect::seen(seen))?;
        Ok((
            key,
            Derived {
                inputs: inputs.to_owned(),
                stamp,
                sha256: String::new(),
            },
            true,
        ))
    }

    fn shard(&self, subdir: &str, name: &str, packages: &[&Listed]) -> Result<Kept> {
        let (key, inputs) = (format!("{subdir}/shards/{name}"), inputs_of(packages));
        if let Some(known) = self.before.get(&key).filter(|known| {
            known.inputs == inputs
                && self.snapshot.others.get(&shard_key(subdir, &known.sha256)) == Some(&known.stamp)
        }) {
            return Ok((key, known.clone(), false));
        }
        let bytes = forms::shard(packages)?;
        let sha256 = hex::encode(Sha256::digest(&bytes));
        let stamp = self
            .store
            .write(&shard_key(subdir, &sha256), &bytes, Expect::Anything)?;
        Ok((
            key,
            Derived {
                inputs,
                stamp,
                sha256,
            },
            true,
        ))
    }

    fn subdir(
        &self,
        subdir: &str,
        packages: &[&Listed],
        shards: &[(&str, &str)],
    ) -> Result<Vec<Kept>> {
        let inputs = digest(shards.iter().map(|(_, sha256)| *sha256));
        let mut wanted = vec![
            names::REPODATA_ZST,
            names::REPODATA,
            names::SHARD_INDEX,
            names::RUN_EXPORTS,
        ];
        let is_patched = self
            .snapshot
            .inputs
            .contains_key(&format!("{subdir}/{}", names::PATCHES));
        if is_patched
            || self
                .snapshot
                .others
                .contains_key(&format!("{subdir}/{}", names::UNPATCHED))
        {
            wanted.push(names::UNPATCHED);
        }
        let make = |form| match form {
            names::REPODATA_ZST => forms::compress(&forms::repodata(subdir, packages)),
            names::REPODATA => Ok(forms::repodata(subdir, packages)),
            names::SHARD_INDEX => forms::shard_index(subdir, shards),
            names::RUN_EXPORTS => Ok(forms::run_exports(subdir, packages)),
            _ => Ok(forms::unpatched(subdir, packages)),
        };
        wanted
            .into_par_iter()
            .map(|form| self.file(format!("{subdir}/{form}"), &inputs, || make(form)))
            .collect()
    }

    fn summaries(&self, listed: &[Listed]) -> Result<Vec<Kept>> {
        let groups = by_name(listed);
        let page = |(name, group): (&&str, &Vec<&Listed>)| {
            self.file(
                format!("{}/{name}.html", names::PAGES),
                &inputs_of(group),
                || pages::package(name, group),
            )
        };
        let mut kept = groups.par_iter().map(page).collect::<Result<Vec<_>>>()?;
        let inputs = digest(
            kept.iter()
                .map(|(_, page, _)| page.inputs.as_str())
                .chain(self.snapshot.subdirs.iter().map(String::as_str)),
        );
        let summaries = std::cell::LazyCell::new(|| {
            groups
                .par_iter()
                .filter_map(|(_, group)| forms::Summary::of(group))
                .collect::<Vec<_>>()
        });
        let channeldata = self.file(names::CHANNELDATA.into(), &inputs, || {
            forms::channeldata(&self.snapshot.subdirs, &summaries)
        })?;
        let front = if self.may_write_front_page()? {
            Some(self.file(names::FRONT_PAGE.into(), &inputs, || {
                pages::front(&summaries)
            })?)
        } else {
            None
        };
        kept.extend([channeldata].into_iter().chain(front));
        Ok(kept)
    }

    /// A page that someone else put there is kept.
    fn may_write_front_page(&self) -> Result<bool> {
        match self.snapshot.others.get(names::FRONT_PAGE) {
            Some(seen)
                if self
                    .before
                    .get(names::FRONT_PAGE)
                    .is_none_or(|known| known.stamp != *seen) =>
            {
                Ok(self
                    .store
                    .read(names::FRONT_PAGE)?
                    .is_none_or(|page| pages::is_generated(&page)))
            }
            _ => Ok(true),
        }
    }
}
