//! The dependencies that an explicit list leaves out.
//!
//! A channel often corrects them after the upload. With the packages' own, the copy may have no solution.

use std::collections::BTreeMap;
use std::path::Path;

use rattler_conda_types::{MatchSpec, PackageName, RepoDataRecord, Subdir};
use repack_channel::names::package_name;
use repack_channel::{Corrections, IndexReader};
use repack_env::{Channels, Error, Solver};
use repack_http::public_url;
use repack_source::Fetcher;

use crate::lockfile::Locked;

/// The packages of one subdir of one channel, whose lock file has not told their dependencies.
pub struct Uncorrected<'a> {
    channel: String,
    subdir: Subdir,
    packages: Vec<&'a mut Locked>,
}

/// `None` unless `location` is a URL like a channel's.
fn origin_of(location: &str) -> Option<(String, Subdir)> {
    let (folder, _file) = location.rsplit_once('/')?;
    let (channel, subdir) = folder.rsplit_once('/')?;
    let subdir = subdir.parse().ok()?;
    channel
        .contains("://")
        .then(|| (channel.to_owned(), subdir))
}

impl<'a> Uncorrected<'a> {
    pub fn among(wanted: &'a mut [Locked]) -> Vec<Self> {
        let mut by_origin: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for locked in wanted {
            if locked.fields == Corrections::default()
                && let Some(origin) = origin_of(&locked.location)
            {
                by_origin.entry(origin).or_default().push(locked);
            }
        }
        let group = |((channel, subdir), packages)| Self {
            channel,
            subdir,
            packages,
        };
        by_origin.into_iter().map(group).collect()
    }

    /// The subdir's URL, without credentials.
    pub fn place(&self) -> String {
        format!("{}/{}", public_url(&self.channel), self.subdir)
    }

    /// Gives the packages the dependencies that their channel lists, and gives a warning where it lists none.
    pub async fn correct(self, fetcher: &Fetcher, cache: &Path) -> Result<Vec<String>, Error> {
        let place = self.place();
        let consequence = "the copy may lack corrections to the dependencies";
        let records = match self.records(fetcher, cache).await {
            Ok(records) => records,
            // An isolated site could never fetch them, so a failure that may pass must not cost it the corrections.
            Err(error) if !self.lacks_index(fetcher) => return Err(error),
            Err(error) => {
                return Ok(vec![format!(
                    "{consequence}, since {place} has no readable index: {error}"
                )]);
            }
        };
        let mut warnings = Vec::new();
        for locked in self.packages {
            let file = locked.file_name();
            match records
                .iter()
                .find(|record| record.identifier.to_string() == file)
            {
                Some(record) => {
                    let listed = Locked::from(record);
                    (locked.fields, locked.sidecar) = (listed.fields, listed.sidecar);
                }
                None => warnings.push(format!("{consequence}, since {place} does not list {file}")),
            }
        }
        Ok(warnings)
    }

    /// Whether asking again would give no more.
    fn lacks_index(&self, fetcher: &Fetcher) -> bool {
        let channel = fetcher.mirrored(&format!("{}/", self.channel));
        let is_absent = || {
            IndexReader::at(&channel, fetcher.client.clone())
                .is_channel()
                .is_ok_and(|is_channel| !is_channel)
        };
        fetcher.offline || !channel.starts_with("http") || is_absent()
    }

    /// Every build of the packages' names.
    async fn records(&self, fetcher: &Fetcher, cache: &Path) -> Result<Vec<RepoDataRecord>, Error> {
        // With the downloads' client, since a server that only the list names must not get REPACK_TOKEN.
        let solver = Solver::new(&Channels {
            client: fetcher.client.clone(),
            cache: cache.to_owned(),
            names: vec![fetcher.mirrored(&format!("{}/", self.channel))],
            local: None,
            offline: fetcher.offline,
        })?;
        let spec_for = |locked: &&mut Locked| {
            let name = package_name(&locked.file_name()).parse::<PackageName>();
            Some(MatchSpec::from(name.ok()?))
        };
        solver
            .matching(
                self.packages.iter().filter_map(spec_for).collect(),
                self.subdir,
            )
            .await
    }
}
