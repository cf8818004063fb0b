//! The variables that scripts see, as conda-build and rattler-build set them.

use std::collections::BTreeMap;
use std::path::Path;

use rattler_conda_types::{PackageRecord, RepoDataRecord, Subdir};
use repack_recipe::Step;

use crate::secrets::script_variables;
use crate::services::this_platform;

/// The environment of one script.
pub(crate) struct Variables {
    pub values: BTreeMap<String, String>,
    prefix: String,
    target: Subdir,
}

/// `X.Y` of the environment's Python.
pub(crate) fn python_version(records: &[RepoDataRecord]) -> Option<String> {
    let mut packages = records.iter().map(|record| &record.package_record);
    let python = packages.find(|package| package.name.as_normalized() == "python")?;
    let (major, minor) = python.version.as_major_minor()?;
    Some(format!("{major}.{minor}"))
}

impl Variables {
    /// What build and test scripts have in common.
    pub fn new(prefix: &Path, installed: &[RepoDataRecord], target: Subdir) -> Self {
        let prefix = prefix.display().to_string();
        let mut variables = Self {
            values: BTreeMap::new(),
            prefix: prefix.clone(),
            target,
        };
        variables.set("PREFIX", &prefix);
        variables.set("CONDA_DEFAULT_ENV", &prefix);
        variables.set("CONDA_BUILD", 1);
        variables.set("PYTHONNOUSERSITE", 1);
        variables.set(
            "ARCH",
            target.as_str().rsplit('-').next().unwrap_or_default(),
        );
        variables.set("SUBDIR", target);
        variables.set("target_platform", target);
        variables.set("host_platform", target);
        variables.set("build_platform", this_platform());
        variables.set(
            "SHLIB_EXT",
            if target.is_windows() { ".dll" } else { ".so" },
        );
        variables.set("PKG_CONFIG_PATH", format!("{prefix}/lib/pkgconfig"));
        variables.set("CMAKE_GENERATOR", "Unix Makefiles");
        variables.set("PIP_NO_BUILD_ISOLATION", "False");
        variables.set("PIP_NO_DEPENDENCIES", "True");
        variables.set("PIP_IGNORE_INSTALLED", "True");
        variables.set("PIP_NO_INDEX", "True");
        if target.is_windows() {
            variables.set("LIBRARY_PREFIX", format!("{prefix}/Library"));
            variables.set("LIBRARY_BIN", format!("{prefix}/Library/bin"));
            variables.set("LIBRARY_INC", format!("{prefix}/Library/include"));
            variables.set("LIBRARY_LIB", format!("{prefix}/Library/lib"));
        }
        if let Some(version) = python_version(installed) {
            variables.set("PYTHON", format!("{prefix}/bin/python"));
            variables.set_python(&version);
        }
        for record in installed {
            variables.set_interpreter(&record.package_record);
        }
        variables
    }

    /// Names the program and version of `package`, if it is one of the languages that conda-build knows.
    fn set_interpreter(&mut self, package: &PackageRecord) {
        let (language, paths): (_, &[_]) = match package.name.as_normalized() {
            "perl" => ("PERL", &[("PERL", "bin/perl")]),
            "lua" => ("LUA", &[("LUA", "bin/lua"), ("LUA_INCLUDE_DIR", "include")]),
            "r-base" | "mro-base" => ("R", &[("R", "bin/R"), ("R_USER", "Libs/R")]),
            _ => return,
        };
        for (name, path) in paths {
            self.set(name, format!("{}/{path}", self.prefix));
        }
        let whole = package.version.to_string();
        let kept = if language == "R" { 3 } else { 2 };
        let places: Vec<_> = whole.split('.').take(kept).collect();
        self.set(&format!("{language}_VER"), places.join("."));
        self.set(&format!("CONDA_{language}"), places.join("."));
    }

    pub fn set(&mut self, name: &str, value: impl ToString) {
        self.values.insert(name.to_owned(), value.to_string());
    }

    /// The caller's own `CPU_COUNT` wins, as in conda-build.
    pub fn set_cpu_count(&mut self, threads: usize, environ: &BTreeMap<String, String>) {
        match environ.get("CPU_COUNT") {
            Some(count) => self.set("CPU_COUNT", count),
            None => self.set("CPU_COUNT", threads),
        }
    }

    fn set_python(&mut self, version: &str) {
        let prefix = &self.prefix;
        let library = if self.target.is_windows() {
            format!("{prefix}/Lib")
        } else {
            format!("{prefix}/lib/python{version}")
        };
        self.set("SP_DIR", format!("{library}/site-packages"));
        self.set("STDLIB_DIR", library);
        self.set("CONDA_PY", version.replace('.', ""));
        self.set("PY3K", 1);
        self.set("PY_VER", version);
    }

    /// What a build script gets from the variant, whatever is installed.
    pub fn set_toolchain(&mut self, variant: &BTreeMap<String, String>) {
        let major_minor = |key: &str| {
            let places: Vec<_> = variant.get(key)?.split(['.', ' ']).take(2).collect();
            Some(places.join("."))
        };
        if let Some(version) = major_minor("python").filter(|_| !self.values.contains_key("PY_VER"))
        {
            self.set_python(&version);
        }
        if let Some(version) = major_minor("numpy") {
            self.set("CONDA_NPY", version.replace('.', ""));
            self.set("NPY_VER", version);
            self.set("NPY_DISTUTILS_APPEND_FLAGS", 1);
        }
        for (version, names) in [
            (major_minor("perl"), ["PERL_VER", "CONDA_PERL"]),
            (major_minor("lua"), ["LUA_VER", "CONDA_LUA"]),
            (variant.get("r_base").cloned(), ["R_VER", "CONDA_R"]),
        ] {
            if let Some(version) = version {
                self.values
                    .extend(names.map(|name| (name.to_owned(), version.clone())));
            }
        }
        let distribution = variant.get("cdt_name").map_or("cos6", String::as_str);
        self.set(
            "BUILD",
            format!("{}-conda_{distribution}-linux-gnu", std::env::consts::ARCH),
        );
        self.set("LD_RUN_PATH", format!("{}/lib", self.prefix));
    }

    pub fn set_package(&mut self, name: &str, version: &str, build: &str, number: u64) {
        self.set("PKG_NAME", name);
        self.set("PKG_VERSION", version);
        self.set("PKG_BUILD_STRING", build);
        self.set("PKG_BUILDNUM", number);
    }

    /// Adds the keys that no variable is named like yet.
    pub fn add_variant(&mut self, variant: &BTreeMap<String, String>) {
        for (key, value) in variant {
            let is_language = ["python", "numpy", "perl", "lua"].contains(&key.as_str());
            if !is_language && !key.starts_with("__") && !key.contains('=') {
                self.values.entry(key.clone()).or_insert(value.clone());
            }
        }
    }

    pub fn set_script_env(&mut self, step: &Step, environ: &BTreeMap<String, String>) {
        for variable in script_variables(step, environ) {
            self.values.insert(variable.name, variable.value);
        }
    }
}
