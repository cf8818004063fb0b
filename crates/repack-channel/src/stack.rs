//! What a stack pins, and what differs between two of its versions.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use repack_gpu::is_slim_build;

#[derive(Debug, PartialEq)]
pub struct StackChange {
    package: String,
    /// The versions. They are equal for another build of the same one.
    before: Option<String>,
    after: Option<String>,
}

impl fmt::Display for StackChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let package = &self.package;
        match (&self.before, &self.after) {
            (Some(before), Some(after)) if before == after => {
                write!(f, "{package} {after}: another build")
            }
            (Some(before), Some(after)) => write!(f, "{package} {before} -> {after}"),
            (Some(before), None) => write!(f, "{package} {before}: removed"),
            (None, after) => write!(
                f,
                "{package} {}: added",
                after.as_deref().unwrap_or_default()
            ),
        }
    }
}

/// The version and the build of each package that `depends` pin.
pub fn pins(depends: &[String]) -> BTreeMap<&str, (&str, &str)> {
    let pins = depends.iter().filter_map(|spec| {
        let (name, rest) = spec.split_once(" ==")?;
        Some((name, rest.split_once(' ')?))
    });
    pins.collect()
}

/// Without the build number too.
fn without_gpus(build: &str) -> &str {
    let parts = if is_slim_build(build) { 3 } else { 2 };
    build.rsplitn(parts, '_').last().unwrap_or(build)
}

/// A slim build counts as the same as its whole build.
pub fn stack_changes(before: &[String], after: &[String]) -> Vec<StackChange> {
    let (before, after) = (pins(before), pins(after));
    let names = BTreeSet::from_iter(before.keys().chain(after.keys()));
    let changes = names.into_iter().filter_map(|name| {
        let (old, new) = (before.get(name), after.get(name));
        let is_same = old
            .zip(new)
            .is_some_and(|(old, new)| old.0 == new.0 && without_gpus(old.1) == without_gpus(new.1));
        (!is_same).then(|| StackChange {
            package: (*name).to_owned(),
            before: old.map(|(version, _)| (*version).to_owned()),
            after: new.map(|(version, _)| (*version).to_owned()),
        })
    });
    changes.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_change_is_told() {
        let before = [
            "a ==1 h1_0",
            "b ==1 h1_0",
            "c ==1 h1_0",
            "d ==1 h1_sm90_0",
            "python 3.12.*",
        ];
        let after = [
            "a ==2 h2_0",
            "b ==1 h2_0",
            "d ==1 h1_0",
            "e ==3 h1_0",
            "python 3.12.*",
        ];
        let changes = stack_changes(&before.map(String::from), &after.map(String::from));
        assert_eq!(
            Vec::from_iter(changes.iter().map(ToString::to_string)),
            [
                "a 1 -> 2",
                "b 1: another build",
                "c 1: removed",
                "e 3: added"
            ]
        );
    }
}
