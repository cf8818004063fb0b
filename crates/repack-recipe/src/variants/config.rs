//! Reading variant files and laying one over another.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use rattler_conda_types::Subdir;

use crate::pin::{CondaBuildRules, PinRule};
use crate::problem::{Problem, Result};
use crate::section::Section;
use crate::selector::{self, Namespace};
use crate::text::TextFile;
use crate::yaml::{self, Node, Value};

/// The keys of a variant file that are no variant keys.
const SETTINGS: [&str; 3] = ["extend_keys", "pin_run_as_build", "zip_keys"];
const SAME_LENGTH: &str = "give keys in one `zip_keys` group lists of the same length";

/// Values by key.
type Lists = BTreeMap<String, Vec<String>>;

#[derive(Debug, Clone, Default)]
pub(crate) struct VariantConfig {
    pub values: Lists,
    pub zip_groups: Vec<BTreeSet<String>>,
    /// The `extend_keys`, whose lists accumulate and never multiply builds.
    pub extended: Lists,
    pub pin_run_as_build: BTreeMap<String, PinRule>,
    /// For each key of a `variants.yaml`, the values that it wrote as numbers or booleans.
    pub unquoted: BTreeMap<String, BTreeSet<String>>,
}

impl VariantConfig {
    /// conda-build's defaults. It takes `python` from its own interpreter; repack has none.
    pub fn defaults(target: Subdir) -> Self {
        // Its compilers are those of the machine that runs it, which for Windows packages is a Windows one.
        let [c, cxx] = if target.is_windows() {
            ["vs2022", "vs2022"]
        } else {
            ["gcc", "gxx"]
        };
        let mut config = Self::default();
        for (key, value) in [
            ("python", "3.12"),
            ("numpy", "1.26"),
            ("perl", "5.26.2"),
            ("lua", "5"),
            ("r_base", "3.5"),
            ("cpu_optimization_target", "nocona"),
            ("c_compiler", c),
            ("cxx_compiler", cxx),
            ("fortran_compiler", "gfortran"),
        ] {
            config.values.insert(key.into(), vec![value.into()]);
        }
        config.extended.insert("ignore_version".into(), Vec::new());
        let build_only = vec!["python".into(), "numpy".into()];
        config
            .extended
            .insert("ignore_build_only_deps".into(), build_only);
        for name in ["python", "r-base"] {
            let minor = PinRule {
                min_pin: "x.x".into(),
                max_pin: "x.x".into(),
            };
            config.pin_run_as_build.insert(name.into(), minor);
        }
        config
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
        let selected = selector::filter(file, &file.lines(), namespace)?;
        let root = Section::new(file, "", &yaml::parse(file, &selected)?)?;
        for key in root.texts("extend_keys")? {
            self.extended.entry(key).or_default();
        }
        for (name, rule) in root.section("pin_run_as_build")?.node.entries() {
            self.pin_run_as_build.insert(name.clone(), pin_rule(rule));
        }
        if let Some(groups) = root.get("zip_keys") {
            for group in zip_groups(groups) {
                self.zip(listed(&root, "zip_keys", group)?);
            }
        }
        let mut given = Lists::new();
        for (key, node) in root.node.entries() {
            if SETTINGS.contains(&key.as_str()) || key.starts_with("__") {
                continue;
            }
            if node.items().iter().any(Node::is_map) {
                // Tools keep their own settings in such keys. conda-build edits packaged files by this one.
                if key == "replacements" {
                    file.warn(
                        root.problem(key, "is not applied")
                            .remedy("make those edits in the build script"),
                    );
                }
                continue;
            }
            let values = listed(&root, key, node)?;
            if let Some(accumulated) = self.extended.get_mut(key) {
                accumulated.extend(values);
            } else if !values.is_empty() {
                self.unquoted.remove(key);
                given.insert(key.clone(), values);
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
        mut given: Lists,
        problem: impl Fn(&str, String) -> Problem,
    ) -> Result<()> {
        for group in self.zip_groups.clone() {
            let members = given.extract_if(.., |key, _| group.contains(key)).collect();
            self.overlay_group(&group, members, &problem)?;
        }
        self.values.extend(given);
        Ok(())
    }

    fn overlay_group(
        &mut self,
        group: &BTreeSet<String>,
        given: Lists,
        problem: impl Fn(&str, String) -> Problem,
    ) -> Result<()> {
        let Some((first, first_values)) = given.first_key_value() else {
            return Ok(());
        };
        let length = first_values.len();
        if let Some((key, values)) = given.iter().find(|(_, values)| values.len() != length) {
            let cause = format!(
                "has {} values, but `{first}`, which is zipped with it, has {length}",
                values.len()
            );
            return Err(problem(key, cause).remedy(SAME_LENGTH));
        }
        let others: Vec<_> = group
            .iter()
            .filter(|key| self.values.contains_key(*key) && !given.contains_key(*key))
            .collect();
        let mut other_lengths = others.iter().map(|key| self.values[*key].len());
        let Some(rows) = other_lengths.find(|rows| *rows != length) else {
            self.values.extend(given);
            return Ok(());
        };

        let mut chosen = BTreeSet::new();
        for (choice, value) in first_values.iter().enumerate() {
            let matching: Vec<_> = (0..rows)
                .filter(|row| self.row_has(*row, &given, choice))
                .collect();
            if matching.is_empty() {
                let cause =
                    format!("has the value {value}, which is in no row of its `zip_keys` group");
                return Err(
                    problem(first, cause).remedy(format!("give as many values for {others:?} too"))
                );
            }
            chosen.extend(matching);
        }
        for key in group {
            if let Some(values) = self.values.get_mut(key) {
                *values = chosen
                    .iter()
                    .filter_map(|row| values.get(*row).cloned())
                    .collect();
            }
        }
        Ok(())
    }

    /// Whether the known `row` has, for each key of `given`, the value at `choice`.
    fn row_has(&self, row: usize, given: &Lists, choice: usize) -> bool {
        given.iter().all(|(key, values)| {
            self.values.get(key).and_then(|known| known.get(row)) == Some(&values[choice])
        })
    }

    /// Groups of keys that advance together, unzipped keys standing alone.
    pub fn axes(&self, recipe: &Path) -> Result<Vec<Vec<&str>>> {
        let length = |key: &str| self.values[key].len();
        let mut axes = Vec::new();
        for group in &self.zip_groups {
            let defined = group.iter().filter(|key| self.values.contains_key(*key));
            let keys: Vec<_> = defined.map(String::as_str).collect();
            if keys.iter().any(|key| length(key) != length(keys[0])) {
                let lengths: Vec<_> = keys
                    .iter()
                    .map(|key| format!("{key} has {}", length(key)))
                    .collect();
                let cause = format!(
                    "zipped variant keys differ in length: {}",
                    lengths.join(", ")
                );
                return Err(Problem::new(recipe, cause).remedy(SAME_LENGTH));
            }
            if !keys.is_empty() {
                axes.push(keys);
            }
        }
        for key in self.values.keys() {
            if !self.zip_groups.iter().any(|group| group.contains(key)) {
                axes.push(vec![key.as_str()]);
            }
        }
        Ok(axes)
    }
}

/// A rule is a map of both pins, or one pin that serves as both.
fn pin_rule(rule: &Node) -> PinRule {
    let pin = |key| rule.get(key).unwrap_or(rule).text();
    PinRule {
        min_pin: pin("min_pin").unwrap_or("x.x.x.x.x.x.x").into(),
        max_pin: pin("max_pin").unwrap_or("x").into(),
    }
}

/// `zip_keys` is a list of groups, or one group.
fn zip_groups(node: &Node) -> &[Node] {
    if node
        .items()
        .iter()
        .any(|item| matches!(item.value, Value::List(_)))
    {
        node.items()
    } else {
        std::slice::from_ref(node)
    }
}

/// The values under `key`, without the gaps that selectors leave. A written `null` is a value.
fn listed(root: &Section, key: &str, node: &Node) -> Result<Vec<String>> {
    let is_gap = |item: &Node| item.is_null() && matches!(item.text(), Some("" | "~"));
    let items = node.items().iter().filter(|item| !is_gap(item));
    items.map(|item| root.text_of(key, item)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const ZIPPED: &str = "{a: [1, 2, 3], b: [x, y, x], zip_keys: [a, b]}";

    fn read(files: &[&str]) -> Result<VariantConfig> {
        let nothing = BTreeMap::new();
        let namespace = Namespace::new(Subdir::Linux64, Subdir::Linux64, &nothing, &nothing);
        let mut config = VariantConfig::default();
        for text in files {
            config.read(&TextFile::new(Path::new("variants"), text), &namespace)?;
        }
        config.axes(Path::new("meta.yaml"))?;
        Ok(config)
    }

    #[test]
    fn a_later_file_replaces_lists_or_selects_zipped_rows() {
        for (first, second, expected) in [
            ("{a: [1, 2], b: x}", "{a: 3.10}", "a=3.10 b=x"),
            ("{a: 1}", "a:\n  - 2  # [win]", "a=1"),
            ("{a: 1}", "a:\n  - 2  # [linux]\n  - null", "a=2,null"),
            ("{a: 1}", "{__migrator: {kind: version}}", "a=1"),
            (ZIPPED, "{a: [4, 5, 6]}", "a=4,5,6 b=x,y,x"),
            (ZIPPED, "{a: 9, b: z}", "a=9 b=z"),
            (ZIPPED, "{a: 2}", "a=2 b=y"),
            (ZIPPED, "{a: [3, 2]}", "a=2,3 b=y,x"),
            (ZIPPED, "{b: x}", "a=1,3 b=x,x"),
        ] {
            let values = read(&[first, second]).unwrap().values;
            let lists = values
                .iter()
                .map(|(key, values)| format!("{key}={}", values.join(",")));
            assert_eq!(Vec::from_iter(lists).join(" "), expected, "{second}");
        }
    }

    #[test]
    fn zipped_lists_must_fit_each_other() {
        for (first, second, expected) in [
            (ZIPPED, "{a: 9}", "`a` has the value 9, which is in no row"),
            (ZIPPED, "{a: [1, 2], b: x}", "`b` has 1 values, but `a`"),
            (
                "{a: [1, 2], b: x}",
                "{zip_keys: [a, b]}",
                "a has 2, b has 1",
            ),
        ] {
            let error = read(&[first, second]).unwrap_err().to_string();
            assert!(error.contains(expected), "{second}: {error}");
        }
    }

    #[test]
    fn groups_that_overlap_are_joined() {
        let config = read(&[ZIPPED, "{c: [p, q, r], d: 1, zip_keys: [[b, c]]}"]).unwrap();
        let axes = config.axes(Path::new("meta.yaml")).unwrap();
        assert_eq!(axes, [vec!["a", "b", "c"], vec!["d"]]);
    }

    #[test]
    fn extended_keys_accumulate_and_span_no_axis() {
        let config = read(&["{extend_keys: a, a: [1, 2]}", "{a: 3}"]).unwrap();
        assert_eq!(config.extended("a"), ["1", "2", "3"]);
        assert!(config.values.is_empty());
    }
}
