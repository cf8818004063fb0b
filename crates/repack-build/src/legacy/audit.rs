//! Gathering what the static checks need: the solved run dependencies and their files.

use std::collections::BTreeSet;

use rattler_conda_types::package::IndexJson;
use rattler_conda_types::{PackageRecord, RepoDataRecord, Subdir};
use repack_audit::{Contents, Finding, GpuTarget, Lint, Severity, Subject, Supplier};
use repack_env::{Solve, parse_specs};
use repack_package::AllowedLint;
use repack_recipe::Output;

use crate::legacy::error::Result;
use crate::legacy::findings;
use crate::legacy::resolve::Resolved;
use crate::legacy::run::Site;
use crate::legacy::workshop::{Workshop, this_platform};

/// The needed libraries that each dependency supplies.
pub type Supplied = std::collections::BTreeMap<String, BTreeSet<String>>;

pub(crate) struct Audited {
    pub findings: Vec<Finding>,
    /// Libraries that nothing supplies, and that the recipe lets pass.
    pub left_to_machine: Vec<String>,
    pub supplied: Supplied,
}

pub(crate) fn spec_name(spec: &str) -> &str {
    spec.split([' ', '=', '<', '>', '!', '~', '['])
        .next()
        .unwrap_or(spec)
}

pub(crate) fn cuda_major(variant: &std::collections::BTreeMap<String, String>) -> Option<u32> {
    variant
        .get("cuda_compiler_version")?
        .split('.')
        .next()?
        .parse()
        .ok()
}

/// Adds the virtual packages that the recipe wants read from the binaries.
pub(crate) fn derive_floors(output: &Output, contents: &Contents, record: &mut PackageRecord) {
    let is_named = |specs: &[String], name| specs.iter().any(|spec| spec_name(spec) == name);
    let glibc = contents
        .binaries
        .values()
        .filter_map(|binary| binary.glibc())
        .max();
    if let Some(need) =
        glibc.filter(|_| output.binaries.derive_glibc && !is_named(&record.depends, "__glibc"))
    {
        record
            .depends
            .push(format!("__glibc >={},<3.0.a0", need.release));
        record.depends.sort();
    }
    let oldest = repack_audit::gpu_targets(contents.binaries.values())
        .iter()
        .filter_map(GpuTarget::capability)
        .min();
    if let Some(floor) = output.binaries.gpu_floor.or(oldest).filter(|_| {
        output.binaries.derive_cuda_arch
            && oldest.is_some()
            && !is_named(&record.constrains, "__cuda_arch")
    }) {
        record
            .constrains
            .push(format!("__cuda_arch >={}.{}", floor / 10, floor % 10));
        record.constrains.sort();
    }
}

impl Workshop {
    /// Runs the static checks on anyone's package, against what its dependencies solve to today.
    pub fn audit(
        &self,
        index: &IndexJson,
        contents: &Contents,
        allowed: &[AllowedLint],
    ) -> Result<(Vec<Finding>, Supplied)> {
        let target = index
            .subdir
            .as_deref()
            .and_then(|subdir| subdir.parse().ok())
            .unwrap_or(Subdir::NoArch);
        let platform = if target == Subdir::NoArch {
            this_platform()
        } else {
            target
        };
        let suppliers = self.suppliers(&index.depends, platform, &[], &[])?;
        let suppliers = suppliers.as_deref().map_err(String::as_str);
        let subject = Subject {
            name: index.name.as_normalized(),
            target,
            contents,
            depends: &index.depends,
            suppliers,
            cuda_major: None,
            gpu_floor: None,
        };
        let mut found = repack_audit::check(&subject);
        found
            .retain(|finding| findings::reason_for(allowed, finding.lint, &finding.path).is_none());
        Ok((found, repack_audit::linked_packages(&subject)))
    }

    /// What `depends` solve to, or why they do not. `exported` names those that only a run export added.
    fn suppliers(
        &self,
        depends: &[String],
        platform: Subdir,
        unpublished: &[RepoDataRecord],
        exported: &[&str],
    ) -> Result<Result<Vec<Supplier>, String>> {
        let specs: Vec<_> = depends
            .iter()
            .filter(|spec| !spec.starts_with("__"))
            .cloned()
            .collect();
        let solve = async {
            Ok::<_, crate::legacy::Error>(
                self.environments
                    .solver
                    .solve(Solve {
                        specs: &parse_specs(&specs)?,
                        platform,
                        unpublished,
                        for_any_machine: true,
                    })
                    .await,
            )
        };
        let records = match self.wait(solve)? {
            Ok(records) => records,
            Err(error) => return Ok(Err(brief(&error))),
        };
        // A sibling that is built later has no file yet.
        let records: Vec<_> = records
            .iter()
            .filter(|record| record.url.to_file_path().map_or(true, |file| file.exists()))
            .collect();
        let lists = self.wait(futures::future::try_join_all(
            records
                .iter()
                .map(|record| self.environments.info.files_of(record)),
        ))?;
        let name_of =
            |record: &'_ RepoDataRecord| record.package_record.name.as_normalized().to_owned();
        let mut direct: BTreeSet<_> = specs
            .iter()
            .map(|spec| spec_name(spec).to_owned())
            .collect();
        // A package with no libraries of its own, such as libgcc-ng, stands for those that it pulls in.
        let fronts: Vec<_> = records
            .iter()
            .zip(&lists)
            .filter(|(_, files)| {
                !files
                    .iter()
                    .any(|file| file.contains(".so") || file.ends_with(".dll"))
            })
            .collect();
        for _ in 0..3 {
            let reached: Vec<_> = fronts
                .iter()
                .filter(|(record, _)| direct.contains(&name_of(record)))
                .flat_map(|(record, _)| &record.package_record.depends)
                .collect();
            direct.extend(reached.into_iter().map(|spec| spec_name(spec).to_owned()));
        }
        let supplier = |(record, files): (&&RepoDataRecord, &Vec<String>)| {
            let name = name_of(record);
            Supplier {
                is_direct: direct.contains(&name),
                is_exported: exported.contains(&name.as_str()),
                name,
                files: files.iter().cloned().collect(),
            }
        };
        Ok(Ok(records.iter().zip(&lists).map(supplier).collect()))
    }
}

/// The solver's explanation, on one line.
pub(crate) fn brief(error: &repack_env::Error) -> String {
    let text = error.to_string();
    let words: Vec<_> = text
        .split_whitespace()
        .filter(|word| word.is_ascii())
        .take(45)
        .collect();
    words.join(" ")
}

impl Site<'_> {
    pub fn audit(
        &self,
        output: &Output,
        resolved: &Resolved,
        siblings: &[RepoDataRecord],
        contents: &Contents,
    ) -> Result<Audited> {
        let (step, depends) = (&output.step, &resolved.record.package_record.depends);
        let host_exports = resolved
            .solved
            .host
            .iter()
            .filter_map(|record| record.package_record.run_exports.as_ref());
        let exported: Vec<_> = host_exports
            .flat_map(|exports| exports.weak.iter().chain(&exports.strong))
            .map(|spec| spec_name(spec))
            .filter(|name| !step.ignores_export(name))
            .collect();
        let suppliers = match contents.binaries.is_empty() && contents.links.is_empty() {
            true => Ok(Vec::new()),
            false => self
                .workshop
                .suppliers(depends, self.plan.target, siblings, &exported)?,
        };
        let subject = Subject {
            name: &step.name,
            target: output.subdir,
            contents,
            depends,
            suppliers: suppliers.as_deref().map_err(String::as_str),
            // Variant files define the key for recipes that have nothing to do with it.
            cuda_major: cuda_major(&output.hashed_variant),
            gpu_floor: output.binaries.gpu_floor,
        };
        let mut found = repack_audit::check(&subject);
        found.extend(self.compare_with_previous(&subject, output, resolved));
        if !contents.paths.is_empty()
            && (output.about.license_files.is_empty()
                || !output.about.fields.contains_key("license"))
        {
            found.push(
                Lint::MissingLicense.at(&step.name, "names no licence, or ships no licence file"),
            );
        }
        let missing = found.iter().filter(|finding| {
            finding.lint == Lint::MissingLibrary && finding.severity != Severity::Skipped
        });
        let left_to_machine = Vec::from_iter(BTreeSet::from_iter(
            missing.map(|finding| finding.about.clone()),
        ));
        if !left_to_machine.is_empty() {
            // What a recipe builds against in the sysroot, as with cdt(), it expects of the machine.
            let records = resolved.solved.build.iter().chain(&resolved.solved.host);
            let lists = self.workshop.wait(futures::future::try_join_all(
                records.map(|record| self.workshop.environments.info.files_of(record)),
            ))?;
            let in_sysroot = BTreeSet::from_iter(
                lists
                    .iter()
                    .flatten()
                    .filter(|path| path.contains("/sysroot/"))
                    .map(|path| crate::legacy::prefix::name_of(path)),
            );
            found.retain(|finding| {
                finding.lint != Lint::MissingLibrary || !in_sysroot.contains(finding.about.as_str())
            });
        }
        Ok(Audited {
            findings: findings::judge(found, &output.binaries),
            left_to_machine,
            supplied: repack_audit::linked_packages(&subject),
        })
    }
}
