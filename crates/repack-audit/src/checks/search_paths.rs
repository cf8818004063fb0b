//! Does each entry of each search path move with the prefix?

use crate::lint::{Finding, Lint};
use crate::paths::expand_origin;
use crate::subject::Subject;

pub(super) fn check(subject: &Subject) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (path, binary) in &subject.contents.binaries {
        for entry in binary.search_path() {
            let is_replaced = subject.contents.under_placeholder(path, entry).is_some();
            if is_replaced || expand_origin(entry, "").is_some() {
                continue;
            }
            let message = if entry.is_empty() {
                "its search path has an empty entry, which means the current folder".into()
            } else {
                format!("its search path has `{entry}`, which does not follow the prefix")
            };
            findings.push(Lint::UnsafeSearchPath.at(path, message).about(entry));
        }
    }
    findings
}
