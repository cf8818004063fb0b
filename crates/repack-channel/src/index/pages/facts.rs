//! What the pages say of one package, without regard to its dependencies.

use std::borrow::Cow;

use repack_audit::{Release, declared_floor};
use repack_gpu::{Gpu, Support, cuda};
use serde::{Deserialize, Serialize};

use crate::entry::name_in;
use crate::index::Contents;
use crate::index::listed::Listed;
use crate::index::record::Record;

/// What the pages show of `about.json`.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct About {
    summary: String,
    description: String,
    license: String,
    home: String,
}

impl About {
    pub fn of(record: &Record) -> Self {
        let mut about: Self = serde_json::from_str(&record.about).unwrap_or_default();
        if !is_web_address(&about.home) {
            about.home.clear();
        }
        about
    }
}

/// Escaping does not disarm a `javascript:` link.
pub(super) fn is_web_address(url: &str) -> bool {
    url.starts_with("https://") || url.starts_with("http://")
}

/// Of a package's entry in repodata.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Fields {
    pub license: Option<String>,
    pub depends: Vec<String>,
    pub constrains: Vec<String>,
    pub size: u64,
}

impl Fields {
    pub fn of(package: &Listed) -> Self {
        // A patch can give a field any type; the package's own fields have been checked.
        serde_json::from_str(&package.fields)
            .or_else(|_| serde_json::from_str(&package.record.fields))
            .unwrap_or_default()
    }
}

/// Its dependencies and constraints, at half the cost of all its [`Fields`].
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Specs<'a> {
    #[serde(borrow)]
    pub depends: Vec<Spec<'a>>,
    pub constrains: Vec<Spec<'a>>,
}

/// serde borrows a `Cow` only where it is a field.
#[derive(Deserialize)]
pub(super) struct Spec<'a>(#[serde(borrow)] pub Cow<'a, str>);

impl<'a> Specs<'a> {
    pub fn of(package: &'a Listed) -> Self {
        serde_json::from_str(&package.fields)
            .or_else(|_| serde_json::from_str(&package.record.fields))
            .unwrap_or_default()
    }
}

/// What a machine must have.
#[derive(Clone, Default, Hash)]
pub(super) struct Needs {
    pub glibc: Option<Release>,
    /// A range of versions, for people.
    pub cuda: Option<String>,
    /// The CUDA that the driver must have.
    pub driver: Option<cuda::Release>,
    /// For each of [`Gpu::known`]. `None` without GPU code.
    pub gpus: Option<Vec<Support>>,
}

impl Needs {
    pub fn of(fields: &Fields, contents: Option<&Contents>, subdir: &str) -> Self {
        let specs = || fields.depends.iter().chain(&fields.constrains);
        let range_of = |name: &str| {
            let spec = specs().find(|spec| name_in(spec) == name && spec.len() > name.len())?;
            Some(readable_range(spec.strip_prefix(name)?))
        };
        let floor_of = |names: &[&str]| {
            let on_them = specs().filter(|spec| names.contains(&name_in(spec)));
            declared_floor(&Vec::from_iter(on_them.cloned()), names)
        };
        let cuda_floor = |names: &[&str]| cuda::Release::parse(&floor_of(names)?.to_string());
        let libraries = contents.iter().flat_map(|contents| {
            contents
                .binaries
                .holds
                .iter()
                .chain(&contents.binaries.needs)
        });
        // Some libraries come for several majors, and choose as they run.
        let linked = libraries
            .filter_map(|name| cuda::major_of_library(name))
            .min();
        let toolkit =
            cuda_floor(&cuda::TOOLKITS).or_else(|| cuda::Release::parse(&linked?.to_string()));
        let with_code = contents.filter(|contents| !contents.binaries.gpu_code.is_empty());
        let support = |contents: &Contents, gpu: &Gpu| match gpu.comes_with(subdir) {
            true => contents.support_for(gpu),
            false => Support::Missing,
        };
        Self {
            glibc: floor_of(&["__glibc"]),
            driver: toolkit
                .map(cuda::Release::oldest_compatible)
                .max(cuda_floor(&[cuda::DRIVER_PACKAGE])),
            cuda: cuda::marks().find_map(range_of),
            gpus: with_code
                .map(|contents| Gpu::known().map(|gpu| support(contents, gpu)).collect()),
        }
    }

    /// The worse of the two, except that a package's own range of CUDA stands.
    pub fn include(&mut self, dependency: &Self) {
        if dependency.glibc > self.glibc {
            self.glibc = dependency.glibc.clone();
        }
        self.driver = self.driver.max(dependency.driver);
        if self.cuda.is_none() {
            self.cuda = dependency.cuda.clone();
        }
        if let Some(theirs) = &dependency.gpus {
            let own = self.gpus.get_or_insert_with(|| theirs.clone());
            for (own, theirs) in own.iter_mut().zip(theirs) {
                *own = (*own).min(*theirs);
            }
        }
    }

    pub fn support_for(&self, wanted: &Gpu) -> Option<Support> {
        let position = Gpu::known().position(|gpu| gpu == wanted)?;
        Some(self.gpus.as_ref()?[position])
    }

    pub fn gpus_with(
        &self,
        is_wanted: impl Fn(Support) -> bool,
    ) -> impl Iterator<Item = &'static Gpu> {
        let each = Gpu::known().zip(self.gpus.iter().flatten());
        each.filter_map(move |(gpu, support)| is_wanted(*support).then_some(gpu))
    }
}

fn readable_range(range: &str) -> String {
    let readable = |bound: &str| {
        let bound = bound.trim().trim_end_matches(".0a0").trim_end_matches("a0");
        match (bound.strip_prefix(">="), bound.strip_prefix('<')) {
            (Some(version), _) => format!("{version} or newer"),
            (_, Some(version)) if !version.starts_with('=') => format!("before {version}"),
            _ => bound.trim_start_matches('=').replace('*', "x"),
        }
    };
    Vec::from_iter(range.split(',').map(readable)).join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_reads_as_words() {
        for (range, expected) in [
            (" >=12.2,<13.0a0", "12.2 or newer, before 13"),
            (" 12.*", "12.x"),
            ("==11.8", "11.8"),
            (" <=12", "<=12"),
        ] {
            assert_eq!(readable_range(range), expected);
        }
    }
}
