//! From the chosen files of one output to its package.

use std::path::PathBuf;

use rattler_conda_types::package::FileMode;
use repack_audit::{Contents, Finding, Format, Lint};
use repack_package::{Content, Package, Payload, PayloadFile, Provenance, Replace, Scan, Scanner};
use repack_recipe::Output;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::legacy::builder::Options;
use crate::legacy::error::{Error, Result};
use crate::legacy::info::InfoFiles;
use crate::legacy::resolve::{Resolution, Resolved, STAGE};
use crate::legacy::run::Site;
use crate::legacy::select::Staged;
use crate::legacy::sources::{Unpacked, work_folder_of};
use crate::legacy::{audit, findings, origins, script};

/// Smaller payloads compress faster than they can be compared.
const WORTH_REUSING_BYTES: u64 = 4 << 20;

pub(crate) struct PackedFile {
    pub path: String,
    pub sha256: String,
}

/// A package that is written and not yet tested.
pub(crate) struct Packed {
    pub file: PathBuf,
    pub files: Vec<PackedFile>,
    pub findings: Vec<Finding>,
    pub supplied: audit::Supplied,
}

/// What one output is made from.
pub(crate) struct Materials<'a> {
    pub index: usize,
    pub staged: Option<&'a Staged>,
    pub sources: &'a [&'a Unpacked],
    pub recipe: &'a InfoFiles,
}

fn payload_file<'a>(output: &Output, path: &'a str, content: &'a Content) -> PayloadFile<'a> {
    let rules = &output.placeholders;
    let replace = match () {
        () if rules.ignore.matches(path) => Replace::Never,
        () if rules.text.matches(path) => Replace::As(FileMode::Text),
        () if rules.binary.matches(path) => Replace::As(FileMode::Binary),
        () if rules.all_binaries => Replace::Always,
        () => Replace::InText,
    };
    PayloadFile {
        path,
        content,
        replace,
        no_link: rules.no_link.matches(path),
    }
}

fn index_json(output: &Output, resolved: &Resolved, seconds: u64) -> Value {
    let (record, about) = (&resolved.record.package_record, &output.about.fields);
    let mut index = json!({
        "name": output.step.name,
        "version": output.step.version,
        "build": record.build,
        "build_number": record.build_number,
        "depends": record.depends,
        "subdir": output.subdir,
        "arch": output.subdir.arch().map(|arch| arch.as_str()),
        "platform": output.subdir.only_platform(),
        "timestamp": seconds.saturating_mul(1000),
    });
    let optional = [
        (
            "constrains",
            (!record.constrains.is_empty()).then(|| json!(record.constrains)),
        ),
        (
            "license",
            about
                .get("license")
                .filter(|text| text.is_string())
                .cloned(),
        ),
        (
            "license_family",
            about
                .get("license_family")
                .filter(|text| text.is_string())
                .cloned(),
        ),
        ("noarch", output.is_noarch().then(|| json!("generic"))),
        (
            "track_features",
            (!output.track_features.is_empty()).then(|| json!(output.track_features.join(" "))),
        ),
    ];
    optional
        .into_iter()
        .filter_map(|(key, value)| Some((key, value?)))
        .for_each(|(key, value)| index[key] = value);
    index
}

/// Leaves out the solved environments and the date, which change under an unchanged recipe.
fn inputs_digest(site: &Site, resolved: &Resolved, materials: &Materials) -> String {
    let environ = &site.workshop.access.environ;
    let secrets: Vec<_> = site
        .plan
        .steps()
        .flat_map(|step| script::secrets(step, environ))
        .map(|(name, _)| name)
        .collect();
    let variables = site
        .plan
        .steps()
        .flat_map(|step| &step.script_env)
        .filter(|(name, _)| !secrets.contains(&name.as_str()));
    let variables: Vec<_> = variables
        .map(|(name, value)| value.as_ref().or(environ.get(name)))
        .collect();
    let sources: Vec<_> = materials
        .sources
        .iter()
        .map(|source| {
            (
                &source.record.sha256,
                &source.record.version,
                &source.inventory,
            )
        })
        .collect();
    let start = Sha256::new_with_prefix(
        json!([resolved.finalized.hash_input, sources, variables]).to_string(),
    );
    hex::encode(
        materials
            .recipe
            .iter()
            .fold(start, |digest, (path, file)| {
                digest
                    .chain_update(path)
                    .chain_update(Sha256::digest(&file.bytes))
            })
            .finalize(),
    )
}

impl Site<'_> {
    pub fn make(
        &self,
        materials: Materials,
        resolution: &mut Resolution,
        options: &Options,
    ) -> Result<Packed> {
        let (index, reporter) = (materials.index, &self.workshop.reporter);
        let (output, work) = (
            &self.plan.outputs[index],
            work_folder_of(self.scratch, self.plan, index),
        );
        let (paths, selection_findings) =
            self.select(output, &resolution.outputs[index], materials.staged, &work)?;

        reporter.phase("audit", &output.step.name);
        let mut contents = Contents::read(&self.prefix, &paths)?;
        let rewrites = self.relocate(output, &mut contents)?;
        if !rewrites.is_empty() {
            reporter.phase("audit", &output.step.name);
        }
        audit::derive_floors(
            output,
            &contents,
            &mut resolution.outputs[index].record.package_record,
        );
        let resolved = &resolution.outputs[index];
        let audited = self.audit(output, resolved, &resolution.fresh(output), &contents)?;
        let mut found = findings::passing(
            &output.step.name,
            [
                findings::judge(selection_findings, &output.binaries),
                audited.findings,
            ]
            .concat(),
        )?;
        let info = self.info_files(output, resolved, &work, materials.recipe)?;

        reporter.phase("pack", &resolved.record.identifier.to_string());
        let file = self.scratch.join("out").join(resolved.key());
        let scanner = Scanner::new(&self.prefix);
        let read = |path: &String| match self.prefix.join(path).read_link() {
            Ok(target) => Ok(Content::Link(target)),
            Err(_) => scanner.scan(&self.prefix.join(path)).map(Content::File),
        };
        let scanned = paths.iter().map(read).collect::<Result<Vec<_>, _>>()?;
        let entries: Vec<_> = paths
            .iter()
            .zip(&scanned)
            .map(|(path, content)| payload_file(output, path, content))
            .collect();
        let payload = Payload {
            root: &self.prefix,
            scanner: &scanner,
            files: &entries,
            compression: options.compression,
            mtime: options.timestamp,
        };
        let scans: Vec<(&PayloadFile, &Scan)> = entries
            .iter()
            .filter_map(|file| {
                if let Content::File(scan) = file.content {
                    Some((file, scan))
                } else {
                    None
                }
            })
            .collect();
        let files: Vec<_> = scans
            .iter()
            .map(|(file, scan)| PackedFile {
                path: file.path.into(),
                sha256: scan.sha256.clone(),
            })
            .collect();
        let leaks = scans
            .iter()
            .filter(|(_, scan)| scan.found.build_path)
            .map(|(file, _)| {
                Lint::BuildPath.at(
                    file.path,
                    "holds the path of the work folder or the build environment",
                )
            });
        let stuck = scans
            .iter()
            .filter(|(file, scan)| {
                scan.found.prefix && file.replace == Replace::InText && scan.found.nul
            })
            .map(|(file, _)| {
                Lint::PrefixInBinary.at(file.path, "is a binary that holds the build prefix")
            });
        found.extend(findings::judge(leaks.chain(stuck), &output.binaries));

        let with_gpu_code = contents
            .binaries
            .iter()
            .filter(|(_, binary)| !binary.gpu_targets.is_empty());
        let relocated = contents.binaries.iter().filter(|(path, binary)| {
            binary.format == Format::Elf
                && binary.is_library
                && output.binaries.relocate.matches(path)
        });
        let provenance = Provenance {
            format: Provenance::FORMAT,
            builder: concat!("repack ", env!("CARGO_PKG_VERSION")).into(),
            compression: Some(options.compression),
            lock: repack_package::Lock {
                recipe_files: None,
                variables_sha256: None,
                inputs_sha256: inputs_digest(self, resolved, &materials),
                alternative: self.plan.alternative.clone(),
                sources: materials
                    .sources
                    .iter()
                    .map(|source| source.record.clone())
                    .collect(),
                environments: output
                    .stage
                    .iter()
                    .flat_map(|stage| resolution.stages[*stage].locked(STAGE))
                    .chain(resolved.solved.locked(""))
                    .collect(),
            },
            files: origins::trace(&files, &rewrites, materials.sources),
            gpu_targets: with_gpu_code
                .map(|(path, binary)| {
                    (
                        binary.soname.clone().unwrap_or(path.clone()),
                        binary.gpu_targets.iter().map(ToString::to_string).collect(),
                    )
                })
                .collect(),
            allowed: findings::allowances(&output.binaries),
            relocated: relocated.map(|(path, _)| path.clone()).collect(),
            left_to_machine: audited.left_to_machine,
        };
        let index = serde_json::from_value(index_json(output, resolved, options.timestamp))
            .map_err(std::io::Error::from)?;
        let package = Package {
            payload,
            index: &index,
            provenance: &provenance,
            info: &info,
        };
        fs_err::create_dir_all(file.parent().unwrap_or(self.scratch))?;
        // Unless the date is fixed, files that have not changed may as well keep their earlier one.
        let remembered = format!(
            "{}-{}.conda",
            payload.fingerprint(),
            if options.is_timestamp_fixed {
                payload.mtime
            } else {
                0
            }
        );
        if package
            .write_reusing(
                &file,
                &self
                    .workshop
                    .access
                    .cache
                    .part("payloads")
                    .join(&remembered),
            )
            .is_err()
        {
            let threads = std::thread::available_parallelism().map_or(1, usize::from);
            package
                .write(&file, threads, &|done, total| {
                    reporter.progress(done, total)
                })
                .map_err(Error::package(&file))?;
        }
        if fs_err::metadata(&file)?.len() > WORTH_REUSING_BYTES {
            // Only a later rebuild's speed depends on this.
            let _ = crate::legacy::prefix::bring(
                &file,
                &self.workshop.access.cache.part("payloads"),
                &remembered,
                false,
            );
        }
        Ok(Packed {
            file,
            files,
            findings: found,
            supplied: audited.supplied,
        })
    }
}
