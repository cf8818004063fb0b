//! Lists of dependencies: `requirements`, `run_exports` and `test/requires`.

use std::collections::BTreeMap;

use crate::dependency::{Dependency, Requirements, RunExports};
use crate::problem::{Result, closest};
use crate::section::Section;
use crate::text::TextFile;
use crate::validity::check_spec;
use crate::yaml::Node;

pub(super) struct DependencyReader {
    /// The version of every output, skipped ones too.
    pub versions: BTreeMap<String, String>,
}

impl DependencyReader {
    pub fn list(&self, section: &Section, key: &'static str) -> Result<Vec<Dependency>> {
        let mut dependencies = Vec::new();
        for item in section.items(key) {
            let dependency = Dependency::parse(&section.text_of(key, item)?);
            dependencies.push(self.checked(dependency, section.file, item.line)?);
        }
        Ok(dependencies)
    }

    /// Refuses what cannot be resolved, and turns a range on a sibling into a spec: it needs no solve.
    fn checked(&self, dependency: Dependency, file: &TextFile, line: usize) -> Result<Dependency> {
        match &dependency {
            Dependency::Spec(spec) => {
                let text = spec.text();
                check_spec(text.trim_end_matches(" x.x")).map_err(|rule| {
                    file.problem(line, format!("`{text:.80}` is not a dependency"))
                        .remedy(rule)
                })?;
            }
            Dependency::Pin { call, suffix } if call.sibling => {
                let name = &call.name;
                let Some(version) = self.versions.get(name) else {
                    let cause = format!("pin_subpackage names `{name}`, which is not an output");
                    return Err(file.problem(line, cause).remedy(self.suggest_output(name)));
                };
                if !call.exact {
                    let range = call.constraint(version, "");
                    return Ok(Dependency::parse(&format!("{name} {range}{suffix}")));
                }
            }
            _ => {}
        }
        Ok(dependency)
    }

    fn suggest_output(&self, unknown: &str) -> String {
        let names: Vec<_> = self.versions.keys().map(String::as_str).collect();
        match closest(unknown, names.iter().copied()) {
            Some(name) => format!("did you mean `{name}`?"),
            None => format!("the outputs are {}", names.join(", ")),
        }
    }

    pub fn requirements(&self, section: &Section, build: &Section) -> Result<Requirements> {
        let requirements = Requirements {
            build: self.list(section, "build")?,
            host: self.list(section, "host")?,
            run: self.list(section, "run")?,
            pinned_to_run: pinned_siblings(section, "run")?,
            constraints: self.list(section, "run_constrained")?,
            ignore_exports_named: build.texts("ignore_run_exports")?,
            ignore_exports_from: build.texts("ignore_run_exports_from")?,
        };
        section.warn_unread()?;
        Ok(requirements)
    }

    pub fn run_exports(&self, owner: &Section) -> Result<RunExports> {
        let has_kinds = owner.get("run_exports").is_some_and(Node::is_map);
        if !has_kinds {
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
        kinds.warn_unread()?;
        Ok(exports)
    }
}

fn pinned_siblings(section: &Section, key: &'static str) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for text in section.texts(key)? {
        if let Dependency::Pin { call, .. } = Dependency::parse(&text)
            && call.sibling
        {
            names.push(call.name);
        }
    }
    Ok(names)
}
