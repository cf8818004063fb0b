//! The functions that conda-build adds to Jinja.

use std::collections::BTreeMap;

use minijinja::value::{Kwargs, Rest, ValueOrKwargs, from_args};
use minijinja::{Environment, Error, Value};
use rattler_conda_types::Subdir;

use crate::dependency::PinCall;
use crate::spec::with_wildcard;
use crate::variant::Variant;

pub(super) fn add(environment: &mut Environment<'static>, variant: &Variant, target: Subdir) {
    for kind in ["compiler", "stdlib"] {
        let variant = variant.clone();
        environment.add_function(kind, move |language: &str| {
            toolchain(kind, language, &variant, target)
        });
    }
    let suffix = cdt_suffix(variant, target);
    // The argument is no package yet: the suffix completes its name.
    environment.add_function("cdt", move |spec: &str| match spec.split_once(' ') {
        Some((name, version)) => format!("{name}{suffix} {version}"),
        None => format!("{spec}{suffix}"),
    });
    environment.add_function("pin_subpackage", |args: Rest<ValueOrKwargs>| {
        pin(true, &["min_pin", "max_pin", "exact"], &args)
    });
    environment.add_function("pin_compatible", |args: Rest<ValueOrKwargs>| {
        pin(
            false,
            &["lower_bound", "upper_bound", "min_pin", "max_pin", "exact"],
            &args,
        )
    });
}

/// The spec of a language's `compiler` or `stdlib`.
fn toolchain(kind: &str, language: &str, variant: &Variant, target: Subdir) -> String {
    let name = variant
        .get(&format!("{language}_{kind}"))
        .map_or(language, String::as_str);
    let version = variant
        .get(&format!("{language}_{kind}_version"))
        .map_or("", String::as_str);
    with_wildcard(format!("{name}_{target} {version}").trim_end())
}

/// What ends the names of the packages that are taken from a Linux distribution, as in `-cos7-aarch64`.
fn cdt_suffix(variant: &Variant, target: Subdir) -> String {
    let native = target.arch().map_or("x86_64", |arch| arch.as_str());
    let oldest = if native == "x86_64" { "cos6" } else { "cos7" };
    let distribution = variant.get("cdt_name").map_or(oldest, String::as_str);
    let architecture = variant.get("cdt_arch").map_or(native, String::as_str);
    format!("-{distribution}-{architecture}")
}

/// The placeholder of a pin. As in Python, each of `parameters` may be given by position or by name.
fn pin(
    sibling: bool,
    parameters: &[&'static str],
    args: &[ValueOrKwargs],
) -> Result<String, Error> {
    let args: Vec<_> = args.iter().map(|arg| Value::clone(arg)).collect();
    let (name, positional, keywords): (&str, &[Value], Kwargs) = from_args(&args)?;
    let mut given = BTreeMap::new();
    for (position, parameter) in parameters.iter().copied().enumerate() {
        if keywords.has(parameter) {
            given.insert(parameter, keywords.get::<Value>(parameter)?);
        } else if let Some(value) = positional.get(position) {
            given.insert(parameter, value.clone());
        }
    }
    keywords.assert_all_used()?;
    let text = |parameter| {
        given
            .get(parameter)
            .filter(|value| value.is_true())
            .map(Value::to_string)
    };
    // An explicit `None` drops the bound, where an absent argument has a default.
    let places = |parameter, default: &str| {
        if given.contains_key(parameter) {
            text(parameter).unwrap_or_default()
        } else {
            default.to_owned()
        }
    };
    let call = PinCall {
        name: name.to_owned(),
        sibling,
        exact: given.get("exact").is_some_and(Value::is_true),
        min_pin: places("min_pin", "x.x.x.x.x.x"),
        max_pin: places("max_pin", "x"),
        lower_bound: text("lower_bound"),
        upper_bound: text("upper_bound"),
    };
    Ok(call.to_placeholder())
}
