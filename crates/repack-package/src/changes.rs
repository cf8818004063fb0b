//! The lines that say how one record departs from another.

use std::collections::{BTreeMap, BTreeSet};

/// Each key of either map, with its value in both.
pub(crate) fn paired<'a, V>(
    before: &'a BTreeMap<String, V>,
    after: &'a BTreeMap<String, V>,
) -> impl Iterator<Item = (&'a str, Option<&'a V>, Option<&'a V>)> {
    let keys: BTreeSet<_> = before.keys().chain(after.keys()).collect();
    keys.into_iter()
        .map(|key| (key.as_str(), before.get(key), after.get(key)))
}

pub(crate) fn change(
    subject: &str,
    before: Option<String>,
    after: Option<String>,
) -> Option<String> {
    let shown = |value: &Option<String>| value.clone().unwrap_or("none".into());
    (before != after).then(|| format!("{subject}: {}, now {}", shown(&before), shown(&after)))
}

/// A line for each path that is new, gone or different, with `label` before it.
pub(crate) fn changed_files<V: PartialEq>(
    label: &str,
    before: &BTreeMap<String, V>,
    after: &BTreeMap<String, V>,
) -> Vec<String> {
    let describe = |(path, before, after): (&str, Option<&V>, Option<&V>)| match (before, after) {
        (None, _) => Some(format!("{label}{path} is new")),
        (_, None) => Some(format!("{label}{path} is gone")),
        _ => (before != after).then(|| format!("{label}{path} differs")),
    };
    paired(before, after).filter_map(describe).collect()
}
