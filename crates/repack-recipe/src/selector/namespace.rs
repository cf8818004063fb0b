//! The names that selectors can see.

use std::collections::BTreeMap;
use std::sync::Arc;

use rattler_conda_types::Subdir;

use super::value::Value;
use crate::variant::Variant;

const SYSTEMS: [&str; 7] = [
    "linux",
    "osx",
    "win",
    "emscripten",
    "wasi",
    "zos",
    "freebsd",
];
const ARCHITECTURES: [&str; 10] = [
    "aarch64", "arm64", "armv6l", "armv7l", "ppc64", "ppc64le", "riscv64", "s390x", "wasm32", "z",
];
const DERIVED: [&str; 8] = [
    "unix", "linux32", "linux64", "win32", "win64", "x86", "x86_64", "arm",
];

pub(super) fn is_platform_name(name: &str) -> bool {
    SYSTEMS.contains(&name) || ARCHITECTURES.contains(&name) || DERIVED.contains(&name)
}

#[derive(Clone)]
pub(crate) struct Namespace {
    values: BTreeMap<String, Value>,
    environ: Arc<BTreeMap<String, String>>,
}

impl Namespace {
    pub fn new(
        target: Subdir,
        build: Subdir,
        environ: &BTreeMap<String, String>,
        variant: &Variant,
    ) -> Self {
        // Later entries win: variant keys, then the environment, then the built-in names.
        let mut values = BTreeMap::new();
        for (key, value) in variant {
            values.insert(key.clone(), typed(value));
        }
        for (name, value) in environ {
            values.insert(name.clone(), Value::Str(value.clone()));
        }
        add_language_names(&mut values, variant);
        add_platform_names(&mut values, target);
        values.insert("build_platform".into(), Value::Str(build.to_string()));
        Self {
            values,
            environ: Arc::new(environ.clone()),
        }
    }

    pub fn get(&self, name: &str) -> Option<Value> {
        if name == "environ" {
            Some(self.environ())
        } else {
            self.values.get(name).cloned()
        }
    }

    pub fn environ(&self) -> Value {
        Value::Dict(self.environ.clone())
    }

    /// Without the caller's variables.
    pub(super) fn own_names(&self) -> impl Iterator<Item = &str> {
        self.names()
            .filter(|name| is_platform_name(name) || !self.environ.contains_key(*name))
    }

    pub(super) fn set(&mut self, name: &str, value: Value) {
        self.values.insert(name.to_owned(), value);
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.values.keys().map(String::as_str)
    }
}

fn add_platform_names(values: &mut BTreeMap<String, Value>, target: Subdir) {
    let subdir = target.as_str();
    let (system, architecture) = subdir.split_once('-').unwrap_or((subdir, ""));
    for name in SYSTEMS {
        values.insert(name.into(), Value::Bool(name == system));
    }
    for name in ARCHITECTURES {
        values.insert(name.into(), Value::Bool(name == architecture));
    }
    for name in DERIVED {
        let holds = match name {
            "unix" => target.is_unix(),
            "x86" => matches!(architecture, "32" | "64"),
            "x86_64" => architecture == "64",
            "arm" => subdir.starts_with("linux-arm"),
            _ => name == subdir.replace('-', ""),
        };
        values.insert(name.into(), Value::Bool(holds));
    }
    values.insert("target_platform".into(), Value::Str(subdir.into()));
}

fn add_language_names(values: &mut BTreeMap<String, Value>, variant: &Variant) {
    if let Some(py) = two_places(variant.get("python")) {
        values.insert("py".into(), Value::Int(py));
        for version in (26..=27).chain(33..=39).chain(310..=320) {
            values.insert(format!("py{version}"), Value::Bool(py == version));
        }
        values.insert("py2k".into(), Value::Bool(py < 30));
        values.insert("py3k".into(), Value::Bool(py >= 30));
    }
    if let Some(np) = two_places(variant.get("numpy")) {
        values.insert("np".into(), Value::Int(np));
    }
    if let Some(perl) = variant.get("perl") {
        values.insert("pl".into(), Value::Str(perl.clone()));
    }
    values.insert("nomkl".into(), Value::Bool(false));
    let is_luajit = variant.get("lua").is_some_and(|lua| lua.starts_with('2'));
    values.insert("luajit".into(), Value::Bool(is_luajit));
}

/// As conda-build gives variant values to selectors: whole numbers and booleans lose their quotes.
fn typed(value: &str) -> Value {
    match value.to_ascii_lowercase().as_str() {
        "true" => Value::Bool(true),
        "false" => Value::Bool(false),
        _ => value
            .parse()
            .map_or_else(|_| Value::Str(value.to_owned()), Value::Int),
    }
}

/// `3.12.* *_cpython` gives 312.
fn two_places(version: Option<&String>) -> Option<i64> {
    version?
        .split(['.', ' ', '*'])
        .take(2)
        .collect::<String>()
        .parse()
        .ok()
}
