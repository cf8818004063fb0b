//! Jinja with conda-build's globals and functions.

use std::collections::BTreeMap;

use minijinja::value::{Kwargs, Rest, ValueOrKwargs, from_args};
use minijinja::{Environment, Error, ErrorKind, OutputSpanKind, UndefinedBehavior, Value, context};

use super::python_methods;
use crate::context::Context;
use crate::dependency::PinCall;
use crate::hash::HASH_MARK;
use crate::problem::{Problem, Result};
use crate::selector::{self, Namespace};
use crate::spec::with_wildcard;
use crate::text::{Lines, TextFile};
use crate::variant::Variant;

const MAX_INSTRUCTIONS: u64 = 1_000_000;
const MAX_RENDERED_BYTES: usize = 16 << 20;

/// Paths that exist only once the build runs. They render as shell variables.
const SCRIPT_VARIABLES: [&str; 14] = [
    "PREFIX",
    "BUILD_PREFIX",
    "SRC_DIR",
    "RECIPE_DIR",
    "PYTHON",
    "SP_DIR",
    "STDLIB_DIR",
    "CPU_COUNT",
    "PY_VER",
    "CONDA_PY",
    "LIBRARY_PREFIX",
    "LIBRARY_BIN",
    "LIBRARY_INC",
    "LIBRARY_LIB",
];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Undefined {
    Fail,
    Tolerate,
}

pub(super) struct Template<'a> {
    pub context: &'a Context<'a>,
    pub variant: &'a Variant,
    pub namespace: &'a Namespace,
    pub lines: &'a Lines,
}

impl Template<'_> {
    pub fn render(&self, undefined: Undefined, package: &BTreeMap<&str, String>) -> Result<Lines> {
        let source = python_methods::with_percent_as_filter(&self.lines.joined());
        let environment = self.environment(undefined);
        let (output, spans) = environment
            .template_from_str(&source)
            .and_then(|template| template.render_with_spans(self.globals(package)))
            .map_err(|error| self.explain(&error, &source))?;
        if output.len() > MAX_RENDERED_BYTES {
            return Err(Problem::new(
                &self.context.file.path,
                "the rendered recipe is over the limit of 16 MiB",
            )
            .remedy("shorten its loops"));
        }
        let mut lines = Lines::default();
        let mut offset = 0;
        for line in output.split_inclusive('\n') {
            // A line belongs to the piece of the template that wrote its first word.
            let first_word = offset + line.len() - line.trim_start().len().max(1);
            let index = spans.partition_point(|span| span.output_range().end <= first_word);
            let template_line = match spans.get(index) {
                None => 1,
                Some(span) if matches!(span.kind(), OutputSpanKind::Expression) => span.line(),
                Some(span) => {
                    let start = span.output_range().start.min(first_word);
                    let copied = &output.as_bytes()[start..first_word];
                    span.line() + copied.iter().filter(|byte| **byte == b'\n').count()
                }
            };
            lines.push(
                self.lines.origin(template_line),
                line.trim_end_matches('\n'),
            );
            offset += line.len();
        }
        Ok(lines)
    }

    fn explain(&self, error: &Error, source: &str) -> Problem {
        let expression = error
            .range()
            .and_then(|range| source.get(range))
            .unwrap_or_default();
        let (cause, remedy) = match error.kind() {
            ErrorKind::UndefinedError => (
                format!("`{expression}` is undefined"),
                "set it with `{% set %}` for this platform, or give it a value in a variant file (-m)",
            ),
            ErrorKind::OutOfFuel => (
                format!("Jinja ran past the limit of {MAX_INSTRUCTIONS} steps"),
                "shorten the loops",
            ),
            kind => (
                format!(
                    "Jinja: {kind}{}",
                    error
                        .detail()
                        .map(|detail| format!(": {detail}"))
                        .unwrap_or_default()
                ),
                "correct the expression; docs/recipes.md lists the functions",
            ),
        };
        self.context
            .file
            .problem(self.lines.origin(error.line().unwrap_or(1)), cause)
            .remedy(remedy)
    }

    fn globals(&self, package: &BTreeMap<&str, String>) -> Value {
        let mut globals: BTreeMap<String, Value> = BTreeMap::new();
        for name in self.namespace.names() {
            let value = match self.namespace.get(name) {
                Some(selector::Value::Bool(flag)) => Value::from(flag),
                Some(selector::Value::Int(number)) => Value::from(number),
                other => Value::from(other.map(|value| value.to_string())),
            };
            globals.insert(name.to_owned(), value);
        }
        let shared_library = if self.context.target.is_windows() {
            ".dll"
        } else {
            ".so"
        };
        let mut added = self.variant.clone();
        added.extend(SCRIPT_VARIABLES.map(|name| (name.to_owned(), format!("${{{name}}}"))));
        added.extend(
            package
                .iter()
                .map(|(name, value)| (name.to_string(), value.clone())),
        );
        added.extend([
            ("PKG_HASH".into(), HASH_MARK.into()),
            ("SHLIB_EXT".into(), shared_library.into()),
        ]);
        if let Some(python) = self.variant.get("python") {
            let places: Vec<_> = python.split(['.', ' ']).take(2).collect();
            added.extend([
                ("PY_VER".into(), places.join(".")),
                ("CONDA_PY".into(), places.concat()),
            ]);
        }
        globals.extend(
            added
                .iter()
                .map(|(name, value)| (name.clone(), Value::from(value.as_str()))),
        );
        let environ = Value::from_pairs(
            self.context
                .request
                .environ
                .clone()
                .into_iter()
                .chain(added),
        );
        globals.insert(
            "os".into(),
            context! { environ => environ.clone(), sep => "/" },
        );
        globals.insert("environ".into(), environ);
        Value::from_pairs(globals)
    }

    fn environment(&self, undefined: Undefined) -> Environment<'static> {
        let mut environment = Environment::new();
        environment.set_debug(true);
        environment.set_fuel(Some(MAX_INSTRUCTIONS));
        environment.set_undefined_behavior(if undefined == Undefined::Fail {
            UndefinedBehavior::Strict
        } else {
            UndefinedBehavior::Chainable
        });
        environment.set_unknown_method_callback(move |state, value, method, args| {
            match (value.is_undefined(), undefined) {
                (true, Undefined::Tolerate) => Ok(Value::UNDEFINED),
                (true, Undefined::Fail) => Err(ErrorKind::UndefinedError.into()),
                (false, _) => python_methods::call(state, value, method, args),
            }
        });
        let folder = self.context.file.folder().to_owned();
        environment.set_loader(move |name| {
            let inside = !name.starts_with('/') && !name.split('/').any(|part| part == "..");
            Ok(inside
                .then(|| TextFile::read(&folder.join(name)).ok())
                .flatten()
                .map(|file| file.text))
        });
        let target = self.context.target;
        for kind in ["compiler", "stdlib"] {
            let variant = self.variant.clone();
            environment.add_function(kind, move |language: &str| {
                let fallback = match (kind, language) {
                    ("compiler", "c" | "cxx") if target.is_windows() => "vs2022",
                    ("compiler", "c") => {
                        if target.is_osx() {
                            "clang"
                        } else {
                            "gcc"
                        }
                    }
                    ("compiler", "cxx") => {
                        if target.is_osx() {
                            "clangxx"
                        } else {
                            "gxx"
                        }
                    }
                    ("compiler", "fortran") => "gfortran",
                    _ => language,
                };
                let name = variant
                    .get(&format!("{language}_{kind}"))
                    .map_or(fallback, String::as_str);
                let version = variant
                    .get(&format!("{language}_{kind}_version"))
                    .map_or("", String::as_str);
                with_wildcard(format!("{name}_{target} {version}").trim_end())
            });
        }
        let architecture = target.arch().map_or("x86_64", |arch| arch.as_str());
        let distribution = self.variant.get("cdt_name").map_or(
            if architecture == "x86_64" {
                "cos6"
            } else {
                "cos7"
            },
            String::as_str,
        );
        let cdt_suffix = format!(
            "-{distribution}-{}",
            self.variant
                .get("cdt_arch")
                .map_or(architecture, String::as_str)
        );
        environment.add_function("cdt", move |spec: &str| {
            let (name, version) = spec.split_at(spec.find(' ').unwrap_or(spec.len()));
            format!("{name}{cdt_suffix}{version}")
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
        environment
    }
}

fn pin(
    sibling: bool,
    parameters: &[&'static str],
    args: &[ValueOrKwargs],
) -> Result<String, Error> {
    let args = Vec::from_iter(args.iter().map(|arg| Value::clone(arg)));
    let (name, positional, keywords): (&str, &[Value], Kwargs) = from_args(&args)?;
    let mut given: BTreeMap<_, _> = parameters
        .iter()
        .copied()
        .zip(positional.iter().cloned())
        .collect();
    for parameter in parameters
        .iter()
        .filter(|parameter| keywords.has(parameter))
    {
        given.insert(parameter, keywords.get::<Value>(parameter)?);
    }
    keywords.assert_all_used()?;
    let text = |parameter| {
        given.get(parameter).map(|value| {
            if value.is_true() {
                value.to_string()
            } else {
                String::new()
            }
        })
    };
    let bound = |parameter| text(parameter).filter(|text| !text.is_empty());
    let call = PinCall {
        name: name.to_owned(),
        sibling,
        exact: given.get("exact").is_some_and(Value::is_true),
        min_pin: text("min_pin").unwrap_or("x.x.x.x.x.x".into()),
        max_pin: text("max_pin").unwrap_or("x".into()),
        lower_bound: bound("lower_bound"),
        upper_bound: bound("upper_bound"),
    };
    Ok(call.to_placeholder())
}
