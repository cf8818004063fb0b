//! A page as a server with a policy shows it. Nothing is written, since the policy is that server's alone.

use rattler_conda_types::PackageRecord;
use repack_package::Project;

use super::listed::{Review, by_name};
use super::pages::{self, Graph, Overview};
use super::run::{list, read_new_packages};
use super::snapshot::Snapshot;
use super::state::State;
use crate::entry::Entry;
use crate::error::Result;
use crate::names::{FRONT_PAGE, PAGES};
use crate::store::Store;

/// `None` if repack has not written a page at `key`.
pub(crate) fn reviewed_page(
    store: &dyn Store,
    key: &str,
    review: &dyn Fn(&Entry, &[Project]) -> Review,
) -> Result<Option<Vec<u8>>> {
    if !store.read(key)?.is_some_and(|page| pages::is_ours(&page)) {
        return Ok(None);
    }
    let (mut state, snapshot) = (State::load(store)?, Snapshot::take(store)?);
    state.forget_changed(&snapshot.inputs);
    read_new_packages(store, &snapshot, &mut state)?;
    let mut listed = list(
        store,
        &snapshot,
        &state.packages,
        &state.arrivals,
        &state.sidecars,
    )?;
    for package in &mut listed {
        let entry = Entry {
            key: format!("{}/{}", package.subdir, package.file),
            record: serde_json::from_str::<PackageRecord>(&package.fields)
                .map_err(std::io::Error::from)?,
            is_yanked: package.is_removed,
        };
        package.review = Some(Box::new(review(&entry, &package.record.projects)));
    }
    let groups = by_name(&listed);
    let graph = Graph::new(&groups, &snapshot.subdirs, &state.arrivals);
    let base = state
        .headers
        .get("noarch")
        .and_then(|header| header.base.as_deref());
    if key == FRONT_PAGE {
        let overviews = Vec::from_iter(groups.keys().map(|name| Overview::new(name, &graph)));
        return Ok(Some(pages::front(overviews.iter(), base)?));
    }
    let name = groups
        .keys()
        .find(|name| key == format!("{PAGES}/{name}.html"));
    Ok(name
        .map(|name| Overview::new(name, &graph).page(base))
        .transpose()?)
}
