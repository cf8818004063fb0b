//! The three parts of a package's file name: its name, its version and its build string.

use std::collections::BTreeMap;

use rattler_conda_types::NoArchKind;

use crate::dependency::Dependency;
use crate::hash::{BuildString, HASH_MARK, LanguageTag};
use crate::plan::Step;
use crate::problem::Result;
use crate::section::Section;
use crate::validity::{check_build_string, check_name, check_version};
use crate::yaml::{Node, Value};

/// A package whose version starts the build string of those that are built for it, as in `py312`.
struct Tag {
    package: &'static str,
    letters: &'static str,
    places: usize,
}

const TAGS: [Tag; 5] = [
    Tag {
        package: "numpy",
        letters: "np",
        places: 2,
    },
    Tag {
        package: "python",
        letters: "py",
        places: 2,
    },
    Tag {
        package: "perl",
        letters: "pl",
        places: 3,
    },
    Tag {
        package: "lua",
        letters: "lua",
        places: 2,
    },
    Tag {
        package: "r-base",
        letters: "r",
        places: 2,
    },
];

pub(super) fn checked_name(section: &Section) -> Result<String> {
    let name = section.required("name")?;
    check_name(&name)
        .map_err(|rule| section.problem("name", format!("is `{name}`")).remedy(rule))?;
    Ok(name)
}

pub(super) fn checked_version(section: &Section) -> Result<Option<String>> {
    let Some(version) = section.text("version")? else {
        return Ok(None);
    };
    check_version(&version).map_err(|rule| {
        section
            .problem("version", format!("is `{version}`"))
            .remedy(rule)
    })?;
    Ok(Some(version))
}

pub(super) fn build_string(
    build: &Section,
    step: &Step,
    noarch: Option<NoArchKind>,
) -> Result<BuildString> {
    let Some(text) = build.text("string")? else {
        let tags = TAGS.iter().filter_map(|tag| tag.of(step, noarch));
        return Ok(BuildString::Tagged(tags.collect()));
    };
    let explicit = BuildString::Explicit(text);
    let shown = explicit.text(&BTreeMap::new(), 0);
    check_build_string(&shown).map_err(|rule| {
        build
            .problem("string", format!("is `{shown}`"))
            .remedy(rule)
    })?;
    Ok(explicit)
}

/// Only a solve tells the hash, and then only the build string takes it.
pub(super) fn refuse_stray_hash(root: &Section) -> Result<()> {
    let Some(node) = stray_hash(&root.node) else {
        return Ok(());
    };
    let cause = "`PKG_HASH` has a value only in `build/string`";
    let remedy = "write `$PKG_HASH` in a build script, or `pin_subpackage(NAME, exact=True)` for an output's build";
    Err(root.file.problem(node.line, cause).remedy(remedy))
}

/// The first value that holds the hash, other than in a build string or a skipped output.
fn stray_hash(node: &Node) -> Option<&Node> {
    let skip = node.get("build").and_then(|build| build.get("skip"));
    if skip.and_then(Node::boolean) == Some(true) {
        return None;
    }
    match &node.value {
        Value::Text { text, .. } => text.contains(HASH_MARK).then_some(node),
        Value::List(items) => items.iter().find_map(stray_hash),
        Value::Map(entries) => entries
            .iter()
            .filter(|(key, _)| key != "string")
            .find_map(|(_, value)| stray_hash(value)),
    }
}

/// Whether the package is tied to a minor release of numpy, which its build string then shows.
pub(super) fn pins_numpy(step: &Step) -> bool {
    let lists = &step.requirements;
    let mut all = lists.build.iter().chain(&lists.host).chain(&lists.run);
    all.any(|dependency| match dependency {
        Dependency::Pin { call, .. } => call.name == "numpy" && call.max_pin == "x.x",
        _ => dependency.text() == Some("numpy x.x"),
    })
}

impl Tag {
    /// `None` unless the step is both built and run with the package.
    fn of(&self, step: &Step, noarch: Option<NoArchKind>) -> Option<LanguageTag> {
        let lists = &step.requirements;
        let built_with = if lists.host.is_empty() {
            &lists.build
        } else {
            &lists.host
        };
        let is_mine = |dependency: &Dependency| dependency.name() == self.package;
        let requirement = built_with.iter().find(|dependency| is_mine(dependency))?;
        if !lists.run.iter().any(is_mine) || (self.package == "numpy" && !pins_numpy(step)) {
            return None;
        }
        let serves_any_version = self.package == "python" && noarch == Some(NoArchKind::Python);
        let written = requirement.text().and_then(|spec| spec.split(' ').nth(1));
        let version = match written {
            Some(version) if version.starts_with(|c: char| c.is_ascii_digit()) => version,
            _ => step
                .variant
                .get(&self.package.replace('-', "_"))
                .map_or("", String::as_str),
        };
        Some(LanguageTag {
            package: self.package,
            letters: self.letters,
            places: if serves_any_version { 0 } else { self.places },
            version: version.to_owned(),
        })
    }
}
