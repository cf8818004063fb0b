//! The variables that scripts see, as conda-build sets them.

use std::collections::BTreeMap;
use std::path::Path;

use rattler_conda_types::{RepoDataRecord, Subdir};
use repack_env::{Finished, Shell};
use repack_recipe::Step;

use crate::legacy::error::{Error, Result};
use crate::legacy::workshop::{Workshop, this_platform};

const PASSED_THROUGH: [&str; 17] = [
    "PATH",
    "HOME",
    "LANG",
    "LC_ALL",
    "MAKEFLAGS",
    "TMPDIR",
    "SOURCE_DATE_EPOCH",
    "CUDA_VISIBLE_DEVICES",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "no_proxy",
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CPU_COUNT",
];
const SECRET_WORDS: [&str; 7] = [
    "TOKEN",
    "SECRET",
    "PASSWORD",
    "PASSWD",
    "KEY",
    "CREDENTIAL",
    "AUTH",
];

/// The environment of one script.
#[derive(Default)]
pub(crate) struct Variables {
    values: BTreeMap<String, String>,
    secrets: repack_http::Secrets,
}

/// The names and values of the step's `script_env` entries whose names suggest a secret.
pub(crate) fn secrets<'a>(
    step: &'a Step,
    environ: &'a BTreeMap<String, String>,
) -> impl Iterator<Item = (&'a str, &'a str)> {
    let is_secret = |part: &str| {
        SECRET_WORDS
            .iter()
            .any(|word| part.trim_end_matches('S').ends_with(word))
    };
    let named = step
        .script_env
        .iter()
        .filter(move |(name, _)| name.to_uppercase().split('_').any(is_secret));
    // A value as short as `false` is a switch, and masking it would only garble the text.
    named
        .filter_map(|(name, value)| {
            Some((
                name.as_str(),
                value.as_ref().or(environ.get(name))?.as_str(),
            ))
        })
        .filter(|(_, value)| value.len() > 5)
}

/// `X.Y` of the environment's Python.
pub(crate) fn python_version(records: &[RepoDataRecord]) -> Option<String> {
    let python = records
        .iter()
        .find(|record| record.package_record.name.as_normalized() == "python")?;
    python
        .package_record
        .version
        .as_major_minor()
        .map(|(major, minor)| format!("{major}.{minor}"))
}

impl Variables {
    pub fn set(&mut self, name: &str, value: impl ToString) -> &mut Self {
        self.values.insert(name.to_owned(), value.to_string());
        self
    }

    /// What build and test scripts have in common.
    pub fn new(
        environ: &BTreeMap<String, String>,
        prefix: &Path,
        installed: &[RepoDataRecord],
        target: Subdir,
    ) -> Self {
        let (mut variables, prefix) = (Self::default(), prefix.display());
        let arch = target.as_str().rsplit('-').next().unwrap_or_default();
        variables
            .set("PREFIX", &prefix)
            .set("CONDA_BUILD", 1)
            .set("PYTHONNOUSERSITE", 1)
            .set("ARCH", arch)
            .set("SUBDIR", target);
        variables
            .set("target_platform", target)
            .set("build_platform", this_platform())
            .set(
                "SHLIB_EXT",
                if target.is_windows() { ".dll" } else { ".so" },
            );
        variables.set(
            "CPU_COUNT",
            std::thread::available_parallelism().map_or(1, usize::from),
        );
        variables
            .set("PKG_CONFIG_PATH", format!("{prefix}/lib/pkgconfig"))
            .set("CMAKE_GENERATOR", "Unix Makefiles");
        variables
            .set("PIP_NO_BUILD_ISOLATION", "False")
            .set("PIP_NO_DEPENDENCIES", "True")
            .set("PIP_IGNORE_INSTALLED", "True")
            .set("PIP_NO_INDEX", "True");
        if target.is_windows() {
            for (name, folder) in [
                ("PREFIX", ""),
                ("BIN", "/bin"),
                ("INC", "/include"),
                ("LIB", "/lib"),
            ] {
                variables.set(
                    &format!("LIBRARY_{name}"),
                    format!("{prefix}/Library{folder}"),
                );
            }
        }
        if let Some(version) = python_version(installed) {
            variables
                .set("PYTHON", format!("{prefix}/bin/python"))
                .python(&version, &prefix.to_string(), target);
        }
        variables.values.extend(
            PASSED_THROUGH
                .iter()
                .filter_map(|name| Some((name.to_string(), environ.get(*name)?.clone()))),
        );
        variables
    }

    fn python(&mut self, version: &str, prefix: &str, target: Subdir) {
        let library = if target.is_windows() {
            format!("{prefix}/Lib")
        } else {
            format!("{prefix}/lib/python{version}")
        };
        self.set("SP_DIR", format!("{library}/site-packages"))
            .set("STDLIB_DIR", library);
        self.set("CONDA_PY", version.replace('.', ""))
            .set("PY3K", 1)
            .set("PY_VER", version);
    }

    /// What a build script gets from the variant, whatever is installed.
    pub fn languages(&mut self, step: &Step, prefix: &Path, target: Subdir) {
        let release = |key: &str| {
            Some(
                step.variant
                    .get(key)?
                    .split(['.', ' '])
                    .take(2)
                    .collect::<Vec<_>>()
                    .join("."),
            )
        };
        if let Some(version) = release("python").filter(|_| !self.values.contains_key("PY_VER")) {
            self.python(&version, &prefix.to_string_lossy(), target);
        }
        if let Some(version) = release("numpy") {
            self.set("CONDA_NPY", version.replace('.', ""))
                .set("NPY_VER", version);
        }
        let distribution = step.variant.get("cdt_name").map_or("cos6", String::as_str);
        self.set(
            "BUILD",
            format!("{}-conda_{distribution}-linux-gnu", std::env::consts::ARCH),
        )
        .set("LD_RUN_PATH", prefix.join("lib").display());
    }

    pub fn package(&mut self, name: &str, version: &str, build: &str, number: u64) -> &mut Self {
        self.set("PKG_NAME", name)
            .set("PKG_VERSION", version)
            .set("PKG_BUILD_STRING", build)
            .set("PKG_BUILDNUM", number)
    }

    pub fn variant<'a>(
        &mut self,
        variant: impl IntoIterator<Item = (&'a String, &'a String)>,
    ) -> &mut Self {
        let is_exported = |key: &str| {
            !["python", "numpy", "perl", "lua"].contains(&key)
                && !key.starts_with("__")
                && !key.contains('=')
        };
        for (key, value) in variant.into_iter().filter(|(key, _)| is_exported(key)) {
            self.values.entry(key.clone()).or_insert(value.clone());
        }
        self
    }

    pub fn script_env(&mut self, step: &Step, environ: &BTreeMap<String, String>) -> &mut Self {
        self.values
            .extend(step.script_env.iter().filter_map(|(name, value)| {
                Some((name.clone(), value.as_ref().or(environ.get(name))?.clone()))
            }));
        for (_, value) in secrets(step, environ) {
            self.secrets.add(value, "***");
        }
        self
    }
}

/// A bash script with its surroundings.
pub(crate) struct Invocation<'a> {
    /// What messages call it.
    pub what: String,
    pub text: &'a str,
    /// Where the script is written, with its log beside it.
    pub file: &'a Path,
    pub folder: &'a Path,
    pub prefixes: &'a [&'a Path],
    pub variables: &'a Variables,
}

impl Workshop {
    pub(crate) fn run_script(&self, invocation: Invocation) -> Result<()> {
        let Invocation {
            what,
            text,
            file,
            folder,
            prefixes,
            variables,
        } = invocation;
        let shell = Shell {
            runner: &self.runner,
            folder,
            prefixes,
            variables: &variables.values,
            secrets: &variables.secrets,
            on_line: &|line| self.reporter.script_line(line),
        };
        let Finished { status, tail, .. } = self.wait(shell.run(text, file))?;
        status
            .success()
            .then_some(())
            .ok_or(Error::Script { what, status, tail })
    }
}
