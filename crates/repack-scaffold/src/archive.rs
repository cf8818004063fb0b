//! A recipe for a wheel, deb, rpm or tarball, proposed from the binaries in it.

use std::collections::BTreeSet;
use std::path::Path;

use rattler_conda_types::Version;
use repack_audit::{Binary, Contents, Format};
use serde::Serialize;

use crate::draft::{Draft, fill, package_name};
use crate::error::Error;
use crate::identity::Identity;
use crate::layout::{Layout, Rule};
use crate::needs::Needs;

/// An unpacked archive.
#[derive(Debug, Clone, Copy)]
pub struct Archive<'a> {
    /// Its name and version.
    pub identity: &'a Identity,
    /// The folder that it was unpacked into, as a build would.
    pub unpacked: &'a Path,
    /// Its URL or path. `None` for a wheel in the user's index.
    pub location: Option<&'a str>,
    /// Its digest.
    pub sha256: &'a str,
    /// Lines of a library's name without its version, and the conda package that has it.
    pub known_libraries: &'a str,
}

/// What `archive.meta.yaml` is filled with.
#[derive(Serialize)]
struct RecipeValues<'a> {
    name: &'a str,
    project: &'a str,
    version: &'a str,
    location: Option<&'a str>,
    sha256: &'a str,
    selector: Option<&'a str>,
    is_split: bool,
    runtime: &'a BTreeSet<String>,
    development: &'a BTreeSet<String>,
    /// Runtime libraries that the development package's `*.so` would take too.
    unversioned: Vec<&'a String>,
    rules: &'a BTreeSet<Rule>,
    depends: &'a BTreeSet<String>,
    notes: &'a [String],
    license: String,
    licences: &'a [String],
    summary: &'a str,
    home: Option<&'a str>,
}

impl Archive<'_> {
    /// `name` replaces the one that the file suggests.
    pub fn draft(&self, name: Option<&str>) -> Result<Draft, Error> {
        let Identity {
            name: project,
            version,
        } = self.identity;
        let shown = self.location.unwrap_or(project);
        if version.parse::<Version>().is_err() || version.contains('-') {
            return Err(Error::input(
                format!("the name of {shown} gives no version"),
                "pass --version",
            ));
        }
        let contents = Contents::read_all(self.unpacked, |_| true)?;
        let is_windows = contents
            .binaries
            .values()
            .any(|binary| binary.format == Format::Pe);
        let layout = Layout::propose(&contents, is_windows);
        let metadata = WheelMetadata::read(self.unpacked, &contents)?;
        let import_command = self.import_command(&metadata, &contents);
        if layout.rules.is_empty() {
            return Err(Error::input(
                format!("{shown} holds no libraries, programs or headers"),
                match &import_command {
                    Some(command) => format!("convert its Python code with `{command}`"),
                    None => "repack packages prebuilt native code".into(),
                },
            ));
        }
        let binaries: Vec<_> = layout
            .binaries
            .iter()
            .map(|path| &contents.binaries[path])
            .collect();
        let (stem, cuda_major) = split_cuda_suffix(project);
        let name = package_name(name.unwrap_or(stem.trim_start_matches("nvidia-")));
        let needs = Needs::of(&contents, &binaries, self.known_libraries, cuda_major);
        let mut notes = notes(&needs, &metadata, &layout, &contents);
        notes.extend(import_command.map(|command| {
            format!(
                "this recipe leaves out the wheel's Python code; `{command}` converts all of it"
            )
        }));

        let values = RecipeValues {
            name: &name,
            project,
            version,
            location: self.location,
            sha256: self.sha256,
            selector: binaries
                .first()
                .map(|binary| platform_selector(binary, is_windows)),
            is_split: !layout.runtime.is_empty() && !layout.development.is_empty(),
            runtime: &layout.runtime,
            development: &layout.development,
            unversioned: layout
                .runtime
                .iter()
                .filter(|pattern| pattern.ends_with(".so"))
                .collect(),
            rules: &layout.rules,
            depends: &needs.depends,
            notes: &notes,
            license: metadata.license(&name),
            licences: &layout.licences,
            summary: metadata.field("Summary").unwrap_or(&name),
            home: metadata.field("Home-page"),
        };
        let recipe = fill(include_str!("archive.meta.yaml"), &values)?;
        Ok(Draft {
            name,
            files: vec![("meta.yaml", recipe)],
            notes,
        })
    }

    /// `None` unless it is a wheel with Python code. Wheels of libraries often have empty `__init__.py` files.
    fn import_command(&self, metadata: &WheelMetadata, contents: &Contents) -> Option<String> {
        let project = metadata.field("Name")?;
        let is_code = |path: &String| {
            path.ends_with(".py")
                && self
                    .unpacked
                    .join(path)
                    .metadata()
                    .is_ok_and(|file| file.len() > 0)
        };
        let has_extension = contents
            .binaries
            .values()
            .any(|binary| binary.is_python_extension);
        let by_name = format!("{project}=={}", self.identity.version);
        let requirement = self.location.unwrap_or(&by_name);
        (has_extension || contents.paths.iter().any(is_code))
            .then(|| format!("repack import {requirement} --python 3.12"))
    }
}

/// `nvidia-cudnn-cu12` is `nvidia-cudnn` for CUDA 12.
fn split_cuda_suffix(project: &str) -> (&str, Option<u32>) {
    if let Some((stem, major)) = project.rsplit_once("-cu")
        && let Ok(major) = major.parse()
    {
        return (stem, Some(major));
    }
    (project, None)
}

fn platform_selector(binary: &Binary, is_windows: bool) -> &str {
    if is_windows {
        "win64"
    } else if binary.machine == "x86_64" {
        "linux64"
    } else {
        &binary.machine
    }
}

/// What the maintainer still has to decide.
fn notes(
    needs: &Needs,
    metadata: &WheelMetadata,
    layout: &Layout,
    contents: &Contents,
) -> Vec<String> {
    let mut notes = Vec::new();
    for library in &needs.unknown_libraries {
        notes.push(format!(
            "{library} is needed, and repack knows no package that has it; add one to `run`"
        ));
    }
    for requirement in metadata.fields("Requires-Dist") {
        notes.push(format!(
            "the wheel requires `{requirement}`; make sure that `run` covers it"
        ));
    }
    for (kind, paths) in &layout.left_out {
        let count = paths.len();
        let examples = paths[..count.min(3)].join(", ");
        let more = if count > 3 { " and more" } else { "" };
        notes.push(format!("{count} {kind} are left out: {examples}{more}"));
    }
    for (path, cause) in &contents.unreadable {
        notes.push(format!("{path} is a damaged binary: {cause}"));
    }
    if layout.licences.is_empty() {
        notes.push("the archive has no licence file; add one and name it in `license_file`".into());
    }
    notes
}

/// A wheel's `METADATA`, which is empty for other archives.
#[derive(Default)]
struct WheelMetadata {
    text: String,
}

impl WheelMetadata {
    fn read(unpacked: &Path, contents: &Contents) -> Result<Self, Error> {
        let Some(path) = contents
            .paths
            .iter()
            .find(|path| path.ends_with(".dist-info/METADATA"))
        else {
            return Ok(Self::default());
        };
        let bytes = fs_err::read(unpacked.join(path))?;
        Ok(Self {
            text: String::from_utf8_lossy(&bytes).into_owned(),
        })
    }

    fn fields(&self, name: &'static str) -> impl Iterator<Item = &str> {
        let header = self.text.lines().take_while(|line| !line.is_empty());
        header
            .filter_map(move |line| line.strip_prefix(name)?.strip_prefix(": "))
            .map(str::trim)
    }

    fn field(&self, name: &'static str) -> Option<&str> {
        self.fields(name).next()
    }

    /// An SPDX expression. The older `License` field is free text, and may be the whole licence.
    fn license(&self, package: &str) -> String {
        if let Some(expression) = self.field("License-Expression") {
            return expression.to_owned();
        }
        let title = self
            .field("License")
            .filter(|text| text.len() < 60)
            .unwrap_or(package);
        format!(
            "LicenseRef-{}",
            package_name(title.trim_start_matches("LicenseRef-"))
        )
    }
}
