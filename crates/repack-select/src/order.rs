//! An order in which a channel can gain packages, so that it can be used after each.

use std::collections::{BTreeMap, BTreeSet};

use repack_channel::{Entry, name_in};

/// By names alone. A cycle is cut anywhere.
pub(crate) fn dependencies_first<'a>(
    entries: impl IntoIterator<Item = &'a Entry>,
) -> Vec<&'a Entry> {
    let mut by_name = BTreeMap::<&str, Vec<&Entry>>::new();
    for entry in entries {
        by_name.entry(entry.name()).or_default().push(entry);
    }
    let mut ordered = Vec::new();
    let mut entered = BTreeSet::new();
    // A stack, since a chain of dependencies can be longer than recursion allows.
    let mut steps = Vec::from_iter(by_name.keys().rev().map(|name| Step::Enter(name)));
    while let Some(step) = steps.pop() {
        match step {
            Step::Leave(group) => ordered.extend(group),
            Step::Enter(name) => {
                if let Some(group) = by_name.get(name).filter(|_| entered.insert(name)) {
                    steps.push(Step::Leave(group));
                    let depends = group.iter().flat_map(|entry| &entry.record.depends);
                    steps.extend(depends.map(|spec| Step::Enter(name_in(spec))));
                }
            }
        }
    }
    ordered
}

enum Step<'a, 'group> {
    Enter(&'group str),
    Leave(&'group [&'a Entry]),
}
