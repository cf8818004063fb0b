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
pub(super) fn specs_of<'a>(package: &'a Listed) -> Vec<Cow<'a, str>> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Specs<'a> {
        #[serde(borrow)]
        depends: Vec<&'a str>,
        constrains: Vec<&'a str>,
    }
    match serde_json::from_str::<Specs>(&package.fields) {
        Ok(specs) => specs
            .depends
            .into_iter()
            .chain(specs.constrains)
            .map(Cow::from)
            .collect(),
        // One has an escape, or a patch has given them another type.
        Err(_) => {
            let fields = Fields::of(package);
            fields
                .depends
                .into_iter()
                .chain(fields.constrains)
                .map(Cow::from)
                .collect()
        }
    }
}

/// What a machine must have.
#[derive(Clone, Default, Hash)]
pub(super) struct Needs {
    pub glibc: Option<Release>,
    /// A range of versions, for people.
    pub cuda: Option<String>,
    /// For each of [`Gpu::known`]. `None` without GPU code.
    pub gpus: Option<Vec<Support>>,
}

impl Needs {
    pub fn of(fields: &Fields, contents: Option<&Contents>) -> Self {
        let specs = || fields.depends.iter().chain(&fields.constrains);
        let range_of = |name: &str| {
            let spec = specs().find(|spec| name_in(spec) == name && spec.len() > name.len())?;
            Some(readable_range(spec.strip_prefix(name)?))
        };
        let of_glibc = Vec::from_iter(specs().filter(|spec| name_in(spec) == "__glibc").cloned());
        let with_code = contents.filter(|contents| !contents.binaries.gpu_code.is_empty());
        Self {
            glibc: declared_floor(&of_glibc, &["__glibc"]),
            cuda: cuda::marks().find_map(range_of),
            gpus: with_code
                .map(|contents| Gpu::known().map(|gpu| contents.support_for(gpu)).collect()),
        }
    }

    /// The worse of the two, except that a package's own range of CUDA stands.
    pub fn include(&mut self, dependency: &Self) {
        if dependency.glibc > self.glibc {
            self.glibc = dependency.glibc.clone();
        }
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
