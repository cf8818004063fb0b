//! What becomes of the Python files that a script has installed.

use std::collections::BTreeSet;
use std::io::{self};
use std::path::Path;

use rattler_conda_types::Subdir;
use repack_audit::{folder_of, name_of};
use repack_env::Python;
use repack_recipe::{Dependency, Output};

use super::prefix::Prefix;
use super::shebang::{self, Shebang};
use crate::error::{Error, Result};
use crate::files;
use crate::phases::lock::SolvedStep;

/// pip's note of the folder that it installed from.
const DIRECT_URL: &str = "direct_url.json";

/// Gives the output's files as they are afterwards.
pub(super) fn finish(
    output: &Output,
    solved: &SolvedStep,
    mut paths: BTreeSet<String>,
    prefix: &Prefix,
) -> Result<BTreeSet<String>> {
    let conventions = prefix.plan.conventions;
    if !conventions.tidies_files {
        if output.python.is_version_independent {
            paths.retain(|path| !is_entry_point(output, path));
        } else {
            paths.extend(write_entry_points(output, prefix)?);
        }
        return Ok(paths);
    }
    if paths.is_empty() && conventions.insists_on_host_python {
        refuse_wrong_interpreter(output, prefix)?;
    }
    let root = prefix.dirs.prefix();
    for path in paths.clone() {
        if let Some(folder) = path
            .strip_suffix("/INSTALLER")
            .filter(|folder| folder.ends_with(".dist-info"))
        {
            hand_over_to_conda(&root, folder, &mut paths)?;
        }
    }
    let needs_python = output
        .step
        .requirements
        .run
        .iter()
        .any(|needed| needed.name() == "python");
    if conventions.insists_on_host_python && needs_python {
        for path in paths.iter().filter(|path| path.starts_with("bin/")) {
            point_at_own_python(&root, path, prefix.plan.target)?;
        }
    }
    if output.python.is_version_independent {
        // Installers make these, for the environment's own Python.
        paths.retain(|path| !is_byte_code(path) && !is_entry_point(output, path));
        return Ok(paths);
    }
    paths.extend(write_entry_points(output, prefix)?);
    let modules = modules(output, &paths);
    if !modules.is_empty() && prefix.has_python(solved) {
        paths.extend(prefix.compile_python(&modules)?);
    }
    Ok(paths)
}

/// The build environment's interpreter comes first on `PATH`, and installs into that environment.
fn refuse_wrong_interpreter(output: &Output, prefix: &Prefix) -> Result<()> {
    let step = &output.step;
    let mut tools = step.requirements.build.iter().map(Dependency::name);
    match tools.find(|tool| ["python", "r-base"].contains(tool)) {
        Some(tool) if output.stage.is_none() && !step.merges_build_and_host => {
            let cause = format!(
                "{} is empty, and has {tool} among its build requirements",
                step.name
            );
            Err(
                Error::at(&prefix.plan.recipe, "requirements:", cause).with_hint(format!(
                    "list {tool} under `host`, and run it as $PYTHON or $R"
                )),
            )
        }
        _ => Ok(()),
    }
}

fn is_byte_code(path: &str) -> bool {
    path.ends_with(".pyc") || name_of(folder_of(path)) == "__pycache__"
}

fn is_entry_point(output: &Output, path: &str) -> bool {
    let Some(name) = path.strip_prefix("bin/").or(path.strip_prefix("Scripts/")) else {
        return false;
    };
    let command = name.trim_end_matches(".exe").trim_end_matches("-script.py");
    output
        .python
        .entry_points
        .iter()
        .any(|entry_point| entry_point.command == command)
}

/// The files that get byte code.
fn modules<'a>(output: &Output, paths: &'a BTreeSet<String>) -> Vec<&'a str> {
    let is_module = |path: &&str| {
        path.ends_with(".py")
            && !path.starts_with("bin/")
            && !output.placeholders.skip_pyc.matches(path)
    };
    if output.is_noarch() {
        return Vec::new();
    }
    paths.iter().map(String::as_str).filter(is_module).collect()
}

fn write_entry_points(output: &Output, prefix: &Prefix) -> io::Result<Vec<String>> {
    let root = prefix.dirs.prefix();
    let python = Python::of_any_release(prefix.plan.target);
    let mut written = Vec::new();
    for entry_point in &output.python.entry_points {
        for (path, bytes) in python.launcher(entry_point, &root.to_string_lossy()) {
            files::write_program(&root, &path, bytes)?;
            written.push(path);
        }
    }
    Ok(written)
}

/// Makes a distribution that pip has installed say that conda did, and forget where it was built.
fn hand_over_to_conda(
    root: &Path,
    dist_info: &str,
    paths: &mut BTreeSet<String>,
) -> io::Result<()> {
    fs_err::write(
        files::vacate(root, &format!("{dist_info}/INSTALLER"))?,
        "conda\n",
    )?;
    paths.remove(&format!("{dist_info}/{DIRECT_URL}"));
    let record = format!("{dist_info}/RECORD");
    if paths.contains(&record) {
        let text = portable_record(&fs_err::read_to_string(root.join(&record))?);
        fs_err::write(files::vacate(root, &record)?, text)?;
    }
    Ok(())
}

/// Programs lie outside `site-packages` and name the prefix, so their hashes hold nowhere else.
fn portable_record(record: &str) -> String {
    let mut text = String::new();
    for line in record.lines() {
        let path = line.rsplitn(3, ',').last().unwrap_or(line);
        if path.starts_with("../") || path.ends_with(".dist-info/INSTALLER") {
            text += &format!("{path},,\n");
        } else if !path.ends_with(&format!(".dist-info/{DIRECT_URL}")) {
            text += &format!("{line}\n");
        }
    }
    text
}

/// conda-build makes a program whose first line names some `python` by its path use the environment's.
fn point_at_own_python(root: &Path, path: &str, platform: Subdir) -> io::Result<()> {
    let file = root.join(path);
    if file.is_symlink() {
        return Ok(());
    }
    if Shebang::of(&file)?.is_some_and(|line| line.interpreter.ends_with("/python")) {
        files::write_program(root, path, shebang::with_python_of(root, platform, &file)?)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_keeps_only_the_hashes_that_hold_anywhere() {
        let record = "../../../bin/a,sha256=x,9\r\na.py,sha256=y,1\r\na-1.dist-info/INSTALLER,sha256=z,4\r\na-1.dist-info/direct_url.json,sha256=w,50\r\n";
        assert_eq!(
            portable_record(record),
            "../../../bin/a,,\na.py,sha256=y,1\na-1.dist-info/INSTALLER,,\n"
        );
    }
}
