//! A CycloneDX 1.6 bill of materials.

use std::io;

use rattler_conda_types::package::IndexJson;
use serde::Serialize;

use crate::lock::{SourceKind, SourceRecord};
use crate::paths::{ListedFile, Listing};
use crate::projects::locked_projects;
use crate::provenance::Provenance;

pub(crate) const PATH: &str = "repack/sbom.cdx.json";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Sbom {
    bom_format: &'static str,
    spec_version: &'static str,
    version: u32,
    metadata: Metadata,
    components: Vec<Component>,
}

#[derive(Serialize)]
struct Metadata {
    tools: Tools,
    component: Component,
}

#[derive(Serialize)]
struct Tools {
    components: Vec<Component>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Component {
    r#type: &'static str,
    #[serde(rename = "bom-ref", skip_serializing_if = "Option::is_none")]
    reference: Option<String>,
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    purl: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hashes: Option<Vec<Hash>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    licenses: Option<Vec<LicenseChoice>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    external_references: Option<Vec<Reference>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pedigree: Option<Pedigree>,
    #[serde(skip_serializing_if = "Option::is_none")]
    properties: Option<Vec<Property>>,
}

#[derive(Serialize)]
struct Hash {
    alg: &'static str,
    content: String,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum LicenseChoice {
    License { name: String },
    Expression(String),
}

impl LicenseChoice {
    fn of(text: &str) -> Self {
        match spdx::Expression::parse(text) {
            Ok(_) => Self::Expression(text.to_owned()),
            Err(_) => Self::License {
                name: text.to_owned(),
            },
        }
    }
}

#[derive(Serialize)]
struct Reference {
    r#type: &'static str,
    url: String,
}

#[derive(Serialize)]
struct Pedigree {
    ancestors: Vec<Component>,
}

#[derive(Serialize)]
struct Property {
    name: &'static str,
    value: String,
}

impl Sbom {
    /// Scanners read only `components`, so each wheel is there too, and so is each project in a stack's `lock_file`.
    pub fn new(
        index: &IndexJson,
        provenance: &Provenance,
        listing: &Listing,
        lock_file: Option<&[u8]>,
    ) -> io::Result<Self> {
        let locked = locked_projects(lock_file.unwrap_or_default())?;
        let of_stack = locked
            .into_iter()
            .map(|locked| project(locked.name, locked.version));
        let licenses = || {
            index
                .license
                .iter()
                .map(|text| LicenseChoice::of(text))
                .collect()
        };
        let wheels = provenance.used_sources().filter_map(|source| {
            Some(Component {
                hashes: source.sha256.as_deref().map(|hex| vec![sha256(hex)]),
                licenses: Some(licenses()),
                ..project(source.pypi_project()?, source.wheel_version())
            })
        });
        let files = listing
            .paths
            .iter()
            .filter_map(|listed| file(listed, provenance));
        let repack = Component {
            r#type: "application",
            name: "repack".into(),
            version: Some(env!("CARGO_PKG_VERSION").into()),
            ..Component::default()
        };
        Ok(Self {
            bom_format: "CycloneDX",
            spec_version: "1.6",
            version: 1,
            metadata: Metadata {
                tools: Tools {
                    components: vec![repack],
                },
                component: package(index, &provenance.lock.sources),
            },
            components: wheels.chain(of_stack).chain(files).collect(),
        })
    }
}

fn pypi_purl(project: &str, version: &str) -> String {
    format!("pkg:pypi/{project}@{}", escape(version))
}

fn project(name: String, version: Option<String>) -> Component {
    Component {
        r#type: "library",
        purl: version.as_ref().map(|version| pypi_purl(&name, version)),
        name,
        version,
        ..Component::default()
    }
}

fn package(index: &IndexJson, sources: &[SourceRecord]) -> Component {
    let name = index.name.as_normalized();
    let version = index.version.to_string();
    let subdir = index.subdir.as_deref().unwrap_or_default();
    let purl = format!(
        "pkg:conda/{name}@{}?build={}&subdir={subdir}&type=conda",
        escape(&version),
        escape(index.build.as_str())
    );
    let licenses = index.license.iter().map(|text| LicenseChoice::of(text));
    let ancestors = sources
        .iter()
        .enumerate()
        .map(|(position, record)| source(position, record));
    let depends = index.depends.iter().map(|spec| Property {
        name: "conda:depends",
        value: spec.clone(),
    });
    Component {
        r#type: "library",
        reference: Some(purl.clone()),
        name: name.to_owned(),
        version: Some(version),
        purl: Some(purl),
        licenses: Some(licenses.collect()),
        pedigree: Some(Pedigree {
            ancestors: ancestors.collect(),
        }),
        properties: Some(depends.collect()),
        ..Component::default()
    }
}

fn source(position: usize, source: &SourceRecord) -> Component {
    let r#type = if source.kind == SourceKind::Git {
        "vcs"
    } else {
        "distribution"
    };
    let built_from = source.built_from.iter().flat_map(|built| &built.source.url);
    let references = source.urls.iter().chain(built_from).map(|url| Reference {
        r#type,
        url: url.clone(),
    });
    let release = source.pypi_project().zip(source.wheel_version());
    let purl = release.map(|(project, version)| pypi_purl(&project, &version));
    Component {
        r#type: "library",
        reference: Some(format!("source-{position}")),
        name: source.name.clone(),
        version: source.version.clone(),
        purl,
        hashes: Some(source.sha256.as_deref().map(sha256).into_iter().collect()),
        external_references: Some(references.collect()),
        ..Component::default()
    }
}

/// `None` for a link, which has no origin.
fn file(listed: &ListedFile, provenance: &Provenance) -> Option<Component> {
    let status = provenance.files.get(&listed.path)?.status;
    Some(Component {
        r#type: "file",
        reference: Some(format!("file:{}", listed.path)),
        name: listed.path.clone(),
        hashes: listed.sha256.as_ref().map(|hex| vec![sha256(hex)]),
        properties: Some(vec![Property {
            name: "repack:status",
            value: status.name().into(),
        }]),
        ..Component::default()
    })
}

fn sha256(hex: &str) -> Hash {
    Hash {
        alg: "SHA-256",
        content: hex.to_owned(),
    }
}

/// Versions and build strings hold no other characters that a package URL reserves.
fn escape(text: &str) -> String {
    text.replace('+', "%2B").replace('!', "%21")
}
