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
        let subdir = target.as_str();
        let (system, architecture) = subdir.split_once('-').unwrap_or((subdir, ""));
        let derived = DERIVED.map(|name| match name {
            "unix" => target.is_unix(),
            "x86" => matches!(architecture, "32" | "64"),
            "x86_64" => architecture == "64",
            "arm" => subdir.starts_with("linux-arm"),
            _ => name == subdir.replace('-', ""),
        });
        let mut flags: Vec<(String, bool)> =
            (SYSTEMS.into_iter().map(|name| (name, name == system)))
                .chain(ARCHITECTURES.map(|name| (name, name == architecture)))
                .chain(DERIVED.into_iter().zip(derived))
                .chain([("nomkl", false), ("luajit", false)])
                .map(|(name, value)| (name.to_owned(), value))
                .collect();

        // Later entries win: variant keys, then the environment, then the built-in names.
        let mut values: BTreeMap<_, _> = variant
            .iter()
            .map(|(key, value)| (key.clone(), typed(value)))
            .collect();
        values.extend(
            environ
                .iter()
                .map(|(key, value)| (key.clone(), Value::Str(value.clone()))),
        );
        if let Some(py) = two_places(variant.get("python")) {
            values.insert("py".into(), Value::Int(py));
            flags.extend(
                [26, 27]
                    .into_iter()
                    .chain(33..=39)
                    .chain(310..=320)
                    .map(|version| (format!("py{version}"), py == version)),
            );
            flags.extend([("py2k".into(), py < 30), ("py3k".into(), py >= 30)]);
        }
        values.extend(two_places(variant.get("numpy")).map(|np| ("np".into(), Value::Int(np))));
        values.extend(
            flags
                .into_iter()
                .map(|(name, value)| (name, Value::Bool(value))),
        );
        values.insert("build_platform".into(), Value::Str(build.to_string()));
        values.insert("target_platform".into(), Value::Str(subdir.into()));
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

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.values.keys().map(String::as_str)
    }
}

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
