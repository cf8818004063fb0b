//! Lists of dependencies: `requirements`, `run_exports` and `test/requires`.

use std::collections::BTreeMap;

use rattler_conda_types::{MatchSpec, ParseStrictness};

use crate::dependency::{Dependency, Requirements, RunExports};
use crate::problem::{Result, closest};
use crate::section::Section;
use crate::yaml::Value;

/// Reads dependencies, knowing the version of every output, skipped ones too.
pub(super) struct DependencyReader(pub BTreeMap<String, String>);

impl DependencyReader {
    pub fn list(&self, section: &Section, key: &'static str) -> Result<Vec<Dependency>> {
        let mut dependencies = Vec::new();
        for item in section.items(key) {
            let problem = |cause: String| section.file.problem(item.line, cause);
            dependencies.push(match Dependency::parse(&section.text_of(key, item)?) {
                Dependency::Spec(spec) => {
                    MatchSpec::from_str(
                        spec.text().trim_end_matches(" x.x"),
                        ParseStrictness::Lenient,
                    )
                    .map_err(|error| {
                        problem(format!("`{}` is not a dependency: {error}", spec.text()))
                            .remedy("write `name`, `name >=1.2,<2` or `name 1.2 build`")
                    })?;
                    Dependency::Spec(spec)
                }
                Dependency::Pin(pin, suffix) if pin.sibling => {
                    let version = self.0.get(&pin.name).ok_or_else(|| {
                        let names = || self.0.keys().map(String::as_str);
                        let remedy = closest(&pin.name, names()).map_or(
                            format!("the outputs are {}", names().collect::<Vec<_>>().join(", ")),
                            |name| format!("did you mean `{name}`?"),
                        );
                        problem(format!(
                            "pin_subpackage names `{}`, which is not an output",
                            pin.name
                        ))
                        .remedy(remedy)
                    })?;
                    match pin.exact {
                        true => Dependency::Pin(pin, suffix),
                        false => Dependency::parse(&format!(
                            "{} {}{suffix}",
                            pin.name,
                            pin.constraint(version, "")
                        )),
                    }
                }
                pin => pin,
            });
        }
        Ok(dependencies)
    }

    pub fn requirements(&self, section: &Section, build: &Section) -> Result<Requirements> {
        let requirements = Requirements {
            build: self.list(section, "build")?,
            host: self.list(section, "host")?,
            run: self.list(section, "run")?,
            constraints: self.list(section, "run_constrained")?,
            ignore_exports_named: build.texts("ignore_run_exports")?,
            ignore_exports_from: build.texts("ignore_run_exports_from")?,
        };
        section.warn_unread();
        Ok(requirements)
    }

    pub fn run_exports(&self, owner: &Section) -> Result<RunExports> {
        if !owner
            .get("run_exports")
            .is_some_and(|node| matches!(node.value, Value::Map(_)))
        {
            return Ok(RunExports {
                weak: self.list(owner, "run_exports")?,
                ..RunExports::default()
            });
        }
        let kinds = owner.section("run_exports")?;
        let exports = RunExports {
            weak: self.list(&kinds, "weak")?,
            strong: self.list(&kinds, "strong")?,
            noarch: self.list(&kinds, "noarch")?,
            weak_constrains: self.list(&kinds, "weak_constrains")?,
            strong_constrains: self.list(&kinds, "strong_constrains")?,
        };
        kinds.warn_unread();
        Ok(exports)
    }
}
