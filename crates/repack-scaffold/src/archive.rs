//! What a wheel, deb, rpm or tarball holds.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use rattler_conda_types::{Subdir, Version};
use repack_audit::{Binary, Contents, Format, name_of};
use repack_wheels::{Description, Required};

use crate::cuda;
use crate::cuda::is_nvidias;
use crate::draft::package_name;
use crate::error::Error;
use crate::identity::Identity;
use crate::layout::Layout;
use crate::underlinking;
use crate::wheel_metadata;

/// Where an archive came from.
#[derive(Debug, Clone)]
pub struct Download {
    pub identity: Identity,
    /// Its URL or path. `None` for a wheel in the user's index.
    pub location: Option<String>,
    pub sha256: String,
    /// The platform that a wheel was chosen for.
    pub platform: Subdir,
}

/// What an archive holds.
pub struct Archive {
    pub(crate) download: Download,
    pub(crate) description: Description,
    /// `None` unless it is a wheel with Python code.
    pub(crate) import_command: Option<String>,
    /// The binary that each underlinked library needs loaded first.
    pub(crate) hosts: BTreeMap<String, String>,
    pub(crate) contents: Contents,
    pub(crate) layout: Layout,
    pub(crate) required: Vec<Required>,
    pub(crate) cuda_major: Option<u32>,
}

impl Archive {
    /// `unpacked` is the folder that it was unpacked into, as a build would.
    pub fn read(download: Download, unpacked: &Path) -> Result<Self, Error> {
        let Identity { name, version } = &download.identity;
        let shown = download.location.as_ref().unwrap_or(name);
        if version.parse::<Version>().is_err() || version.contains('-') {
            return Err(Error::input(
                format!("the name of {shown} gives no version"),
                "pass --version",
            ));
        }
        let contents = Contents::read_all(unpacked, |_| true)?;
        let is_windows = contents
            .binaries
            .values()
            .any(|binary| binary.format == Format::Pe);
        let layout = Layout::propose(&contents, unpacked, is_windows)?;
        let metadata = wheel_metadata::read(unpacked, &contents)?;
        let malformed = |cause: String| {
            Error::input(
                format!("{shown}: {cause}"),
                "report it to the wheel's makers",
            )
        };
        let description = Description::parse(&metadata).map_err(malformed)?;
        let import_command = import_command(&download, &description, &contents, unpacked);
        if layout.rules.is_empty() {
            return Err(Error::input(
                format!("{shown} holds no libraries, programs or headers"),
                match &import_command {
                    Some(command) => format!("convert its Python code with `{command}`"),
                    None => "repack packages prebuilt native code".into(),
                },
            ));
        }
        let platform = if is_windows {
            Subdir::Win64
        } else {
            download.platform
        };
        let required = repack_wheels::required_by(&metadata, platform).map_err(malformed)?;
        let names = [name.as_str(), name_of(shown)].into_iter();
        let names = names.chain(required.iter().map(|required| required.project.as_str()));
        Ok(Self {
            cuda_major: cuda::major_of(names, &contents),
            hosts: underlinking::hosts(&layout.binaries, &contents, unpacked),
            download,
            description,
            import_command,
            contents,
            layout,
            required,
        })
    }

    pub(crate) fn binaries(&self) -> impl Iterator<Item = &Binary> {
        self.layout
            .binaries
            .iter()
            .map(|placed| &self.contents.binaries[&placed.source])
    }

    /// In lower case.
    pub(crate) fn library_names(&self) -> BTreeSet<String> {
        let file_names = self.contents.paths.iter().map(|path| name_of(path));
        let sonames = self
            .binaries()
            .filter_map(|binary| binary.soname.as_deref());
        file_names.chain(sonames).map(str::to_lowercase).collect()
    }

    /// Such as `13.0`, for programs that are numbered like the toolkit.
    pub(crate) fn toolkit_release(&self) -> Option<String> {
        let mut parts = self.download.identity.version.split('.');
        let (major, minor) = parts.next().zip(parts.next())?;
        (self.needs_siblings() && major.parse().ok() == self.cuda_major)
            .then(|| format!("{major}.{minor}"))
    }

    /// NVIDIA's projects that it requires, each with the versions to try in turn. An empty one means the newest.
    pub fn required_wheels(&self) -> Vec<(String, Vec<String>)> {
        let versions = |required: &Required| match required.pin() {
            Some(pin) => vec![pin],
            None => self
                .toolkit_release()
                .map(|release| format!("{release}.*"))
                .into_iter()
                .chain([String::new()])
                .collect(),
        };
        let wanted = self.required.iter().filter(|required| is_nvidias(required));
        wanted
            .map(|required| (required.project.clone(), versions(required)))
            .collect()
    }

    /// A program finds its parts by their paths, so conda-forge's packages of them, which lie elsewhere, will not do.
    pub fn needs_siblings(&self) -> bool {
        !self.layout.programs.is_empty()
    }

    pub fn paths(&self) -> &BTreeSet<String> {
        &self.contents.paths
    }

    pub fn project(&self) -> &str {
        &self.download.identity.name
    }

    pub fn default_name(&self) -> String {
        package_name(cuda::plain_name(&self.download.identity.name))
    }
}

/// Wheels of libraries often have empty `__init__.py` files, which are no code.
fn import_command(
    download: &Download,
    description: &Description,
    contents: &Contents,
    unpacked: &Path,
) -> Option<String> {
    let project = description.project.as_ref()?;
    let is_code = |path: &String| {
        path.ends_with(".py")
            && unpacked
                .join(path)
                .metadata()
                .is_ok_and(|file| file.len() > 0)
    };
    let has_extension = contents
        .binaries
        .values()
        .any(|binary| binary.is_python_extension);
    let by_name = format!("{project}=={}", download.identity.version);
    let requirement = download.location.as_ref().unwrap_or(&by_name);
    (has_extension || contents.paths.iter().any(is_code))
        .then(|| format!("repack import {requirement} --python 3.12"))
}
