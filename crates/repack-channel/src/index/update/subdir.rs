//! The derived files of one subdir: its shards, and the forms of its index.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};
use std::io;
use std::sync::LazyLock;

use rayon::prelude::*;
use repack_digest::sha256_of_bytes;

use super::derived::{Current, Update, fingerprint, fingerprint_packages};
use crate::error::Result;
use crate::index::listed::{Listed, by_name};
use crate::index::state::Derived;
use crate::index::{forms, shards};
use crate::names::{self, shard_key};
use crate::store::Expect;

impl Update<'_> {
    /// A shard is stored under its own hash, so writers cannot conflict over it.
    fn shard(&self, subdir: &str, name: &str, packages: &[&Listed]) -> Result<Current> {
        let key = format!("{subdir}/shards/{name}");
        let inputs = fingerprint_packages(packages);
        if let Some(known) = self.before.get(&key)
            && known.inputs == inputs
            && self.snapshot.others.get(&shard_key(subdir, &known.digest)) == Some(&known.stamp)
        {
            return Ok(Current {
                key,
                derived: known.clone(),
                was_written: false,
                displaced: None,
            });
        }
        let bytes = forms::shard(packages)?;
        let sha256 = sha256_of_bytes(&bytes);
        let stored_as = shard_key(subdir, &sha256);
        let stamp = self.store.write(&stored_as, &bytes, Expect::Anything)?;
        Ok(Current {
            key,
            derived: Derived {
                inputs,
                stamp,
                digest: sha256,
            },
            was_written: true,
            displaced: None,
        })
    }

    /// Updates a subdir's shards and then its indexes, and adds the shards' keys to `live_shards`.
    pub fn subdir(
        &self,
        subdir: &str,
        listed: &[Listed],
        live_shards: &mut HashSet<String>,
    ) -> Result<Vec<Current>> {
        let packages: Vec<_> = listed
            .iter()
            .filter(|package| package.subdir == subdir)
            .collect();
        let groups = by_name(packages.iter().copied());
        let shards = groups
            .par_iter()
            .map(|(name, group)| self.shard(subdir, name, group))
            .collect::<Result<Vec<_>>>()?;
        let mut hashes = BTreeMap::new();
        for (name, shard) in groups.keys().zip(&shards) {
            let sha256 = shard.derived.digest.as_str();
            hashes.insert(*name, sha256);
            live_shards.insert(shard_key(subdir, sha256));
        }
        let mut files = self.indexes(subdir, &packages, &hashes)?;
        files.extend(shards);
        Ok(files)
    }

    /// `hashes` has the sha256 of each name's shard, and so stands for every entry that is not yanked.
    fn indexes(
        &self,
        subdir: &str,
        packages: &[&Listed],
        hashes: &BTreeMap<&str, &str>,
    ) -> Result<Vec<Current>> {
        let header = &self.headers[subdir];
        // A shard has only the name of a yanked package, while other forms describe it.
        let mut yanked: Vec<&str> = Vec::new();
        for package in packages.iter().filter(|package| package.is_removed) {
            yanked.push(&package.unpatched_fields);
            yanked.push(&package.run_exports);
        }
        let has_yanked = !yanked.is_empty();
        let inputs = fingerprint(
            hashes
                .values()
                .copied()
                .chain(yanked)
                .chain([serde_json::json!(header).to_string().as_str()]),
        );
        let mut wanted = vec![
            names::REPODATA_ZST,
            names::REPODATA,
            names::SHARD_INDEX,
            names::RUN_EXPORTS,
            names::CONTENTS,
        ];
        let unpatched = format!("{subdir}/{}", names::UNPATCHED);
        if has_yanked
            || self.snapshot.is_patched(subdir)
            || self.snapshot.others.contains_key(&unpatched)
        {
            wanted.push(names::UNPATCHED);
        }
        let repodata = LazyLock::new(|| forms::repodata(subdir, header, packages));
        let repodata = || {
            repodata
                .as_deref()
                .map_err(|error| io::Error::other(error.to_string()))
        };
        let make = |form| -> io::Result<Cow<[u8]>> {
            Ok(match form {
                names::REPODATA_ZST => shards::compress(repodata()?)?.into(),
                names::REPODATA => repodata()?.into(),
                names::SHARD_INDEX => shards::shard_index(subdir, header, hashes)?.into(),
                names::RUN_EXPORTS => forms::run_exports(subdir, packages).into(),
                names::CONTENTS => forms::contents(packages)?.into(),
                _ => forms::unpatched(subdir, header, packages)?.into(),
            })
        };
        wanted
            .into_par_iter()
            .map(|form| self.file(format!("{subdir}/{form}"), &inputs, || make(form)))
            .collect()
    }
}
