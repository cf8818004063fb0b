//! What `inspect` knows. Serialized, it is the JSON that other programs read.

use std::path::Path;

use anyhow::Result;
use repack_audit::{Binary, Contents, Format, Severity};
use repack_build::{Supplied, Verdicts};
use repack_package::{Info, Provenance};
use serde::Serialize;
use serde_json::{Map, Value};

use super::gpus::GpuDescription;

/// The names of [`PackageDescription`]'s own fields, which win over those of an `index.json`.
const OWN_FIELDS: [&str; 12] = [
    "size",
    "files",
    "run_exports",
    "glibc",
    "gpu_targets",
    "runs_on",
    "gpu_code",
    "gpu_savings",
    "binaries",
    "provenance",
    "supplied",
    "findings",
];

#[derive(Serialize)]
pub(super) struct BinaryDescription {
    pub path: String,
    pub format: &'static str,
    pub machine: String,
    pub soname: Option<String>,
    pub needed: Vec<String>,
    pub rpath: Option<String>,
    pub runpath: Option<String>,
    pub glibc: Option<String>,
    pub libstdcxx: Option<String>,
    pub gpu_targets: Vec<String>,
    pub gpu_problem: Option<&'static str>,
}

#[derive(Serialize)]
pub(super) struct FileDescription {
    #[serde(flatten)]
    pub binary: BinaryDescription,
    #[serde(flatten)]
    pub gpus: GpuDescription,
}

#[derive(Serialize)]
pub(super) struct PackageDescription {
    /// `index.json` as the package has it, with any fields that repack does not know.
    #[serde(flatten)]
    index: Map<String, Value>,
    pub size: u64,
    pub files: usize,
    /// As the package has it, too.
    pub run_exports: Option<Value>,
    pub glibc: Option<String>,
    pub gpu_targets: Vec<String>,
    #[serde(flatten)]
    pub gpus: GpuDescription,
    pub binaries: Vec<BinaryDescription>,
    pub provenance: Option<Provenance>,
    #[serde(flatten)]
    pub audit: Option<Audit>,
}

#[derive(Serialize)]
pub(super) struct Audit {
    pub supplied: Supplied,
    findings: Vec<ShownFinding>,
}

#[derive(Serialize)]
struct ShownFinding {
    lint: &'static str,
    severity: Severity,
    path: String,
    message: String,
}

fn gpu_targets<'a>(binaries: impl IntoIterator<Item = &'a Binary>) -> Vec<String> {
    repack_audit::gpu_targets(binaries)
        .iter()
        .map(ToString::to_string)
        .collect()
}

impl BinaryDescription {
    pub fn new(path: &str, binary: &Binary) -> Self {
        Self {
            path: path.to_owned(),
            format: if binary.format == Format::Pe {
                "pe"
            } else {
                "elf"
            },
            machine: binary.machine.clone(),
            soname: binary.soname.clone(),
            needed: binary.needed.clone(),
            rpath: binary.rpath.clone(),
            runpath: binary.runpath.clone(),
            glibc: binary.glibc().map(|need| need.release.to_string()),
            libstdcxx: binary.libstdcxx().map(|need| need.release.to_string()),
            gpu_targets: gpu_targets([binary]),
            gpu_problem: binary.gpu_problem,
        }
    }
}

impl PackageDescription {
    pub fn new(
        package: &Path,
        info: &Info,
        contents: &Contents,
        gpus: GpuDescription,
    ) -> Result<Self> {
        let mut index: Map<String, Value> = info.json("index.json")?.unwrap_or_default();
        index.retain(|field, _| !OWN_FIELDS.contains(&field.as_str()));
        let glibc = contents.binaries.values().filter_map(Binary::glibc).max();
        Ok(Self {
            index,
            size: fs_err::metadata(package)?.len(),
            files: contents.paths.len(),
            run_exports: info.json("run_exports.json")?,
            glibc: glibc.map(|need| need.release.to_string()),
            gpu_targets: gpu_targets(contents.binaries.values()),
            gpus,
            binaries: contents
                .binaries
                .iter()
                .map(|(path, binary)| BinaryDescription::new(path, binary))
                .collect(),
            provenance: info.provenance()?,
            audit: None,
        })
    }

    pub fn add_audit(&mut self, verdicts: &Verdicts) {
        let shown = verdicts.findings.iter().map(|finding| ShownFinding {
            lint: finding.lint.name(),
            severity: finding.severity,
            path: finding.path.clone(),
            message: finding.message.clone(),
        });
        self.audit = Some(Audit {
            supplied: verdicts.supplied.clone(),
            findings: shown.collect(),
        });
    }
}
