//! From anyone's lock file to the wheels that a target takes.

use std::path::Path;
use std::sync::LazyLock;

use pep440_rs::{Version, VersionSpecifiers};
use pep508_rs::MarkerTree;
use rattler_conda_types::Subdir;
use regex::{Captures, Regex};
use repack_text::read_text;
use url::Url;

use super::{File, Lock, Package, Recorded};
use crate::choice::{Choice, ChosenWheel, Place};
use crate::error::{Error, Result, refused};
use crate::needs::{constrained_by, named_by};
use crate::tags::WheelName;
use crate::target::{PythonRelease, Target};

/// PEP 751's addition to markers, which the parser predates.
static GROUP_TEST: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"['"](?<name>[^'"]*)['"]\s+(?<not>not\s+)?in\s+(?<set>extras|dependency_groups)"#)
        .expect("a valid pattern")
});

/// Whether the file is named as PEP 751 asks.
pub fn is_lock_file(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with("pylock.") && name.ends_with(".toml")
}

impl Lock {
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(&read_text(path)?, path)
    }

    fn parse(text: &str, path: &Path) -> Result<Self> {
        let mut lock: Self = toml::from_str(text).map_err(|error| {
            let before = error.span().and_then(|span| text.get(..span.start));
            let line = before.unwrap_or_default().matches('\n').count() + 1;
            refused(
                format!("{}:{line}: {}", path.display(), error.message()),
                "a lock file follows PEP 751",
            )
        })?;
        lock.path = path.to_owned();
        let is_newer = lock
            .tool
            .repack
            .as_ref()
            .is_some_and(|own| own.format > Recorded::FORMAT);
        if is_newer || lock.lock_version.split('.').next() != Some("1") {
            return Err(refused(
                format!("{} is of a later format", path.display()),
                "upgrade repack",
            ));
        }
        Ok(lock)
    }

    /// The Python that repack wrote it for.
    pub fn python(&self) -> Option<PythonRelease> {
        self.tool.repack.as_ref()?.python.parse().ok()
    }

    /// The patch release that repack chose the wheels for.
    pub fn python_patch(&self) -> Option<u64> {
        self.tool.repack.as_ref()?.python_patch
    }

    /// The platform that repack wrote it for.
    pub fn platform(&self) -> Option<Subdir> {
        Some(self.tool.repack.as_ref()?.target_platform)
    }

    fn invalid(&self, cause: impl std::fmt::Display) -> Error {
        refused(
            format!("{}: {cause}", self.path.display()),
            "write the lock file again",
        )
    }

    pub fn choose(&self, target: Target) -> Result<Choice> {
        self.check_environment(target)?;
        let mut choice = Choice::empty(target);
        for package in &self.packages {
            if !self.holds(package.marker.as_deref(), target)? {
                continue;
            } else if choice
                .wheels
                .iter()
                .any(|wheel| wheel.name.project == package.name)
            {
                return Err(self.invalid(format!("two entries of {} apply", package.name)));
            }
            self.check_python(package, target)?;
            match self.best_wheel(package, target)? {
                Some(wheel) => choice.wheels.push(wheel),
                None => choice.without_wheel.push(package.name.clone()),
            }
        }
        if let Some(own) = &self.tool.repack {
            let parse = |texts: &[String]| {
                let parsed: Result<Vec<_>, _> = texts.iter().map(|text| text.parse()).collect();
                parsed.map_err(|error| self.invalid(error))
            };
            choice.name = own.name.clone();
            choice.named = named_by(&parse(&own.named)?, target);
            choice.constraints = constrained_by(&parse(&own.constraints)?, target);
            choice.converted = own.converted.clone();
            let packages = own.from_channels.clone().into_iter();
            choice.from_channels = packages
                .map(|(project, name)| (project, Some(name)))
                .collect();
            choice.is_self_contained = own.self_contained;
        }
        Ok(choice)
    }

    fn check_environment(&self, target: Target) -> Result<()> {
        let pythons = self.pythons_in(self.requires_python.as_deref())?;
        // Any patch release will do, since conda has the newest.
        let mut patches = (0..100).map(|patch| Version::new([3, target.python.minor, patch]));
        let mut is_covered = self.environments.is_empty();
        for marker in &self.environments {
            is_covered |= self.holds(Some(marker), target)?;
        }
        if is_covered && patches.any(|version| pythons.contains(&version)) {
            return Ok(());
        }
        Err(refused(
            format!("{} is not for {target}", self.path.display()),
            "see its `requires-python` and `environments`, or import from the requirements",
        ))
    }

    fn pythons_in(&self, range: Option<&str>) -> Result<VersionSpecifiers> {
        let parsed = range.unwrap_or_default().parse();
        parsed.map_err(|error| self.invalid(error))
    }

    fn check_python(&self, package: &Package, target: Target) -> Result<()> {
        let pythons = self.pythons_in(package.requires_python.as_deref())?;
        if pythons.contains(&target.python_version()) {
            return Ok(());
        }
        Err(refused(
            format!(
                "{}: {} needs Python {pythons}",
                self.path.display(),
                package.name
            ),
            format!("change --python, or lock it again for {target}"),
        ))
    }

    fn holds(&self, marker: Option<&str>, target: Target) -> Result<bool> {
        let Some(marker) = marker else {
            return Ok(true);
        };
        let decide = |test: &Captures| {
            let is_in = &test["set"] == "dependency_groups"
                && self
                    .default_groups
                    .iter()
                    .any(|group| *group == test["name"]);
            let operator = if is_in == test.name("not").is_none() {
                "!="
            } else {
                "=="
            };
            format!("os_name {operator} 'none'")
        };
        let marker: MarkerTree = GROUP_TEST
            .replace_all(marker, decide)
            .parse()
            .map_err(|error| self.invalid(error))?;
        Ok(marker.evaluate(&target.markers(), &[]))
    }

    fn best_wheel(&self, package: &Package, target: Target) -> Result<Option<ChosenWheel>> {
        let mut fitting = Vec::new();
        for file in package.wheels.iter().chain(&package.archive) {
            let place = self.place_of(file, package)?;
            let file_name = file.name.clone().unwrap_or_else(|| place.file_name());
            let Some(name) = WheelName::parse(&file_name) else {
                continue;
            };
            if name.project != package.name {
                return Err(self.invalid(format!("{file_name} is no wheel of {}", package.name)));
            }
            if let Some(locked) = &package.version
                && locked.parse() != Ok(name.version.clone())
            {
                return Err(self.invalid(format!("{file_name} is not of the version {locked}")));
            }
            let hashes = file
                .hashes
                .iter()
                .map(|(algorithm, hex)| (algorithm.to_lowercase(), hex.to_lowercase()));
            fitting.extend(name.fit(target).map(|fit| ChosenWheel {
                file_name,
                name,
                fit,
                place,
                hashes: hashes.collect(),
                allowed_hashes: Default::default(),
            }));
        }
        Ok(fitting.into_iter().max_by_key(|wheel| wheel.fit))
    }

    fn place_of(&self, file: &File, package: &Package) -> Result<Place> {
        if let Some(path) = &file.path {
            return Ok(Place::Path(std::path::absolute(
                self.path.with_file_name("").join(path),
            )?));
        }
        let url = file.url.as_deref().and_then(|url| Url::parse(url).ok());
        let url = url.ok_or_else(|| {
            self.invalid(format!(
                "a file of {} has no path and no valid URL",
                package.name
            ))
        })?;
        Ok(url.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markers_and_tags_pick_the_wheels() {
        let text = r#"
            lock-version = "1.0"
            default-groups = ["default"]
            [[packages]]
            name = "a"
            marker = "'default' in dependency_groups and 'gpu' not in extras"
            wheels = [{ path = "a-1-py3-none-any.whl" }, { url = "https://h/a-1%2Bx-py3-none-linux_x86_64.whl" }]
            [[packages]]
            name = "b"
            marker = "'dev' in dependency_groups or sys_platform == 'win32'"
            [[packages]]
            name = "c"
            archive = { path = "c-1.tar.gz" }
        "#;
        let target = Target::new("3.12".parse().unwrap(), Subdir::Linux64, 28).unwrap();
        let choice = Lock::parse(text, Path::new("pylock.toml"))
            .unwrap()
            .choose(target)
            .unwrap();
        let files = Vec::from_iter(choice.wheels.iter().map(|wheel| wheel.file_name.as_str()));
        assert_eq!(files, ["a-1+x-py3-none-linux_x86_64.whl"]);
        assert_eq!(choice.without_wheel, ["c".parse().unwrap()]);
    }
}
