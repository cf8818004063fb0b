//! Does each library find what it needs when it is opened through a link in another folder?

use crate::lint::{Finding, Lint};
use crate::loader::{Loader, Opened};
use crate::subject::Subject;
use crate::system::is_provided;

pub(super) fn check(subject: &Subject) -> Vec<Finding> {
    let loader = Loader::of(subject);
    let mut findings = Vec::new();
    for (path, binary) in &subject.contents.binaries {
        let ways = loader.ways_to_open(path, binary);
        for link in ways.iter().filter(|opened| opened.name != path) {
            for needed in binary.needed.iter().filter(|name| !is_provided(name)) {
                let search = |opened: &Opened| loader.search(*opened, needed).map(|hit| hit.path);
                // What no way reaches is reported as missing or unreachable.
                if search(link).is_none()
                    && let Some(place) = ways.iter().find_map(search)
                {
                    let message = format!(
                        "opened as {}, it has that folder as $ORIGIN, and does not reach {place}",
                        link.name
                    );
                    findings.push(Lint::UnreachableThroughLink.at(path, message).about(needed));
                }
            }
        }
    }
    findings
}
