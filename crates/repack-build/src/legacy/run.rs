//! Running one step: its environments, its install rules and its script.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use repack_env::Install;
use repack_recipe::{Finalized, Language, Plan, Step};

use crate::legacy::error::{Error, Result};
use crate::legacy::install::Installer;
use crate::legacy::resolve::Solved;
use crate::legacy::script::{Invocation, Variables, python_version};
use crate::legacy::workshop::{Workshop, this_platform};
use crate::legacy::{cache, prefix};

/// One plan being built.
pub(crate) struct Site<'a> {
    pub workshop: &'a Workshop,
    pub plan: &'a Plan,
    pub scratch: &'a Path,
    /// Every step gets this same path, so that what one writes into a file holds for the next.
    pub prefix: PathBuf,
}

/// Fails before any download if a script cannot run on this machine.
pub(crate) fn refuse_batch_scripts(plan: &Plan) -> Result<()> {
    match plan.steps().find(|step| {
        step.script
            .as_ref()
            .is_some_and(|script| script.language == Language::Batch)
    }) {
        Some(step) => Err(Error::recipe(
            &plan.recipe,
            format!(
                "the {} script of {} is a batch file, which cannot run on Linux\n  help: describe the files with `extra/repack/install` rules (docs/recipes.md), or build it on Windows with conda-build",
                plan.target, step.name
            ),
        )),
        None => Ok(()),
    }
}

impl Site<'_> {
    /// Empties the prefix and, if `with_host`, installs the host environment. Returns what is then there.
    pub fn reset(&self, step: &Step, solved: &Solved, with_host: bool) -> Result<BTreeSet<String>> {
        cache::remove(&self.prefix)?;
        fs_err::create_dir_all(&self.prefix)?;
        let records = solved.in_prefix(step);
        if with_host && !records.is_empty() {
            self.workshop.reporter.phase(
                "install",
                &format!("{} host packages for {}", records.len(), step.name),
            );
            self.workshop
                .wait(self.workshop.environments.installer.install(Install {
                    prefix: &self.prefix,
                    records,
                    platform: self.plan.target,
                    scratch: self.scratch,
                }))?;
        }
        Ok(prefix::list(&self.prefix)?)
    }

    pub fn run(
        &self,
        step: &Step,
        solved: &Solved,
        finalized: Option<&Finalized>,
        work: &Path,
    ) -> Result<()> {
        let (workshop, environ) = (self.workshop, &self.workshop.access.environ);
        Installer {
            recipe: &self.plan.recipe,
            work,
            prefix: &self.prefix,
            private: step.script.is_some(),
        }
        .run(&step.install)?;
        let Some(script) = &step.script else {
            return Ok(());
        };
        let build_prefix = if step.merges_build_and_host {
            self.prefix.clone()
        } else {
            self.scratch.join("build_env")
        };
        if !step.merges_build_and_host {
            workshop.reporter.phase(
                "install",
                &format!("{} build packages for {}", solved.build.len(), step.name),
            );
            cache::remove(&build_prefix)?;
            workshop.wait(workshop.environments.installer.install(Install {
                prefix: &build_prefix,
                records: &solved.build,
                platform: this_platform(),
                scratch: self.scratch,
            }))?;
        }
        let mut variables = Variables::new(
            environ,
            &self.prefix,
            solved.in_prefix(step),
            self.plan.target,
        );
        variables.languages(step, &self.prefix, self.plan.target);
        let (build, hash) = finalized.map_or(("placeholder", "1234567"), |finalized| {
            (&finalized.build, &finalized.hash)
        });
        variables
            .package(&step.name, &step.version, build, step.build_number)
            .set("PKG_HASH", format!("h{hash}"))
            .set("CONDA_BUILD_STATE", "BUILD");
        variables
            .set("BUILD_PREFIX", build_prefix.display())
            .set("SRC_DIR", work.display())
            .set("RECIPE_DIR", self.recipe_folder()?.display());
        variables
            .set(
                "CONDA_BUILD_CROSS_COMPILATION",
                u8::from(self.plan.target != this_platform()),
            )
            .variant(&step.variant)
            .script_env(step, environ);
        let file = self.scratch.join(format!("build-{}.sh", step.name));
        let text = match script.language {
            Language::Python => {
                fs_err::write(file.with_extension("py"), &script.text)?;
                variables.set("REPACK_SCRIPT", file.with_extension("py").display());
                r#"python "$REPACK_SCRIPT""#
            }
            _ => &script.text,
        };
        workshop.reporter.phase("script", &step.name);
        let prefixes = if step.merges_build_and_host {
            vec![self.prefix.as_path()]
        } else {
            vec![&self.prefix, &*build_prefix]
        };
        workshop.run_script(Invocation {
            what: format!("the build script of {}", step.name),
            text,
            file: &file,
            folder: work,
            prefixes: &prefixes,
            variables: &variables,
        })
    }

    /// Feedstocks write `$RECIPE_DIR` without quotes, so a path with spaces is reached through a link.
    fn recipe_folder(&self) -> Result<PathBuf> {
        let (real, link) = (
            fs_err::canonicalize(self.plan.folder().join("."))?,
            self.scratch.join("recipe"),
        );
        if !real.to_string_lossy().contains(char::is_whitespace) {
            return Ok(real);
        } else if !link.exists() {
            fs_err::os::unix::fs::symlink(real, &link)?;
        }
        Ok(link)
    }

    /// Whether the host's Python can run here.
    pub fn has_python(&self, step: &Step, solved: &Solved) -> bool {
        self.plan.target == this_platform() && python_version(solved.in_prefix(step)).is_some()
    }

    /// Byte-compiles `sources` with the host's Python, and returns the new files.
    pub fn compile_python(&self, sources: &[&str]) -> Result<Vec<String>> {
        // Hash-based files hold no date. A file that does not compile is left as it is, as in conda-build.
        const COMPILE: &str = r#"python -I - "$LIST" <<'END'
import py_compile, sys
with open(sys.argv[1], encoding="utf-8") as names:
    mode = py_compile.PycInvalidationMode.CHECKED_HASH
    made = [py_compile.compile(name, invalidation_mode=mode) for name in names.read().splitlines()]
with open(sys.argv[1], "w", encoding="utf-8") as names:
    names.write("\n".join(filter(None, made)))
END"#;
        let list = self.scratch.join("python-files");
        fs_err::write(&list, sources.join("\n"))?;
        let mut variables = Variables::new(
            &self.workshop.access.environ,
            &self.prefix,
            &[],
            self.plan.target,
        );
        variables.set("LIST", list.display());
        let file = self.scratch.join("compile-python.sh");
        self.workshop.run_script(Invocation {
            what: "compiling the Python files".into(),
            text: COMPILE,
            file: &file,
            folder: &self.prefix,
            prefixes: &[&self.prefix],
            variables: &variables,
        })?;
        Ok(fs_err::read_to_string(list)?
            .lines()
            .map(str::to_owned)
            .collect())
    }
}
