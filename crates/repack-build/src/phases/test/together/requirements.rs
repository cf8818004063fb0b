//! Whether what is installed meets the wheels' requirements, as Python's own tools would see it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use repack_error::Hinted;
use repack_recipe::ProjectTest;
use repack_wheels::distribution_of;

use crate::error::Result;

pub(super) fn check(projects: &[&ProjectTest], prefix: &Path) -> Result<()> {
    let mut installed: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for folder in BTreeSet::from_iter(projects.iter().map(|project| &project.site_packages)) {
        for entry in fs_err::read_dir(prefix.join(folder))? {
            if let Some((name, version)) = distribution_of(&entry?.file_name().to_string_lossy()) {
                installed.entry(name).or_default().push(version);
            }
        }
    }
    let mut faults = Vec::new();
    for ProjectTest { name, needs, .. } in projects {
        if installed
            .get(name)
            .is_some_and(|versions| versions.len() > 1)
        {
            faults.push(format!("a package of the channels brings a second {name}"));
        }
        for (needed, specifiers) in needs {
            let Some(version) = installed.get(needed).and_then(|versions| versions.first()) else {
                faults.push(format!("{name} needs {needed}, which is not installed"));
                continue;
            };
            for unmet in specifiers
                .iter()
                .filter(|specifier| !specifier.contains(version))
            {
                faults.push(format!(
                    "{name} needs {needed}{unmet}, and {version} is installed"
                ));
            }
        }
    }
    if faults.is_empty() {
        return Ok(());
    }
    Err(Hinted::new(
        format!(
            "the installed stack does not meet its requirements:\n  {}",
            faults.join("\n  ")
        ),
        "name those projects too, or pass --self-contained, so that they are converted",
    )
    .into())
}
