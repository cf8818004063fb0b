//! The files under `info/` that come from the recipe: licences, tests and the recipe itself.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use repack_package::InfoFile;
use repack_recipe::{Globs, Language, Output};
use serde_json::json;

use crate::legacy::error::{Error, Result};
use crate::legacy::prefix::{self, name_of};
use crate::legacy::resolve::Resolved;
use crate::legacy::run::Site;
use crate::legacy::script;

/// Larger files beside a recipe are sources or packages, which have no place in `info/`.
const MAX_RECIPE_FILE_BYTES: u64 = 1 << 20;

pub(crate) type InfoFiles = BTreeMap<String, InfoFile>;

fn read(path: &Path) -> Result<InfoFile> {
    Ok(InfoFile {
        bytes: fs_err::read(path)?,
        executable: fs_err::metadata(path)?.permissions().mode() & 0o100 != 0,
    })
}

/// The files under `root` that `globs` match, by relative path.
fn matching(root: &Path, globs: &Globs) -> Result<Vec<(String, PathBuf)>> {
    let paths = if globs.is_empty() {
        Default::default()
    } else {
        prefix::list(root)?
    };
    Ok(paths
        .into_iter()
        .filter(|path| globs.matches(path))
        .map(|path| (path.clone(), root.join(path)))
        .filter(|(_, file)| file.is_file())
        .collect())
}

impl Site<'_> {
    fn recipe_root(&self) -> PathBuf {
        self.plan.folder().join(".")
    }

    /// Text for a package: URLs lose their credentials, and a secret becomes the variable that carries it.
    fn masked(&self, file: InfoFile) -> InfoFile {
        let Ok(text) = std::str::from_utf8(&file.bytes) else {
            return file;
        };
        let secrets = self
            .plan
            .steps()
            .flat_map(|step| script::secrets(step, &self.workshop.access.environ));
        InfoFile {
            bytes: secrets
                .fold(repack_http::redact(text), |text, (name, value)| {
                    text.replace(value, &format!("${{{name}}}"))
                })
                .into_bytes(),
            ..file
        }
    }

    /// The recipe's folder, without hidden files, large files, the cache and the output channel.
    pub fn recipe_files(&self) -> Result<InfoFiles> {
        let (root, access) = (
            fs_err::canonicalize(self.recipe_root())?,
            &self.workshop.access,
        );
        let foreign: Vec<_> = access
            .local_channel
            .iter()
            .chain([&access.cache.0])
            .filter_map(|folder| folder.canonicalize().ok())
            .collect();
        let is_own = |entry: &walkdir::DirEntry| {
            let is_derived = ["noarch/repodata.json", "CACHEDIR.TAG"]
                .iter()
                .any(|mark| entry.path().join(mark).exists());
            entry.depth() == 0
                || !(entry.file_name().to_string_lossy().starts_with('.')
                    || is_derived
                    || foreign.iter().any(|folder| folder == entry.path()))
        };
        let entries = walkdir::WalkDir::new(&root)
            .into_iter()
            .filter_entry(is_own)
            .flatten();
        let small = entries.filter(|entry| {
            entry
                .path()
                .metadata()
                .is_ok_and(|file| file.is_file() && file.len() <= MAX_RECIPE_FILE_BYTES)
        });
        small
            .map(|entry| {
                Ok((
                    entry
                        .path()
                        .strip_prefix(&root)
                        .unwrap_or(entry.path())
                        .to_string_lossy()
                        .into_owned(),
                    self.masked(read(entry.path())?),
                ))
            })
            .collect()
    }

    pub fn info_files(
        &self,
        output: &Output,
        resolved: &Resolved,
        work: &Path,
        recipe: &InfoFiles,
    ) -> Result<InfoFiles> {
        let finalized = &resolved.finalized;
        let mut info = InfoFiles::from([("git".into(), InfoFile::new(""))]);
        info.insert(
            "about.json".into(),
            self.masked(InfoFile::json(&output.about.fields)?),
        );
        info.insert(
            "hash_input.json".into(),
            self.masked(InfoFile::json(&finalized.hash_input)?),
        );
        if !finalized.run_exports.is_empty() {
            info.insert(
                "run_exports.json".into(),
                InfoFile::json(&finalized.run_exports)?,
            );
        }
        if output.is_noarch() {
            info.insert(
                "link.json".into(),
                InfoFile::json(
                    &json!({ "noarch": { "type": "generic" }, "package_metadata_version": 1 }),
                )?,
            );
        }
        for licence in &output.about.license_files {
            for (name, file) in self.licences(licence, work)? {
                info.insert(format!("licenses/{name}"), read(&file)?);
            }
        }
        info.extend(
            self.tests(output, resolved, work)?
                .into_iter()
                .map(|(path, file)| (format!("test/{path}"), file)),
        );
        if output.includes_recipe {
            info.extend(
                self.recipe(output, resolved, recipe)?
                    .into_iter()
                    .map(|(path, file)| (format!("recipe/{path}"), file)),
            );
        }
        Ok(info)
    }

    fn licences(&self, globs: &Globs, work: &Path) -> Result<Vec<(String, PathBuf)>> {
        let written = globs
            .unmatched::<&str>(&[])
            .first()
            .map_or(String::new(), |pattern| {
                pattern.replace("${PREFIX}", &self.prefix.to_string_lossy())
            });
        for root in [work, &self.recipe_root()] {
            let found = match root.join(&written) {
                file if !file.is_file() => matching(root, globs)?,
                file if written.starts_with(['/', '.']) || written.contains("..") => {
                    vec![(name_of(&written).to_owned(), file)]
                }
                file => vec![(written.clone(), file)],
            };
            if !found.is_empty() {
                return Ok(found);
            }
        }
        Err(Error::at(
            &self.plan.recipe,
            "license_file",
            format!(
                "the licence file `{written}` is in neither the sources nor the recipe's folder\n  help: correct `license_file`"
            ),
        ))
    }

    fn tests(&self, output: &Output, resolved: &Resolved, work: &Path) -> Result<InfoFiles> {
        let (test, mut files) = (&output.test, InfoFiles::new());
        for (root, globs) in [
            (self.recipe_root().as_path(), &test.files),
            (work, &test.source_files),
        ] {
            let found = matching(root, globs)?;
            if let Some(pattern) = globs
                .unmatched(&Vec::from_iter(found.iter().map(|(path, _)| path)))
                .first()
            {
                return Err(Error::at(
                    &self.plan.recipe,
                    pattern,
                    format!(
                        "the test file `{pattern}` does not exist\n  help: `files` are sought in the recipe's folder, `source_files` in the sources"
                    ),
                ));
            }
            found.into_iter().try_for_each(|(path, file)| {
                read(&file).map(|file| drop(files.insert(path, file)))
            })?;
        }
        let scripts = |language| {
            test.scripts
                .iter()
                .filter(move |script| script.language == language)
                .map(|script| script.text.clone())
        };
        let commands = |wanted: bool| test.commands.iter().filter(move |_| wanted).cloned();
        let imports = test.imports.iter().map(|module| format!("import {module}"));
        let is_windows = self.plan.target.is_windows();
        let texts: [(_, Vec<_>); 3] = [
            (
                "run_test.py",
                imports.chain(scripts(Language::Python)).collect(),
            ),
            (
                "run_test.sh",
                scripts(Language::Bash)
                    .chain(commands(!is_windows))
                    .collect(),
            ),
            (
                "run_test.bat",
                scripts(Language::Batch)
                    .chain(
                        commands(is_windows)
                            .map(|command| command + "\nIF %ERRORLEVEL% NEQ 0 exit /B 1"),
                    )
                    .collect(),
            ),
        ];
        files.extend(
            texts
                .into_iter()
                .filter(|(_, lines)| !lines.is_empty())
                .map(|(name, lines)| {
                    (
                        name.to_owned(),
                        self.masked(InfoFile::new(lines.join("\n") + "\n")),
                    )
                }),
        );
        if !resolved.finalized.test_requires.is_empty() {
            files.insert(
                "test_time_dependencies.json".into(),
                InfoFile::json(&resolved.finalized.test_requires)?,
            );
        }
        Ok(files)
    }

    /// Laid out as conda-build and rattler-build do, so that the package can be rebuilt from it.
    fn recipe(
        &self,
        output: &Output,
        resolved: &Resolved,
        originals: &InfoFiles,
    ) -> Result<InfoFiles> {
        let yaml = |value: serde_json::Value| {
            serde_yaml::to_string(&value)
                .map(|text| self.masked(InfoFile::new(text)))
                .map_err(std::io::Error::other)
        };
        let (step, record, mut files) = (
            &output.step,
            &resolved.record.package_record,
            originals.clone(),
        );
        if self.plan.recipe.ends_with("recipe.yaml") {
            files.insert("variant_config.yaml".into(), yaml(json!(step.variant))?);
            return Ok(files);
        } else if output.stage.is_some() {
            files = files
                .into_iter()
                .map(|(path, file)| (format!("parent/{path}"), file))
                .collect();
        } else if let Some(template) = files.remove("meta.yaml") {
            files.insert("meta.yaml.template".into(), template);
        }
        let pinned = |records: &[rattler_conda_types::RepoDataRecord]| {
            Vec::from_iter(
                records
                    .iter()
                    .map(|record| &record.package_record)
                    .map(|record| {
                        format!(
                            "{} {} {}",
                            record.name.as_normalized(),
                            record.version,
                            record.build
                        )
                    }),
            )
        };
        let source = |source: &repack_recipe::Source| {
            BTreeMap::from_iter(
                source
                    .checksums
                    .iter()
                    .map(|checksum| (checksum.algorithm, checksum.hex.clone())),
            )
        };
        let rendered = json!({
            "package": { "name": step.name, "version": step.version },
            "source": Vec::from_iter(self.plan.sources_of(output).map(source)),
            "build": { "number": step.build_number, "string": record.build, "run_exports": resolved.finalized.run_exports },
            "requirements": { "build": pinned(&resolved.solved.build), "host": pinned(&resolved.solved.host), "run": record.depends, "run_constrained": record.constrains },
            "test": { "commands": output.test.commands, "imports": output.test.imports, "requires": resolved.finalized.test_requires },
        });
        files.insert("meta.yaml".into(), yaml(rendered)?);
        files.insert("conda_build_config.yaml".into(), yaml(json!(step.variant))?);
        Ok(files)
    }
}
