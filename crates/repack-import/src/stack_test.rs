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
        let needs_demanded = || {
            let itself = Named::from([(name.clone(), BTreeSet::new())]);
            let needed = graph.reached_from(&itself, &choice.target.markers());
            needed.iter().any(|needed| providers[needed].is_demanded)
        };
        let is_converted = providers[name].package.is_none();
        let is_compiled_anew = !is_converted && !project.is_pure();
        let differs_from_pip =
            is_compiled_anew || (!choice.from_channels.is_empty() && needs_demanded());
        ProjectTest {
            name: name.clone(),
            version: project.version().clone(),
            modules: project.modules.clone(),
            must_import: choice.named.contains_key(name) || differs_from_pip,
            side_modules: match differs_from_pip {
                true => BTreeSet::new(),
                false => side_modules(project),
            },
            libraries: project
                .libraries()
                .filter(|_| is_converted)
                .map(str::to_owned)
                .collect(),
        }
    };
    projects.values().map(test).collect()
}

/// Those beside the module that has the project's name. Without such a module, the members of a shared namespace.
fn side_modules(project: &Project) -> BTreeSet<String> {
    let is_main = |module: &String| module.parse().ok().as_ref() == Some(project.name());
    let has_main = project.modules.iter().any(is_main);
    let is_side = |module: &&String| match has_main {
        true => !is_main(module),
        false => project.modules.len() > 1 && module.contains('.'),
    };
    project.modules.iter().filter(is_side).cloned().collect()
}
