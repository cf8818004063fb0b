//! With strict priority, which pixi always has, a channel that has a name hides the other channels' builds of it.

use std::collections::BTreeMap;

use repack_select::Unmet;

use super::location::Location;
use crate::output;

/// Once for each spec.
pub fn warn(unmet: &[Unmet], channel: &Location) {
    let by_spec = BTreeMap::from_iter(unmet.iter().map(|unmet| (unmet.spec, &unmet.package.key)));
    for (spec, key) in by_spec {
        output::warning(format!(
            "{key} needs `{spec}`, but {channel} has only other builds of that name, which hide it from pixi and from \
             clients with strict priority; mirror that spec to it too"
        ));
    }
}
