//! The rows of the variant matrix that a recipe can tell apart.

use std::collections::BTreeSet;
use std::path::Path;
use std::str::FromStr;

use super::config::VariantConfig;
use crate::problem::{Problem, Result};
use crate::variant::Variant;

const MAX_ROWS: usize = 2000;

/// A `--variant` option: keeps the rows whose value is the given one or a refinement of it.
#[derive(Debug, Clone)]
pub struct VariantFilter {
    key: String,
    value: String,
}

impl FromStr for VariantFilter {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let cuda = text
            .strip_prefix("cuda")
            .filter(|version| version.starts_with(|c: char| c.is_ascii_digit()));
        let pair = text
            .split_once('=')
            .or(cuda.map(|version| ("cuda_compiler_version", version)));
        let (key, value) = pair.ok_or("expected KEY=VALUE, or a CUDA version such as cuda12")?;
        Ok(Self {
            key: key.trim().to_owned(),
            value: value.trim().to_owned(),
        })
    }
}

impl VariantFilter {
    fn accepts(&self, value: &str) -> bool {
        value
            .strip_prefix(&self.value)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', ' ']))
    }

    fn check(&self, config: &VariantConfig, recipe: &Path) -> Result<()> {
        let key = &self.key;
        let Some(values) = config.values.get(key) else {
            let remedy = format!(
                "the keys are {}; add others with -m FILE",
                sorted_list(config.values.keys())
            );
            return Err(
                Problem::new(recipe, format!("there is no variant key `{key}`")).remedy(remedy),
            );
        };
        if values.iter().any(|value| self.accepts(value)) {
            return Ok(());
        }
        let remedy = format!(
            "its values are {}; add others with -m FILE",
            sorted_list(values.iter())
        );
        Err(Problem::new(recipe, format!("no variant has {key}={}", self.value)).remedy(remedy))
    }
}

fn sorted_list<'a>(names: impl Iterator<Item = &'a String>) -> String {
    let unique: BTreeSet<_> = names.map(String::as_str).collect();
    Vec::from_iter(unique).join(", ")
}

/// The filtered product of all keys, collapsed onto those that are `mentioned`.
///
/// Several filters for one key keep the rows that any of them accepts. With `lenient`, a filter for
/// a key that the recipe lacks is ignored, so that one option can serve a folder of recipes.
pub(crate) fn rows(
    config: &VariantConfig,
    filters: &[VariantFilter],
    lenient: bool,
    mentioned: impl Fn(&str) -> bool,
    recipe: &Path,
) -> Result<Vec<Variant>> {
    for filter in filters {
        if !lenient || config.values.contains_key(&filter.key) {
            filter.check(config, recipe)?;
        }
    }
    let mut rows = vec![Variant::new()];
    for keys in config.axes(recipe)? {
        let choices = choices(config, &keys, filters, &mentioned);
        if choices.is_empty() {
            let cause = format!(
                "the --variant options leave no row of the zipped keys {}",
                keys.join(", ")
            );
            return Err(
                Problem::new(recipe, cause).remedy("name values that stand in the same row")
            );
        }
        if rows.len() * choices.len() > MAX_ROWS {
            let cause = format!("the variant matrix is over the limit of {MAX_ROWS} rows");
            return Err(Problem::new(recipe, cause)
                .remedy("narrow it with --variant, or zip keys that belong together"));
        }
        rows = product(rows, &choices);
    }
    Ok(rows)
}

/// The values that one axis takes. Of those that agree on the mentioned keys, the first stands for all.
fn choices(
    config: &VariantConfig,
    keys: &[&str],
    filters: &[VariantFilter],
    mentioned: impl Fn(&str) -> bool,
) -> Vec<Variant> {
    let length = config.values[keys[0]].len();
    let visible: Vec<_> = keys
        .iter()
        .filter(|key| length > 1 && mentioned(key))
        .collect();
    let mut seen = BTreeSet::new();
    let mut choices = Vec::new();
    for index in 0..length {
        let value = |key: &str| &config.values[key][index];
        let passes = keys
            .iter()
            .all(|key| passes_filters(filters, key, value(key)));
        if passes && seen.insert(Vec::from_iter(visible.iter().map(|key| value(key)))) {
            choices.push(
                keys.iter()
                    .map(|key| (key.to_string(), value(key).clone()))
                    .collect(),
            );
        }
    }
    choices
}

fn passes_filters(filters: &[VariantFilter], key: &str, value: &str) -> bool {
    let mut own = filters.iter().filter(|filter| filter.key == key).peekable();
    own.peek().is_none() || own.any(|filter| filter.accepts(value))
}

fn product(rows: Vec<Variant>, choices: &[Variant]) -> Vec<Variant> {
    let mut product = Vec::new();
    for row in rows {
        // The last copy is the row itself, which matters since most axes have one choice.
        let copies = std::iter::repeat_n(row, choices.len());
        for (mut copy, choice) in copies.zip(choices) {
            copy.extend(choice.clone());
            product.push(copy);
        }
    }
    product
}
