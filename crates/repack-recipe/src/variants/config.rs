//! Reading variant files and laying one over another.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::pin::{CondaBuildRules, PinRule};
use crate::problem::{Problem, Result};
use crate::section::Section;
use crate::selector::{self, Namespace};
use crate::text::TextFile;
use crate::yaml::{self, Node, Value};

#[derive(Debug, Clone, Default)]
pub(crate) struct VariantConfig {
    pub values: BTreeMap<String, Vec<String>>,
    pub zip_groups: Vec<BTreeSet<String>>,
    /// The `extend_keys`, whose lists accumulate and never multiply builds.
    pub extended: BTreeMap<String, Vec<String>>,
    pub pin_run_as_build: BTreeMap<String, PinRule>,
    /// The keys and values that `variants.yaml` wrote as numbers, which `recipe.yaml` sees as such.
    pub unquoted: BTreeMap<String, BTreeSet<String>>,
}

impl VariantConfig {
    /// conda-build's defaults. It takes `python` from its own interpreter; repack has none.
    pub fn defaults() -> Self {
        let lists = |entries: &[(&str, &[&str])]| {
            entries
                .iter()
                .map(|(key, values)| {
                    (
                        key.to_string(),
                        values.iter().map(ToString::to_string).collect(),
                    )
                })
                .collect()
        };
        let minor = PinRule {
            min_pin: "x.x".into(),
            max_pin: "x.x".into(),
        };
        Self {
            values: lists(&[
                ("python", &["3.12"]),
                ("numpy", &["1.26"]),
                ("perl", &["5.26.2"]),
                ("lua", &["5"]),
                ("r_base", &["3.5"]),
                ("cpu_optimization_target", &["nocona"]),
            ]),
            zip_groups: Vec::new(),
            unquoted: BTreeMap::new(),
            extended: lists(&[
                ("ignore_version", &[]),
                ("ignore_build_only_deps", &["python", "numpy"]),
            ]),
            pin_run_as_build: [("python".into(), minor.clone()), ("r-base".into(), minor)].into(),
        }
    }

    pub fn extended(&self, key: &str) -> &[String] {
        self.extended.get(key).map_or(&[], Vec::as_slice)
    }

    /// Whether the key has more than one value.
    pub fn varies(&self, key: &str) -> bool {
        let values = self.values.get(key);
        values.is_some_and(|values| values.iter().any(|value| *value != values[0]))
    }

    pub fn conda_build_rules(&self) -> CondaBuildRules {
        CondaBuildRules {
            pin_run_as_build: self.pin_run_as_build.clone(),
            ignore_build_only_deps: self.extended("ignore_build_only_deps").to_vec(),
        }
    }

    /// Lays a file in the form of `conda_build_config.yaml` over what has been read so far.
    pub fn read(&mut self, file: &TextFile, namespace: &Namespace) -> Result<()> {
        let root = Section::new(
            file,
            "",
            &yaml::parse(file, &selector::filter(file, &file.lines(), namespace)?)?,
        )?;
        for key in root.texts("extend_keys")? {
            self.extended.entry(key).or_default();
        }
        for (name, rule) in root.section("pin_run_as_build")?.node.entries() {
            let pin = |key, default: &str| {
                rule.get(key)
                    .unwrap_or(rule)
                    .text()
                    .unwrap_or(default)
                    .to_owned()
            };
            self.pin_run_as_build.insert(
                name.clone(),
                PinRule {
                    min_pin: pin("min_pin", "x.x.x.x.x.x.x"),
                    max_pin: pin("max_pin", "x"),
                },
            );
        }
        let texts = |key: &str, node: &Node| -> Result<Vec<String>> {
            let deselected = |item: &&Node| item.is_null() && matches!(item.text(), Some("" | "~"));
            node.items()
                .iter()
                .filter(|item| !deselected(item))
                .map(|item| root.text_of(key, item))
                .collect()
        };
        if let Some(groups) = root.get("zip_keys") {
            let nested = groups
                .items()
                .iter()
                .any(|item| matches!(item.value, Value::List(_)));
            for group in if nested {
                groups.items()
            } else {
                std::slice::from_ref(groups)
            } {
                self.zip(texts("zip_keys", group)?);
            }
        }
        let mut given = BTreeMap::new();
        for (key, node) in root.node.entries() {
            if ["extend_keys", "pin_run_as_build", "zip_keys"].contains(&key.as_str())
                || key.starts_with("__")
            {
                continue;
            }
            let values = texts(key, node)?;
            match self.extended.get_mut(key) {
                Some(accumulated) => accumulated.extend(values),
                None if values.is_empty() => {}
                None => drop(given.insert(key.clone(), values)),
            }
        }
        self.overlay(given, |key, cause| root.problem(key, cause))
    }

    /// Makes `keys` advance together, joining any groups that they already belong to.
    pub fn zip(&mut self, keys: Vec<String>) {
        let mut joined: BTreeSet<_> = keys.into_iter().collect();
        let overlapping: Vec<_> = self
            .zip_groups
            .extract_if(.., |group| !group.is_disjoint(&joined))
            .collect();
        joined.extend(overlapping.into_iter().flatten());
        self.zip_groups.push(joined);
    }

    /// Replaces lists. A list of another length for only some keys of a zipped group selects rows.
    pub fn overlay(
        &mut self,
        mut given: BTreeMap<String, Vec<String>>,
        problem: impl Fn(&str, String) -> Problem,
    ) -> Result<()> {
        for group in &self.zip_groups {
            let members: Vec<_> = given.extract_if(.., |key, _| group.contains(key)).collect();
            let Some((first, first_values)) = members.first() else {
                continue;
            };
            let length = first_values.len();
            if let Some((key, values)) = members.iter().find(|(_, values)| values.len() != length) {
                let cause = format!(
                    "has {} values, but `{first}`, which is zipped with it, has {length}",
                    values.len()
                );
                return Err(problem(key, cause)
                    .remedy("give keys in one `zip_keys` group lists of the same length"));
            }
            let others: Vec<_> = group
                .iter()
                .filter(|key| {
                    self.values.contains_key(*key) && !members.iter().any(|(name, _)| name == *key)
                })
                .collect();
            let Some(rows) = others
                .iter()
                .map(|key| self.values[*key].len())
                .find(|rows| *rows != length)
            else {
                self.values.extend(members);
                continue;
            };
            let is_chosen = |row: usize, choice: usize| {
                members.iter().all(|(key, values)| {
                    self.values.get(key).and_then(|known| known.get(row)) == Some(&values[choice])
                })
            };
            if let Some(choice) =
                (0..length).find(|choice| !(0..rows).any(|row| is_chosen(row, *choice)))
            {
                let cause = format!(
                    "has the value {}, which is in no row of its `zip_keys` group",
                    first_values[choice]
                );
                return Err(
                    problem(first, cause).remedy(format!("give as many values for {others:?} too"))
                );
            }
            let keep: Vec<_> = (0..rows)
                .filter(|row| (0..length).any(|choice| is_chosen(*row, choice)))
                .collect();
            for (_, values) in self
                .values
                .iter_mut()
                .filter(|(key, _)| group.contains(*key))
            {
                *values = keep
                    .iter()
                    .filter_map(|row| values.get(*row).cloned())
                    .collect();
            }
        }
        self.values.extend(given);
        Ok(())
    }

    /// Groups of keys that advance together, unzipped keys standing alone.
    pub fn axes(&self, recipe: &Path) -> Result<Vec<Vec<&str>>> {
        let mut axes = Vec::new();
        for group in &self.zip_groups {
            let keys: Vec<_> = group
                .iter()
                .filter(|key| self.values.contains_key(*key))
                .map(String::as_str)
                .collect();
            if keys
                .windows(2)
                .any(|pair| self.values[pair[0]].len() != self.values[pair[1]].len())
            {
                let lengths: Vec<_> = keys
                    .iter()
                    .map(|key| format!("{key} has {}", self.values[*key].len()))
                    .collect();
                return Err(Problem::new(
                    recipe,
                    format!(
                        "zipped variant keys differ in length: {}",
                        lengths.join(", ")
                    ),
                )
                .remedy("give keys in one `zip_keys` group lists of the same length"));
            }
            axes.extend((!keys.is_empty()).then_some(keys));
        }
        let alone = self
            .values
            .keys()
            .filter(|key| !self.zip_groups.iter().any(|group| group.contains(*key)));
        axes.extend(alone.map(|key| vec![key.as_str()]));
        Ok(axes)
    }
}
