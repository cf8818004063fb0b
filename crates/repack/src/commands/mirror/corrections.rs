//! The dependencies that an explicit list leaves out.
//!
//! A channel often corrects them after the upload. With the packages' own, the copy may have no solution.

use std::collections::BTreeMap;

use anyhow::Result;
use rattler_conda_types::{MatchSpec, PackageName, RepoDataRecord, Subdir};
use repack_channel::{Corrections, IndexReader};
use repack_env::{Channels, Solver};
use repack_http::public_url;
use repack_select::Locked;

use crate::context::{Context, Session};
use crate::output;

/// Asks each package's own channel, unless the lock file has told.
pub(super) fn look_up(wanted: &mut [Locked], session: &Session, context: &Context) -> Result<()> {
    let mut by_origin: BTreeMap<_, Vec<&mut Locked>> = BTreeMap::new();
    for locked in wanted {
        if locked.fields == Corrections::default()
            && let Some(origin) = Origin::of(&locked.location)
        {
            by_origin.entry(origin).or_default().push(locked);
        }
    }
    for (origin, packages) in by_origin {
        let place = format!("{}/{}", public_url(&origin.channel), origin.subdir);
        let consequence = "the copy may lack corrections to the dependencies";
        let records = match origin.records(&packages, session, context) {
            Ok(records) => records,
            // An isolated site could never fetch them, so a failure that may pass must not cost it the corrections.
            Err(error) if !origin.lacks_index(session) => {
                return Err(error.context(format!("cannot look up the corrections in {place}")));
            }
            Err(error) => {
                output::warning(format!(
                    "{consequence}, since {place} has no readable index: {error}"
                ));
                continue;
            }
        };
        for locked in packages {
            let file = locked.file_name();
            match records
                .iter()
                .find(|record| record.identifier.to_string() == file)
            {
                Some(record) => locked.fields = Locked::from(record).fields,
                None => {
                    output::warning(format!("{consequence}, since {place} does not list {file}"))
                }
            }
        }
    }
    Ok(())
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Origin {
    channel: String,
    subdir: Subdir,
}

impl Origin {
    /// `None` unless `location` is a URL like a channel's.
    fn of(location: &str) -> Option<Self> {
        let (folder, _file) = location.rsplit_once('/')?;
        let (channel, subdir) = folder.rsplit_once('/')?;
        let subdir = subdir.parse().ok()?;
        channel.contains("://").then(|| Self {
            channel: channel.to_owned(),
            subdir,
        })
    }

    /// Whether asking again would give no more.
    fn lacks_index(&self, session: &Session) -> bool {
        let fetcher = &session.services.downloads.fetcher;
        let channel = fetcher.mirrored(&format!("{}/", self.channel));
        let is_absent = || {
            IndexReader::at(&channel, fetcher.client.clone())
                .is_channel()
                .is_ok_and(|is_channel| !is_channel)
        };
        fetcher.offline || !channel.starts_with("http") || is_absent()
    }

    /// Every build of the names of `packages`.
    fn records(
        &self,
        packages: &[&mut Locked],
        session: &Session,
        context: &Context,
    ) -> Result<Vec<RepoDataRecord>> {
        let fetcher = &session.services.downloads.fetcher;
        // With the downloads' client, since a server that only the list names must not get REPACK_TOKEN.
        let solver = Solver::new(&Channels {
            client: fetcher.client.clone(),
            cache: session.services.cache.root.clone(),
            names: vec![fetcher.mirrored(&format!("{}/", self.channel))],
            local: None,
            offline: fetcher.offline,
        })?;
        let mut specs = Vec::new();
        for locked in packages {
            // A name may have dashes, and the version and the build string have none.
            if let Some(name) = locked.file_name().rsplitn(3, '-').nth(2) {
                specs.push(MatchSpec::from(name.parse::<PackageName>()?));
            }
        }
        let _phase = session.task.begin("compare", &public_url(&self.channel));
        Ok(context
            .runtime
            .block_on(solver.matching(specs, self.subdir))?)
    }
}
