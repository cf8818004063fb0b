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
    pub(crate) key: String,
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
        let list =
            |names: BTreeSet<&String>| names.into_iter().cloned().collect::<Vec<_>>().join(", ");
        let Some(values) = config.values.get(&self.key) else {
            return Err(
                Problem::new(recipe, format!("there is no variant key `{}`", self.key)).remedy(
                    format!(
                        "the keys are {}; add others with -m FILE",
                        list(config.values.keys().collect())
                    ),
                ),
            );
        };
        if values.iter().any(|value| self.accepts(value)) {
            return Ok(());
        }
        Err(Problem::new(
            recipe,
            format!("no variant has {}={}", self.key, self.value),
        )
        .remedy(format!(
            "its values are {}; add others with -m FILE",
            list(values.iter().collect())
        )))
    }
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
    filters
        .iter()
        .filter(|filter| !lenient || config.values.contains_key(&filter.key))
        .try_for_each(|filter| filter.check(config, recipe))?;
    let accepted = |key: &str, value: &str| {
        let mut own = filters.iter().filter(|filter| filter.key == key).peekable();
        own.peek().is_none() || own.any(|filter| filter.accepts(value))
    };
    let mut rows = vec![Variant::new()];
    for keys in config.axes(recipe)? {
        let length = config.values[keys[0]].len();
        let visible: Vec<_> = keys
            .iter()
            .filter(|key| length > 1 && mentioned(key))
            .collect();
        let mut seen = BTreeSet::new();
        let steps: Vec<usize> = (0..length)
            .filter(|step| {
                keys.iter()
                    .all(|key| accepted(key, &config.values[*key][*step]))
            })
            .filter(|step| {
                seen.insert(
                    visible
                        .iter()
                        .map(|key| &config.values[**key][*step])
                        .collect::<Vec<_>>(),
                )
            })
            .collect();
        if steps.is_empty() {
            return Err(Problem::new(
                recipe,
                format!(
                    "the --variant options leave no row of the zipped keys {}",
                    keys.join(", ")
                ),
            )
            .remedy("name values that stand in the same row"));
        }
        if rows.len() * steps.len() > MAX_ROWS {
            return Err(Problem::new(
                recipe,
                format!("the variant matrix is over the limit of {MAX_ROWS} rows"),
            )
            .remedy("narrow it with --variant, or zip keys that belong together"));
        }
        let extend = |mut row: Variant, step: usize| {
            row.extend(
                keys.iter()
                    .map(|key| (key.to_string(), config.values[*key][step].clone())),
            );
            row
        };
        rows = match steps[..] {
            [only] => rows.into_iter().map(|row| extend(row, only)).collect(),
            _ => rows
                .iter()
                .flat_map(|row| steps.iter().map(|step| extend(row.clone(), *step)))
                .collect(),
        };
    }
    Ok(rows)
}
