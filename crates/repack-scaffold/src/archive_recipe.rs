//! A recipe for an archive, proposed from the binaries in it.

use std::collections::{BTreeMap, BTreeSet};

use repack_audit::Format;
use serde::Serialize;

use crate::archive::Archive;
use crate::draft::{Draft, fill, package_name};
use crate::error::Error;
use crate::layout::Rule;
use crate::needs::{Needs, Sibling, Suppliers};
use crate::wheel_metadata;

/// What `archive.meta.yaml` is filled with.
#[derive(Serialize)]
struct RecipeValues<'a> {
    name: &'a str,
    project: &'a str,
    version: &'a str,
    location: Option<&'a str>,
    sha256: &'a str,
    selector: Option<&'a str>,
    cuda: Option<u32>,
    is_split: bool,
    development: &'a BTreeSet<String>,
    rules: Vec<&'a Rule>,
    links: &'a BTreeMap<String, String>,
    programs: Vec<&'a String>,
    depends: &'a BTreeSet<String>,
    development_depends: &'a BTreeSet<String>,
    optional: &'a BTreeMap<String, BTreeSet<String>>,
    hosts: &'a BTreeMap<String, String>,
    notes: &'a [String],
    license: String,
    licences: &'a [String],
    summary: &'a str,
    home: Option<&'a str>,
}

impl Archive {
    pub fn as_sibling(&self, name: String) -> Sibling {
        Sibling {
            name,
            version: self.download.identity.version.clone(),
            is_split: self.layout.is_split(),
            is_for_development: self.layout.binaries.is_empty(),
            libraries: self.library_names(),
        }
    }

    /// `name` replaces the one that the file suggests.
    pub fn draft(&self, name: Option<&str>, suppliers: Suppliers) -> Result<Draft, Error> {
        let Self {
            download,
            layout,
            description,
            ..
        } = self;
        let name = name.map_or_else(|| self.default_name(), package_name);
        let mut needs = Needs::of(self, suppliers);
        if !layout.is_split() {
            needs.run.append(&mut needs.development);
        }
        let notes = self.notes(&needs);
        let is_plain = |program: &&String| {
            program
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "._+-".contains(c))
        };
        let selector = self.selector();
        let values = RecipeValues {
            name: &name,
            project: &download.identity.name,
            version: &download.identity.version,
            location: download.location.as_deref(),
            sha256: &download.sha256,
            selector,
            cuda: self.cuda_major,
            is_split: layout.is_split(),
            development: &layout.development,
            rules: layout.rules.values().collect(),
            links: &layout.links,
            programs: layout
                .programs
                .iter()
                .filter(is_plain)
                .filter(|_| selector != Some("win64"))
                .collect(),
            depends: &needs.run,
            development_depends: &needs.development,
            optional: &needs.optional,
            hosts: &self.hosts,
            notes: &notes,
            license: wheel_metadata::spdx_expression(description.license.as_ref(), &name),
            licences: &layout.licences,
            summary: description.summary.as_deref().unwrap_or(&name),
            home: description.home.as_deref(),
        };
        let recipe = fill(include_str!("archive.meta.yaml"), &values)?;
        Ok(Draft {
            name,
            version: download.identity.version.clone(),
            files: BTreeMap::from([("meta.yaml".into(), recipe)]),
            notes,
        })
    }

    /// A wheel of headers is chosen for one platform too, and its hash is only that one's.
    fn selector(&self) -> Option<&str> {
        let machine = match self.binaries().next() {
            Some(binary) if binary.format == Format::Pe => return Some("win64"),
            Some(binary) => &binary.machine,
            None if self.download.location.is_some() => return None,
            None if self.download.platform.is_windows() => return Some("win64"),
            None => self.download.platform.arch()?.as_str(),
        };
        Some(if machine == "x86_64" {
            "linux64"
        } else {
            machine
        })
    }

    /// What the maintainer still has to decide.
    fn notes(&self, needs: &Needs) -> Vec<String> {
        let mut notes = Vec::from_iter(needs.notes.iter().cloned());
        for (kind, paths) in &self.layout.left_out {
            let examples = paths[..paths.len().min(3)].join(", ");
            let more = match paths.len() {
                0..=3 => String::new(),
                count => format!(" and {} more", count - 3),
            };
            notes.push(format!("left out, as {kind}: {examples}{more}"));
        }
        for (path, cause) in &self.contents.unreadable {
            notes.push(format!("{path} is a damaged binary: {cause}"));
        }
        if self.layout.licences.is_empty() {
            notes.push(
                "the archive has no licence file; add one and name it in `license_file`".into(),
            );
        }
        if let Some(command) = &self.import_command {
            notes.push(format!(
                "this recipe leaves out the wheel's Python code; `{command}` converts all of it"
            ));
        }
        notes
    }
}
