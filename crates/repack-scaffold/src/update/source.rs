//! What a recipe's source says of the file that it names.

use repack_audit::name_of;
use repack_digest::Algorithm;
use repack_recipe::{Origin, Source};

use crate::draft::package_name;
use crate::identity::Identity;
use crate::manifest::{Artifact, Component, Manifest};

pub(super) fn sha256(source: &Source) -> Option<&str> {
    let checksum = source
        .checksums
        .iter()
        .find(|checksum| checksum.algorithm == Algorithm::Sha256)?;
    Some(&checksum.hex)
}

/// The first of its mirrors.
pub(super) fn url(source: &Source) -> Option<&str> {
    match &source.origin {
        Origin::Urls(urls) => urls.first().map(String::as_str),
        _ => None,
    }
}

pub(super) fn file_name(source: &Source) -> Option<&str> {
    url(source).map(name_of)
}

pub(super) fn identity(source: &Source) -> Option<Identity> {
    match &source.origin {
        Origin::Wheel {
            project, version, ..
        } => Some(Identity {
            name: package_name(project),
            version: version.clone(),
        }),
        _ => file_name(source).map(Identity::of),
    }
}

/// The component whose archives are named like the source's file, whatever its version. Its key may be another word.
pub(super) fn component<'a>(manifest: &'a Manifest, source: &Source) -> Option<&'a Component> {
    let name = Identity::of(file_name(source)?).name;
    let is_alike =
        |artifact: &Artifact| Identity::of(name_of(&artifact.relative_path)).name == name;
    let mut components = manifest.components.values();
    components.find(|component| component.artifacts.iter().any(is_alike))
}

/// The version that the manifest has for the source's platform and CUDA, if that line of archives has not ended.
pub(super) fn version_in(
    manifest: &Manifest,
    source: &Source,
    old_version: &str,
) -> Option<String> {
    let component = component(manifest, source)?;
    let file = file_name(source)?.replace(old_version, &component.version);
    let is_it = |artifact: &Artifact| name_of(&artifact.relative_path) == file;
    component
        .artifacts
        .iter()
        .any(is_it)
        .then(|| component.version.clone())
}

/// The archive that has the very name of the source's file.
pub(super) fn artifact<'a>(manifest: &'a Manifest, source: &Source) -> Option<&'a Artifact> {
    let file = file_name(source)?;
    let mut artifacts = component(manifest, source)?.artifacts.iter();
    artifacts.find(|artifact| name_of(&artifact.relative_path) == file)
}
