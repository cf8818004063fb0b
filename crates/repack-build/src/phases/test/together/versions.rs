//! Whether each project is installed once and in pip's version, as Python's own tools would see it.

use std::collections::BTreeMap;
use std::path::Path;

use repack_error::Hinted;
use repack_recipe::{ProjectTest, StackTest};
use repack_wheels::distribution_of;

use crate::error::Result;

pub(super) fn check(stack: &StackTest, prefix: &Path) -> Result<()> {
    let mut installed: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for entry in fs_err::read_dir(prefix.join(&stack.site_packages))? {
        if let Some((name, version)) = distribution_of(&entry?.file_name().to_string_lossy()) {
            installed.entry(name).or_default().push(version);
        }
    }
    let mut faults = Vec::new();
    for ProjectTest { name, version, .. } in &stack.projects {
        match installed.get(name).map_or(&[][..], Vec::as_slice) {
            [] => faults.push(format!("{name} is not installed")),
            [only] if only == version => {}
            [other] => faults.push(format!("{name} is {other}, not {version}")),
            _ => faults.push(format!("a package of the channels brings a second {name}")),
        }
    }
    if faults.is_empty() {
        return Ok(());
    }
    Err(Hinted::new(
        format!(
            "the installed stack is not what pip would install:\n  {}",
            faults.join("\n  ")
        ),
        "take less from the channels, with --convert or --self-contained",
    )
    .into())
}
