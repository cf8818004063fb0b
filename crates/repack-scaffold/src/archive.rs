//! A recipe for a wheel, deb, rpm or tarball, proposed from the binaries in it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use rattler_conda_types::Version;
use repack_audit::{Binary, Contents, Format};
use serde_json::json;

use crate::draft::{Draft, fill, package_name};
use crate::error::Error;
use crate::identity::Identity;
use crate::layout::Layout;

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

/// The header fields of a wheel's METADATA.
fn wheel_fields(unpacked: &Path, contents: &Contents) -> Result<Vec<(String, String)>, Error> {
    let Some(path) = contents
        .paths
        .iter()
        .find(|path| path.ends_with(".dist-info/METADATA"))
    else {
        return Ok(Vec::new());
    };
    let text = String::from_utf8_lossy(&fs_err::read(unpacked.join(path))?).into_owned();
    Ok(text
        .lines()
        .take_while(|line| !line.is_empty())
        .filter_map(|line| line.split_once(": "))
        .map(|(key, value)| (key.to_owned(), value.trim().to_owned()))
        .collect())
}

impl Archive<'_> {
    /// `name` replaces the one that the file suggests.
    pub fn draft(&self, name: Option<&str>) -> Result<Draft, Error> {
        let Identity {
            name: project,
            version,
        } = self.identity;
        if version.parse::<Version>().is_err() || version.contains('-') {
            return Err(Error::input(
                format!(
                    "the name of {} gives no version",
                    self.location.unwrap_or(project)
                ),
                "pass --version",
            ));
        }
        let contents = Contents::read_all(self.unpacked, |_| true)?;
        let is_windows = contents
            .binaries
            .values()
            .any(|binary| binary.format == Format::Pe);
        let layout = Layout::propose(&contents, is_windows);
        if layout.rules.is_empty() {
            return Err(Error::input(
                format!(
                    "{} holds no libraries, programs or headers",
                    self.location.unwrap_or(project)
                ),
                "repack packages prebuilt native code",
            ));
        }
        let binaries: Vec<_> = layout
            .binaries
            .iter()
            .map(|path| &contents.binaries[path])
            .collect();
        let fields = wheel_fields(self.unpacked, &contents)?;
        let field = |wanted: &str| {
            fields
                .iter()
                .find(|(key, _)| key == wanted)
                .map(|(_, value)| value.as_str())
        };
        let suffix = project
            .rsplit_once("-cu")
            .and_then(|(stem, major)| Some((stem, major.parse::<u32>().ok()?)));
        let name = package_name(
            name.unwrap_or(
                suffix
                    .map_or(project.as_str(), |(stem, _)| stem)
                    .trim_start_matches("nvidia-"),
            ),
        );

        let (depends, mut notes) =
            self.dependencies(&contents, &binaries, suffix.map(|(_, major)| major));
        notes.extend(fields.iter().filter(|(key, _)| key == "Requires-Dist").map(
            |(_, requirement)| {
                format!("the wheel requires `{requirement}`; make sure that `run` covers it")
            },
        ));
        notes.extend(layout.left_out.iter().map(|(kind, paths)| {
            format!(
                "{} {kind} are left out: {}{}",
                paths.len(),
                paths[..paths.len().min(3)].join(", "),
                if paths.len() > 3 { " and more" } else { "" }
            )
        }));
        notes.extend(
            contents
                .unreadable
                .iter()
                .map(|(path, cause)| format!("{path} is a damaged binary: {cause}")),
        );
        notes.extend(layout.licences.is_empty().then(|| {
            "the archive has no licence file; add one and name it in `license_file`".into()
        }));
        let licence = field("License-Expression")
            .map(str::to_owned)
            .unwrap_or_else(|| {
                format!(
                    "LicenseRef-{}",
                    package_name(
                        field("License")
                            .filter(|text| text.len() < 60)
                            .unwrap_or(&name)
                            .trim_start_matches("LicenseRef-")
                    )
                )
            });
        let selector = binaries
            .first()
            .map(|binary| match (is_windows, binary.machine.as_str()) {
                (true, _) => "win64",
                (_, "x86_64") => "linux64",
                (_, machine) => machine,
            });
        let context = json!({
            "name": name, "project": project, "version": version, "location": self.location, "sha256": self.sha256, "selector": selector,
            "is_split": !layout.runtime.is_empty() && !layout.development.is_empty(), "runtime": layout.runtime, "development": layout.development,
            "unversioned": Vec::from_iter(layout.runtime.iter().filter(|pattern| pattern.ends_with(".so"))),
            "rules": layout.rules, "depends": depends, "notes": notes, "license": licence, "licences": layout.licences,
            "summary": field("Summary").unwrap_or(&name), "home": field("Home-page"),
        });
        Ok(Draft {
            files: vec![(
                "meta.yaml",
                fill(include_str!("archive.meta.yaml"), context)?,
            )],
            name,
            notes,
        })
    }

    /// The run requirements, and a note for each needed library that no known package has.
    fn dependencies(
        &self,
        contents: &Contents,
        binaries: &[&Binary],
        cuda: Option<u32>,
    ) -> (BTreeSet<String>, Vec<String>) {
        let known: BTreeMap<_, _> = self
            .known_libraries
            .lines()
            .filter_map(|line| line.split_once(' '))
            .map(|(library, package)| (library, package.trim()))
            .collect();
        let own = contents
            .paths
            .iter()
            .filter_map(|path| path.rsplit('/').next())
            .chain(
                binaries
                    .iter()
                    .filter_map(|binary| binary.soname.as_deref()),
            );
        let own: BTreeSet<_> = own.map(str::to_lowercase).collect();
        let needed = BTreeSet::from_iter(binaries.iter().flat_map(|binary| &binary.needed).filter(
            |name| !repack_audit::is_provided(name) && !own.contains(&name.to_lowercase()),
        ));
        let (mut depends, mut notes) = (BTreeSet::new(), Vec::new());
        for library in &needed {
            let stem = library.to_lowercase();
            let stem = stem
                .split('.')
                .next()
                .and_then(|stem| stem.split("64_").next())
                .unwrap_or_default();
            match known.get(stem.trim_start_matches("lib")) {
                Some(&"libstdcxx") => depends.extend([binaries
                    .iter()
                    .filter_map(|binary| binary.libstdcxx())
                    .max()
                    .map_or("libstdcxx".into(), |need| {
                        format!("libstdcxx >={}", need.release)
                    })]),
                Some(package) => depends.extend([package.to_string()]),
                None => notes.push(format!(
                    "{library} is needed, and repack knows no package that has it; add one to `run`"
                )),
            }
        }
        depends.extend(
            binaries
                .iter()
                .filter_map(|binary| binary.glibc())
                .max()
                .map(|need| format!("__glibc >={}", need.release)),
        );
        depends.extend(
            cuda.or(needed
                .iter()
                .find_map(|library| repack_audit::cuda_major(library)))
                .map(|major| format!("cuda-version {major}.*")),
        );
        (depends, notes)
    }
}
