//! What the test of a stack demands of each project.

use std::collections::BTreeSet;

use repack_recipe::ProjectTest;
use repack_wheels::{Choice, Graph, Named};

use crate::project::{Project, Projects};
use crate::providers::Providers;

/// A project whose files are its wheel's, like those of all that it needs, fails only as it would after pip.
pub(crate) fn project_tests(
    choice: &Choice,
    projects: &Projects,
    graph: &Graph,
    providers: &Providers,
) -> Vec<ProjectTest> {
    let test = |project: &Project| {
        let name = project.name();
        let is_mixed = || {
            let itself = Named::from([(name.clone(), BTreeSet::new())]);
            let needed = graph.reached_from(&itself, &choice.target.markers());
            needed.iter().any(|needed| providers[needed].is_demanded)
        };
        let is_converted = providers[name].package.is_none();
        let is_compiled_anew = !is_converted && !project.is_pure();
        ProjectTest {
            name: name.clone(),
            version: project.version().clone(),
            modules: project.modules.clone(),
            must_import: choice.named.contains_key(name)
                || is_compiled_anew
                || (!choice.from_channels.is_empty() && is_mixed()),
            libraries: project
                .libraries()
                .filter(|_| is_converted)
                .map(str::to_owned)
                .collect(),
        }
    };
    projects.values().map(test).collect()
}
