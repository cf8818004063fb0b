//! The Jinja functions that read a file of the recipe's folder or of its sources.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use minijinja::value::{Object, Rest, Serde, ValueOrKwargs};
use minijinja::{Environment, Error, ErrorKind, State, Value};

use super::arguments::Arguments;
use crate::text::TextFile;

/// Where the functions look.
#[derive(Clone)]
pub(super) struct Folders {
    pub recipe: PathBuf,
    /// `None` until the sources are at hand.
    pub work: Option<PathBuf>,
    /// Set by a call that needed the sources and had none.
    pub missed_work: Arc<AtomicBool>,
}

pub(super) fn add(environment: &mut Environment<'static>, folders: &Folders) {
    let own = folders.clone();
    environment.add_function("load_file_regex", move |args: Rest<ValueOrKwargs>| {
        let args = Arguments::bind(&["load_file", "regex_pattern", "from_recipe_dir"], &args)?;
        match own.read(&args.required("load_file")?, &args)? {
            Some(text) => search(&args.required("regex_pattern")?, &text),
            None => Ok(Value::UNDEFINED),
        }
    });
    let own = folders.clone();
    environment.add_function("load_file_data", move |args: Rest<ValueOrKwargs>| {
        let args = Arguments::bind(&["filename", "fmt", "from_recipe_dir"], &args)?;
        let name = args.required("filename")?;
        let suffix = Path::new(&name).extension().unwrap_or_default();
        let format = args.text("fmt").unwrap_or(suffix.display().to_string());
        match own.read(&name, &args)? {
            Some(text) => parse(&text, &format),
            None => Ok(Value::UNDEFINED),
        }
    });
    environment.add_function("load_str_data", |args: Rest<ValueOrKwargs>| {
        let args = Arguments::bind(&["string", "fmt"], &args)?;
        parse(&args.required("string")?, &args.required("fmt")?)
    });
}

fn invalid(cause: impl ToString) -> Error {
    Error::new(ErrorKind::InvalidOperation, cause.to_string())
}

impl Folders {
    fn read(&self, name: &str, args: &Arguments) -> Result<Option<String>, Error> {
        let (folder, place) = if args.is_true("from_recipe_dir") || name.starts_with('/') {
            (&self.recipe, "the recipe's folder")
        } else if let Some(work) = &self.work {
            (work, "the sources")
        } else {
            self.missed_work.store(true, Ordering::Relaxed);
            return Ok(None);
        };
        let path = folder.join(name);
        if !path.is_file() {
            return Err(invalid(format!("there is no file `{name}` in {place}")));
        }
        Ok(Some(TextFile::read(&path).map_err(invalid)?.text))
    }
}

fn parse(text: &str, format: &str) -> Result<Value, Error> {
    let parsed = match format.to_lowercase().as_str() {
        "json" => serde_json::from_str(text).map_err(invalid),
        "yaml" | "yml" => serde_yaml::from_str(text).map_err(invalid),
        "toml" => toml::from_str(text).map_err(invalid),
        other => Err(invalid(format!("`{other}` is not json, yaml or toml"))),
    };
    // Unlike JSON's values, YAML's keep the order of keys.
    parsed.map(|value: serde_yaml::Value| Value::from(Serde(value)))
}

/// Python's `re.search`.
fn search(pattern: &str, text: &str) -> Result<Value, Error> {
    let mut regex = fancy_regex::Regex::new(pattern).map_err(invalid)?;
    // Python's `$` also matches before a last line end.
    if let Some(start) = pattern
        .strip_suffix('$')
        .filter(|start| !start.ends_with('\\'))
    {
        regex = fancy_regex::Regex::new(&format!(r"{start}(?=$|\n\z)")).map_err(invalid)?;
    }
    let Some(captures) = regex.captures(text).map_err(invalid)? else {
        return Ok(Value::from(()));
    };
    let groups: Vec<_> = captures
        .iter()
        .map(|group| Value::from(group.map(|group| group.as_str())))
        .collect();
    let mut named = BTreeMap::new();
    for (name, group) in regex.capture_names().zip(&groups) {
        if let Some(name) = name {
            named.insert(name.to_owned(), group.clone());
        }
    }
    Ok(Value::from_object(Match { groups, named }))
}

/// Python's `re.Match`.
#[derive(Debug)]
struct Match {
    groups: Vec<Value>,
    named: BTreeMap<String, Value>,
}

impl Object for Match {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        match key.as_str() {
            Some(name) => self.named.get(name).cloned(),
            None => self.groups.get(key.as_usize()?).cloned(),
        }
    }

    fn is_true(self: &Arc<Self>) -> bool {
        true
    }

    fn call_method(
        self: &Arc<Self>,
        _: &mut State,
        method: &str,
        args: &[Value],
    ) -> Result<Value, Error> {
        match (method, args) {
            ("group", []) => Ok(self.groups[0].clone()),
            ("group", [key]) => self
                .get_value(key)
                .ok_or_else(|| invalid(format!("the pattern has no group {key}"))),
            ("groups", []) => Ok(self.groups[1..].iter().cloned().collect()),
            ("groupdict", []) => Ok(Value::from_pairs(self.named.clone())),
            _ => Err(ErrorKind::UnknownMethod.into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_search_gives_what_pythons_does() {
        for (pattern, expression, expected) in [
            (r"v(\d+)\.(\d+)", "m.group(2)", "20"),
            (r"v(\d+)\.(\d+)", "m.groups()|join('-')", "1-20"),
            (r"(?P<major>\d+)", "m['major'] ~ m.group('major')", "11"),
            (r"(?<=v)[\d.]+$", "m[0]", "1.20"),
            (r"absent", "'found' if m else 'not'", "not"),
        ] {
            let found = search(pattern, "tag: v1.20\n").unwrap();
            let template = format!("{{{{ {expression} }}}}");
            let text = Environment::new().render_str(&template, minijinja::context!(m => found));
            assert_eq!(text.unwrap(), expected, "{pattern}");
        }
    }
}
