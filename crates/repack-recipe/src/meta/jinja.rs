//! From a recipe's text to its document, through selectors and Jinja with conda-build's globals.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use minijinja::{Environment, Error, ErrorKind, OutputSpanKind, UndefinedBehavior, Value, context};

use super::file_functions::{self, Folders};
use super::{functions, overlay, python_methods};
use crate::context::Context;
use crate::extension::leaves_folder;
use crate::hash::HASH_MARK;
use crate::problem::{Problem, Result};
use crate::request::SourcesAtHand;
use crate::script::SCRIPT_VARIABLES;
use crate::section::Section;
use crate::selector::{self, Namespace};
use crate::text::{Lines, TextFile};
use crate::variant::Variant;
use crate::{nesting, yaml};

const MAX_INSTRUCTIONS: u64 = 1_000_000;
const MAX_RENDERED_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Undefined {
    Fail,
    Tolerate,
}

/// What only a first rendering can tell: `PKG_NAME` and its kin, and `script_env`.
pub(super) type PackageVariables = BTreeMap<String, String>;

/// The recipe's text for one variant.
pub(super) struct Template<'a> {
    context: &'a Context<'a>,
    variant: &'a Variant,
    namespace: Namespace,
    /// The lines that selectors keep.
    pub lines: Lines,
    folders: Folders,
    git_variables: BTreeMap<String, String>,
}

impl<'a> Template<'a> {
    pub fn new(context: &'a Context, variant: &'a Variant) -> Result<Self> {
        let request = context.request;
        let namespace = Namespace::new(
            context.target,
            request.build_platform,
            request.environ,
            variant,
        );
        let lines = selector::filter(context.file, &context.file.lines(), &namespace)?;
        Ok(Self {
            context,
            variant,
            namespace,
            lines,
            folders: Folders {
                recipe: context.file.folder().to_owned(),
                work: None,
                missed_work: Arc::default(),
            },
            git_variables: BTreeMap::new(),
        })
    }

    pub fn read_from(&mut self, sources: &SourcesAtHand) {
        self.folders.work = Some(sources.folder.clone());
        self.git_variables = sources.git_variables.clone();
    }

    /// Whether a rendering has asked for a file of the sources, and had to go without.
    pub fn missed_sources(&self) -> bool {
        self.folders.missed_work.load(Ordering::Relaxed)
    }

    /// Selectors apply a second time, since Jinja may have written some.
    pub fn document(
        &self,
        undefined: Undefined,
        package: &PackageVariables,
    ) -> Result<Section<'a>> {
        let file = self.context.file;
        let rendered = self.render(undefined, package)?;
        let selected = selector::filter(file, &rendered, &self.namespace)?;
        let mut root = yaml::parse(file, &selected)?;
        overlay::apply(&mut root, file, &self.namespace)?;
        Section::new(file, "", &root)
    }

    fn render(&self, undefined: Undefined, package: &PackageVariables) -> Result<Lines> {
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
        let file = self.context.file;
        let line = error.line().unwrap_or(1);
        let imported = error
            .name()
            .filter(|name| file.folder().join(name).is_file());
        let source = error.template_source().unwrap_or(source);
        let problem = |cause: String| match imported {
            Some(name) => Problem::new(&file.folder().join(name), cause),
            None => file.problem(self.lines.origin(line), cause),
        };
        let expression = error
            .range()
            .map_or("", |range| undefined_expression(source, range));
        let lacks_name = matches!(
            error.kind(),
            ErrorKind::UndefinedError | ErrorKind::UnknownFunction
        );
        if lacks_name && let Some((name, remedy)) = functions::refused(expression) {
            return problem(format!("`{name}` is not supported")).remedy(remedy);
        }
        match error.kind() {
            ErrorKind::UndefinedError => {
                let remedy = if expression.starts_with("GIT_") {
                    "the first source must be a git repository, with a tag for `GIT_DESCRIBE_TAG`"
                } else {
                    "set it with `{% set %}` for this platform, or give it a value in a variant file (-m)"
                };
                problem(format!("`{expression}` is undefined")).remedy(remedy)
            }
            ErrorKind::OutOfFuel => problem(format!(
                "Jinja ran past the limit of {MAX_INSTRUCTIONS} steps"
            ))
            .remedy("shorten the loops"),
            kind => {
                let cause = match error.detail() {
                    Some(detail) => format!("Jinja: {kind}: {detail}"),
                    None => format!("Jinja: {kind}"),
                };
                problem(cause).remedy("correct the expression; docs/recipes.md lists the functions")
            }
        }
    }

    /// The selectors' names, then the build's variables, in which variant values are text again.
    fn globals(&self, package: &PackageVariables) -> Value {
        let mut globals: BTreeMap<String, Value> = BTreeMap::new();
        for name in self.namespace.names() {
            let value = match self.namespace.get(name) {
                Some(selector::Value::Bool(flag)) => Value::from(flag),
                Some(selector::Value::Int(number)) => Value::from(number),
                other => Value::from(other.map(|value| value.to_string())),
            };
            globals.insert(name.to_owned(), value);
        }
        let mut environ = self.context.request.environ.clone();
        for (name, value) in self.build_variables(package) {
            globals.insert(name.clone(), Value::from(value.as_str()));
            environ.insert(name, value);
        }
        let environ = Value::from_pairs(environ);
        globals.insert(
            "os".into(),
            context! { environ => environ.clone(), sep => "/", pathsep => ":" },
        );
        globals.insert("environ".into(), environ);
        Value::from_pairs(globals)
    }

    /// What the build script will find in its environment, as far as it is known now.
    fn build_variables(&self, package: &PackageVariables) -> BTreeMap<String, String> {
        let mut variables = self.variant.clone();
        for name in SCRIPT_VARIABLES {
            variables.insert(name.into(), format!("${{{name}}}"));
        }
        variables.extend(self.git_variables.clone());
        variables.extend(package.clone());
        let suffix = if self.context.target.is_windows() {
            ".dll"
        } else {
            ".so"
        };
        variables.insert("SHLIB_EXT".into(), suffix.into());
        variables.insert("PKG_HASH".into(), HASH_MARK.into());
        if let Some(python) = self.variant.get("python") {
            let places: Vec<_> = python.split(['.', ' ']).take(2).collect();
            variables.insert("PY_VER".into(), places.join("."));
            variables.insert("CONDA_PY".into(), places.concat());
        }
        variables
    }

    fn environment(&self, undefined: Undefined) -> Environment<'static> {
        let mut environment = Environment::new();
        environment.set_debug(true);
        environment.set_fuel(Some(MAX_INSTRUCTIONS));
        environment.set_undefined_behavior(match undefined {
            Undefined::Fail => UndefinedBehavior::Strict,
            Undefined::Tolerate => UndefinedBehavior::Chainable,
        });
        environment.set_unknown_method_callback(move |state, value, method, args| {
            if !value.is_undefined() {
                return python_methods::call(state, value, method, args);
            }
            match undefined {
                Undefined::Tolerate => Ok(Value::UNDEFINED),
                Undefined::Fail => Err(ErrorKind::UndefinedError.into()),
            }
        });
        let folder = self.context.file.folder().to_owned();
        let namespace = self.namespace.clone();
        environment.set_loader(move |name| load_template(&folder, name, &namespace));
        functions::add(&mut environment, self.variant, self.context.target);
        file_functions::add(&mut environment, &self.folders);
        environment
    }
}

/// A file of the recipe's folder, with its selectors applied.
fn load_template(
    folder: &Path,
    name: &str,
    namespace: &Namespace,
) -> Result<Option<String>, Error> {
    let path = folder.join(name);
    if leaves_folder(name) || !path.is_file() {
        return Ok(None);
    }
    let selected = TextFile::read(&path).and_then(|file| {
        nesting::check_expressions(&file)?;
        selector::filter(&file, &file.lines(), namespace)
    });
    match selected {
        Ok(lines) => Ok(Some(python_methods::with_percent_as_filter(
            &lines.joined(),
        ))),
        Err(problem) => Err(Error::new(ErrorKind::InvalidOperation, problem.to_string())),
    }
}

/// minijinja points at the filter that met an undefined value, so this steps back to the filter's operand.
fn undefined_expression(source: &str, range: Range<usize>) -> &str {
    let mut before = source.get(..range.start).unwrap_or_default().trim_end();
    let mut expression = source.get(range).unwrap_or_default();
    while let Some(operand) = before.strip_suffix('|').map(str::trim_end) {
        let rest = operand.trim_end_matches(|c: char| c.is_alphanumeric() || "_.".contains(c));
        if rest.len() == operand.len() {
            break;
        }
        expression = &operand[rest.len()..];
        before = rest.trim_end();
    }
    expression
}
