//! The shared libraries of a job's sources that none of its outputs takes.

use std::collections::BTreeSet;
use std::sync::Arc;

use repack_audit::{Binary, Finding, Lint, has_library_name, name_of};

use crate::findings;
use crate::manifest::Manifest;
use crate::phases::lock::{LockedPlan, LockedSource};

/// A library counts as taken if a package has its name or its bytes, or was relocated from it.
pub(crate) fn unclaimed_libraries<'a>(
    plan: &LockedPlan,
    manifests: impl Iterator<Item = &'a Manifest>,
) -> Vec<Finding> {
    let mut taken = BTreeSet::new();
    for manifest in manifests {
        taken.extend(manifest.entries.keys().map(|path| name_of(path)));
        taken.extend(manifest.scans().map(|(_, scan)| scan.sha256.as_str()));
        let origins = manifest
            .entries
            .values()
            .filter_map(|entry| entry.origin.as_ref()?.source_path.as_deref());
        taken.extend(origins.map(name_of));
    }
    // The outputs of a stage share its sources.
    let mut sources: Vec<&Arc<LockedSource>> = Vec::new();
    for source in plan.outputs.iter().flat_map(|output| &output.work.sources) {
        if !sources.iter().any(|known| Arc::ptr_eq(known, source)) {
            sources.push(source);
        }
    }
    let mut found = Vec::new();
    for source in sources {
        for (path, sha256) in &source.inventory {
            if !taken.contains(name_of(path))
                && !taken.contains(sha256.as_str())
                && is_library(source, path)
            {
                found.push(Lint::UnclaimedLibrary.at(
                    path,
                    "is a shared library in the sources that no output takes",
                ));
            }
        }
    }
    // It belongs to no output, so any output may allow it.
    for output in &plan.outputs {
        found = findings::judge(found, &output.solved.output.binaries);
    }
    found
}

fn is_library(source: &LockedSource, path: &str) -> bool {
    match Binary::read(&source.folder.join(path)) {
        Ok(binary) => binary.is_some_and(|binary| binary.is_library),
        // The script moved it, so only its name is left to go by.
        Err(_) => has_library_name(path),
    }
}
