//! Which variant values reach a step after rendering: through its environment and its requirements.
//!
//! This errs towards finding a use. The build hash has its own scan, in `meta::used`, which must
//! keep conda-build's blind spots.

mod calls;
mod code;

use std::collections::{BTreeSet, HashMap};

use crate::dependency::Dependency;
use crate::folder::RecipeFolder;
use crate::plan::{Language, Script, Step};
use crate::variant::Variant;
use crate::variants::VariantConfig;
use calls::Calls;
pub(crate) use code::{Code, Dialect, compile};

pub(crate) struct Usage<'a> {
    folder: &'a RecipeFolder<'a>,
    /// The keys that have several values. No other can tell variants apart.
    varying: Vec<&'a str>,
    /// By a script's text, since most rows have the same scripts.
    variables: HashMap<String, BTreeSet<String>>,
}

impl<'a> Usage<'a> {
    pub fn new(folder: &'a RecipeFolder<'a>, config: &'a VariantConfig) -> Self {
        let keys = config.values.keys().map(String::as_str);
        Self {
            folder,
            varying: keys.filter(|key| config.varies(key)).collect(),
            variables: HashMap::new(),
        }
    }

    /// The step's values for the varying keys that it uses.
    pub fn values(&mut self, step: &Step) -> Variant {
        let mut used = Variant::new();
        if self.varying.is_empty() {
            return used;
        }
        let read = self.read_by_script(step, self.varying.clone().into_iter());
        for &key in &self.varying {
            if let Some(value) = step.variant.get(key)
                && (pins_requirement(step, key) || read.contains(key))
            {
                used.insert(key.to_owned(), value.clone());
            }
        }
        used
    }

    /// Those of `keys` that the step's script reads.
    pub fn read_by_script<'k>(
        &mut self,
        step: &Step,
        keys: impl Iterator<Item = &'k str>,
    ) -> BTreeSet<&'k str> {
        let Some(script) = &step.script else {
            return BTreeSet::new();
        };
        let read = self
            .variables
            .entry(script.text.clone())
            .or_insert_with(|| variables_with_helpers(script, self.folder));
        // A recipe passes a variable on for the sake of a program that the script starts.
        let is_passed_on = |key: &str| {
            step.script_env
                .iter()
                .any(|(name, value)| name == key && value.is_none())
        };
        keys.filter(|key| {
            is_passed_on(key) || variables_of(key).iter().any(|name| read.contains(*name))
        })
        .collect()
    }
}

/// The variables through which a build script sees a key's value.
fn variables_of(key: &str) -> Vec<&str> {
    match key {
        "python" => vec!["PY_VER", "CONDA_PY", "SP_DIR", "STDLIB_DIR"],
        "numpy" => vec!["NPY_VER", "CONDA_NPY"],
        "perl" | "lua" => Vec::new(),
        _ => vec![key],
    }
}

/// What the script reads, and the files in the recipe's folder that it calls, and so on.
fn variables_with_helpers(script: &Script, folder: &RecipeFolder) -> BTreeSet<String> {
    let dialect = match script.language {
        Language::Bash => Dialect::Shell,
        Language::Batch => Dialect::Batch,
        _ => Dialect::Other,
    };
    let mut variables = BTreeSet::new();
    let mut visited = BTreeSet::new();
    let mut pending = vec![Code::new(&script.text, dialect)];
    while let Some(code) = pending.pop() {
        variables.extend(code.variables().into_iter().map(str::to_owned));
        let calls = Calls::of(&code);
        for path in folder.files() {
            if calls.include(path)
                && visited.insert(path)
                && let Some(text) = folder.read(path)
            {
                pending.push(Code::new(&text, Dialect::of_file(path)));
            }
        }
    }
    variables
}

/// Whether the key gives a bare requirement its version in one of the step's environments.
fn pins_requirement(step: &Step, key: &str) -> bool {
    let is_pinned = |dependency: &Dependency| {
        let pinning = dependency.text().and_then(|spec| step.pinning_key(spec));
        pinning == Some(key)
    };
    let is_mere_tool = step
        .conda_build_rules
        .as_ref()
        .is_some_and(|rules| rules.ignore_build_only_deps.iter().any(|tool| tool == key));
    let requirements = &step.requirements;
    requirements.host.iter().any(is_pinned)
        || (!is_mere_tool && requirements.build.iter().any(is_pinned))
}
