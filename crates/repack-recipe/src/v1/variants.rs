//! `variants.yaml`, whose values have types, while ours are text.

use std::collections::BTreeMap;

use rattler_build_jinja::{JinjaConfig, Variable};
use rattler_build_types::NormalizedKey;
use rattler_build_variant_config::VariantConfig as RattlerVariants;
use rattler_conda_types::Subdir;
use serde_yaml::Value;

use crate::problem::{Problem, Result};
use crate::section::Section;
use crate::text::TextFile;
use crate::variant::Variant;
use crate::variants::VariantConfig;
use crate::yaml;

/// Lays a file in the form of `variants.yaml` over `config`.
pub(crate) fn read_variants(
    config: &mut VariantConfig,
    file: &TextFile,
    target: Subdir,
    build: Subdir,
) -> Result<()> {
    let jinja = JinjaConfig {
        target_platform: target,
        host_platform: target,
        build_platform: build,
        ..JinjaConfig::default()
    };
    let root = Section::new(file, "", &yaml::parse(file, &file.lines())?)?;
    let parsed =
        RattlerVariants::from_yaml_str_with_context(&file.text, &jinja).map_err(|cause| {
            Problem::new(&file.path, cause).remedy("give each key a list of values")
        })?;
    for group in parsed.zip_keys.into_iter().flatten() {
        config.zip(group.into_iter().map(|NormalizedKey(key)| key).collect());
    }
    let mut given = BTreeMap::new();
    for (NormalizedKey(key), values) in parsed.variants {
        if values.is_empty() {
            continue;
        }
        let unquoted = values.iter().filter(|value| value.as_str().is_none());
        config
            .unquoted
            .insert(key.clone(), unquoted.map(text_of).collect());
        given.insert(key, values.iter().map(text_of).collect());
    }
    config.overlay(given, |key, cause| root.problem(key, cause))
}

/// One row, with the types that its values had in the variant file.
pub(super) fn typed(variant: &Variant, config: &VariantConfig) -> RattlerVariants {
    let mut variants = RattlerVariants::new();
    for (key, text) in variant {
        if key == "target_platform" {
            continue;
        }
        let value = match typed_value(key, text, config) {
            Value::Bool(flag) => Variable::from(flag),
            Value::Number(number) if let Some(number) = number.as_i64() => Variable::from(number),
            _ => Variable::from_string(text),
        };
        variants.insert(key.as_str(), vec![value]);
    }
    variants
}

pub(crate) fn typed_value(key: &str, text: &str, config: &VariantConfig) -> Value {
    // `None` for a key of `conda_build_config.yaml`, which has booleans but no numbers.
    let was_unquoted = config
        .unquoted
        .get(key)
        .map(|values| values.iter().any(|value| value == text));
    if was_unquoted != Some(false)
        && let Ok(flag) = text.parse::<bool>()
    {
        flag.into()
    } else if was_unquoted == Some(true)
        && let Ok(number) = text.parse::<i64>()
    {
        number.into()
    } else {
        text.into()
    }
}

pub(super) fn text_of(value: &Variable) -> String {
    match value.as_bool() {
        Some(flag) => flag.to_string(),
        None => value.to_string(),
    }
}
