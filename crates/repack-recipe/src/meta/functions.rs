//! The functions that conda-build adds to Jinja.

use minijinja::value::{Rest, ValueOrKwargs};
use minijinja::{Environment, Error};
use rattler_conda_types::Subdir;

use super::arguments::Arguments;
use crate::dependency::PinCall;
use crate::spec::with_wildcard;
use crate::variant::Variant;

/// conda-build's functions and modules that repack lacks, each with what to do instead.
const REFUSED: [(&str, &str); 7] = [
    ("load_setup_py_data", NO_SETUP_PY),
    ("load_setuptools", NO_SETUP_PY),
    ("load_npm", "write `load_file_data('package.json')`"),
    ("resolved_packages", "name each package in `pin_compatible`"),
    ("ccache", "list `ccache` among the build requirements"),
    ("datetime", NO_CLOCK),
    ("time", NO_CLOCK),
];
const NO_SETUP_PY: &str =
    "rendering runs no script; read the value with `load_file_regex` or `load_file_data`";
const NO_CLOCK: &str = "pass the date in a variable, and read it from `environ`";

/// The name that `text` starts with and its remedy, if repack refuses that name.
pub(super) fn refused(text: &str) -> Option<(&'static str, &'static str)> {
    let name = text.split(['.', '(', ' ']).next()?;
    REFUSED.into_iter().find(|(known, _)| *known == name)
}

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
        pin(
            true,
            &["subpackage_name", "min_pin", "max_pin", "exact"],
            &args,
        )
    });
    environment.add_function("pin_compatible", |args: Rest<ValueOrKwargs>| {
        pin(
            false,
            &[
                "package_name",
                "lower_bound",
                "upper_bound",
                "min_pin",
                "max_pin",
                "exact",
            ],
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

/// The placeholder of a pin. The first of `parameters` is the package's name.
fn pin(
    sibling: bool,
    parameters: &[&'static str],
    args: &[ValueOrKwargs],
) -> Result<String, Error> {
    let args = Arguments::bind(parameters, args)?;
    // An explicit `None` drops the bound, where an absent argument has a default.
    let places = |parameter, default: &str| {
        if args.has(parameter) {
            args.text(parameter).unwrap_or_default()
        } else {
            default.to_owned()
        }
    };
    let call = PinCall {
        name: args.required(parameters[0])?,
        sibling,
        exact: args.is_true("exact"),
        min_pin: places("min_pin", "x.x.x.x.x.x"),
        max_pin: places("max_pin", "x"),
        lower_bound: args.text("lower_bound"),
        upper_bound: args.text("upper_bound"),
    };
    Ok(call.to_placeholder())
}
