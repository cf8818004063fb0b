//! The packages that write some of a wheel's files, and so must not be installed beside it.

use std::collections::{BTreeMap, BTreeSet};

use pep508_rs::PackageName;
use rattler_conda_types::RepoDataRecord;
use repack_build::parallel;
use repack_channel::name_in;

use crate::error::{Error, Result};
use crate::output_channel::{OutputChannel, is_converted};
use crate::project::{Files, Project};
use crate::upstream::{
    LOOK_UPS_AT_ONCE, Upstream, likely_names, name_of, needs_python, version_in,
};

/// Words of a project's name that only tell its builds apart, as in `opencv-python-headless`.
const FLAVOURS: [&str; 4] = ["binary", "contrib", "headless", "python"];

/// What the channels have under a project's name.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Namesake {
    None,
    SameProject,
    Unrelated,
}

/// The channels' own packages that a converted wheel must reckon with.
pub(crate) struct RelatedPackages {
    pub namesake: Namesake,
    pub rivals: BTreeSet<String>,
}

fn newest_of_each(mut records: Vec<RepoDataRecord>) -> BTreeMap<String, RepoDataRecord> {
    records.sort_by(|a, b| a.package_record.cmp(&b.package_record));
    let named = records
        .into_iter()
        .map(|record| (name_of(&record).to_owned(), record));
    named.collect()
}

impl RelatedPackages {
    /// Looks under the project's name and under those of its modules, as `onnxruntime-gpu` needs.
    pub fn of(project: &Project, upstream: &Upstream) -> Result<Self> {
        let own_name = project.name().as_ref();
        let plain = Vec::from_iter(own_name.split('-').filter(|word| !FLAVOURS.contains(word)));
        let modules = project
            .modules
            .iter()
            .flat_map(|module| module.parse::<PackageName>());
        let mut bases = vec![own_name.to_owned(), plain.join("-")];
        bases.extend(modules.map(|module| module.to_string()));
        let names = BTreeSet::from_iter(bases.iter().flat_map(|base| likely_names(base)));
        let mut records = upstream.matching(&Vec::from_iter(names))?;
        records.retain(|record| !is_converted(&record.package_record));
        let newest = newest_of_each(records);

        let mut rivals = BTreeSet::new();
        for (name, record) in newest.iter().filter(|(_, record)| needs_python(record)) {
            let theirs = upstream.files(record)?;
            let is_shared = |path: &String| theirs.contains_key(path) && project.is_code(path);
            if version_in(&theirs, project).is_some() || project.paths.iter().any(is_shared) {
                rivals.insert(name.clone());
            }
        }
        // As `matplotlib` does with `matplotlib-base`, a namesake may leave the files to a part.
        let has_rival_part = |record: &RepoDataRecord| {
            let mut needed = record.package_record.depends.iter();
            needed.any(|spec| rivals.contains(name_in(spec)))
        };
        let namesake = match newest.get(own_name) {
            None => Namesake::None,
            Some(record) if rivals.contains(own_name) || has_rival_part(record) => {
                Namesake::SameProject
            }
            Some(_) => Namesake::Unrelated,
        };
        Ok(Self { namesake, rivals })
    }
}

/// The wheels that earlier imports converted, whose names may be anything.
pub(crate) struct EarlierWheels<'a> {
    channel: &'a OutputChannel,
    /// Of the newest build of each name.
    files: Vec<(String, Files)>,
}

impl<'a> EarlierWheels<'a> {
    pub fn read(channel: &'a OutputChannel, upstream: &Upstream) -> Result<Self> {
        let names = BTreeSet::from_iter(channel.wheels().map(|entry| entry.name().to_owned()));
        let mut records = upstream.matching(&Vec::from_iter(names))?;
        records.retain(|record| is_converted(&record.package_record));
        let read = |(name, record)| Ok::<_, Error>((name, upstream.files(&record)?));
        let files = parallel::map(newest_of_each(records), LOOK_UPS_AT_ONCE, read)?;
        Ok(Self { channel, files })
    }

    /// Those with other code at one of the project's paths, unless they keep out its package `own_name` already.
    pub fn rivals_of(&self, project: &Project, own_name: &str) -> Vec<String> {
        let mut own = project.files();
        own.retain(|path, _| project.is_code(path));
        let overwrites = |theirs: &Files| {
            let mut files = own.iter();
            files.any(|(path, sha256)| theirs.get(path).is_some_and(|theirs| theirs != sha256))
        };
        let keeps_out = |name: &str| {
            let builds = self.channel.wheels().filter(|entry| entry.name() == name);
            let mut constraints = builds.flat_map(|entry| &entry.record.constrains);
            constraints.any(|spec| name_in(spec) == own_name)
        };
        let all = self.files.iter();
        let rivals =
            all.filter(|(name, theirs)| name != own_name && overwrites(theirs) && !keeps_out(name));
        rivals.map(|(name, _)| name.clone()).collect()
    }
}
