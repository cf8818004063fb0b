//! Dependencies as text.

use rattler_conda_types::{MatchSpec, ParseMatchSpecOptions, RepodataRevision};

use crate::error::{Error, failed};

/// Leniently, since other people's packages supply most of them.
pub fn parse_specs<'a>(
    specs: impl IntoIterator<Item = &'a String>,
) -> Result<Vec<MatchSpec>, Error> {
    let options = ParseMatchSpecOptions::lenient().with_repodata_revision(RepodataRevision::V3);
    let parse = |spec: &String| {
        MatchSpec::from_str(spec, options).map_err(failed(&format!("`{spec}` is not a dependency")))
    };
    specs.into_iter().map(parse).collect()
}
