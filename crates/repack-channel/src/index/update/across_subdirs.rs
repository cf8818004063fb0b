//! The derived files that span subdirs: each name's page, `channeldata.json` and the front page.

use std::sync::LazyLock;

use rayon::prelude::*;

use super::derived::{Current, Update, fingerprint, fingerprint_packages};
use crate::error::Result;
use crate::index::forms;
use crate::index::listed::{Listed, by_name};
use crate::index::pages::{self, DESIGN, Graph, Overview};
use crate::index::summary::Summary;
use crate::names::{self, CHANNELDATA, FRONT_PAGE};

/// Without what the page takes from other names.
fn fingerprint_page(packages: &[&Listed], base: Option<&str>) -> String {
    let own = fingerprint_packages(packages);
    let arrivals = packages.iter().filter_map(|package| package.arrival);
    let shown = arrivals.flat_map(|event| [event.package.as_str(), &event.who]);
    fingerprint(
        [own.as_str(), DESIGN.as_str(), base.unwrap_or_default()]
            .into_iter()
            .chain(shown),
    )
}

impl Update<'_> {
    pub(super) fn across_subdirs(&self, listed: &[Listed]) -> Result<Vec<Current>> {
        let groups = by_name(listed);
        let subdirs = &self.snapshot.subdirs;
        let base = self.headers["noarch"].base.as_deref();
        let own_inputs: Vec<_> = groups
            .par_iter()
            .map(|(_, group)| fingerprint_page(group, base))
            .collect();
        let inputs = fingerprint(
            own_inputs
                .iter()
                .chain(subdirs)
                .map(String::as_str)
                .chain([DESIGN.as_str()]),
        );
        let is_same_channel = self
            .before
            .get(CHANNELDATA)
            .is_some_and(|known| known.inputs == inputs);

        // A run that finds no change needs none of it.
        let graph = LazyLock::new(|| Graph::new(&groups, subdirs, self.arrivals));
        let graph = &graph;
        let overview_of = |name| LazyLock::new(move || Overview::new(name, graph));
        let names = Vec::from_iter(groups.keys().map(|name| (*name, overview_of(*name))));
        let pages = names
            .par_iter()
            .zip(&own_inputs)
            .map(|((name, overview), own)| {
                let key = format!("{}/{name}.html", names::PAGES);
                if self.foreign.is_users_page(&key)? {
                    return Ok(None);
                }
                let inputs = match self.before.get(&key) {
                    Some(known) if is_same_channel => known.inputs.clone(),
                    _ => fingerprint([own.as_str(), &overview.hash_of_others().to_string()]),
                };
                self.file(key, &inputs, || overview.page(base)).map(Some)
            });
        let mut files = pages
            .filter_map(Result::transpose)
            .collect::<Result<Vec<_>>>()?;
        for stack in listed
            .iter()
            .filter(|package| package.is_stack() && package.has_lock_file())
        {
            let text = || {
                Ok(stack
                    .origin()
                    .and_then(|origin| origin.lock_file)
                    .unwrap_or_default())
            };
            files.push(self.file(pages::lock_file_key(stack), &stack.record.sha256, text)?);
        }
        let channeldata = || {
            self.file(CHANNELDATA.into(), &inputs, || {
                let summaries = groups
                    .par_iter()
                    .filter_map(|(_, group)| Summary::of(group));
                forms::channeldata(subdirs, &summaries.collect::<Vec<_>>())
            })
        };
        let front_page = || {
            if self.foreign.is_users_page(FRONT_PAGE)? {
                return Ok(None);
            }
            let overviews = names.iter().map(|(_, overview)| &**overview);
            self.file(FRONT_PAGE.into(), &inputs, || pages::front(overviews, base))
                .map(Some)
        };
        let (channeldata, front_page) = rayon::join(channeldata, front_page);
        files.push(channeldata?);
        files.extend(front_page?);
        Ok(files)
    }
}
