//! Build, link and test scripts, whether inline or files beside the recipe.

use std::collections::BTreeMap;
use std::path::Path;

use rattler_conda_types::Subdir;

use crate::plan::{Language, Script};
use crate::problem::Result;
use crate::script::{read_script, read_script_as};
use crate::section::Section;

pub(super) fn inline(build: &Section, target: Subdir) -> Result<Option<Script>> {
    let lines = build.texts("script")?;
    Ok((!lines.is_empty()).then(|| Script::inline(lines.join("\n"), target)))
}

/// `build/script`, or else the script file beside the recipe.
pub(super) fn top_level(build: &Section, target: Subdir) -> Result<Option<Script>> {
    let inline = inline(build, target)?;
    let file = Script::beside_recipe(build.file.folder(), "bld.bat", target)?;
    if inline.is_some() && file.is_some() && !target.is_windows() {
        return Err(build
            .problem("script", "is given although the recipe has a build.sh")
            .remedy("keep one of them"));
    }
    Ok(inline.or(file))
}

/// The script file that `key` names.
pub(super) fn named(section: &Section, key: &'static str) -> Result<Option<Script>> {
    let Some(name) = section.text(key)? else {
        return Ok(None);
    };
    let path = section.file.folder().join(&name);
    if !path.is_file() {
        return Err(section
            .problem(
                key,
                format!("names `{name}`, which is not in the recipe's folder"),
            )
            .remedy("name a file here; commands go under `build/script` or `test/commands`"));
    }
    let Some(interpreter) = section.text("script_interpreter")? else {
        return read_script(&path).map(Some);
    };
    let script = read_script_as(&path, Language::of_file(&path).unwrap_or(Language::Bash))?;
    Ok(Some(Script {
        interpreter: Some(interpreter),
        ..script
    }))
}

/// Link scripts by their path in the package. Outputs prefix theirs with their name.
pub(super) fn link_scripts(
    build: &Section,
    name: &str,
    is_parent: bool,
    target: Subdir,
) -> Result<BTreeMap<String, String>> {
    let folder = if target.is_windows() {
        "Scripts"
    } else {
        "bin"
    };
    let suffix = if target.is_windows() { "bat" } else { "sh" };
    let mut scripts = BTreeMap::new();
    for action in ["pre-link", "post-link", "pre-unlink"] {
        let stems = [
            build.text(action)?,
            is_parent.then(|| action.to_owned()),
            Some(format!("{name}-{action}")),
        ];
        let mut paths = stems
            .into_iter()
            .flatten()
            .map(|stem| build.file.folder().join(format!("{stem}.{suffix}")));
        if let Some(path) = paths.find(|path| path.is_file()) {
            let mut text = read_script(&path)?.text;
            if target.is_windows() {
                text = text.replace('\n', "\r\n");
            }
            scripts.insert(format!("{folder}/.{name}-{action}.{suffix}"), text);
        }
    }
    Ok(scripts)
}

/// The test scripts that count by their names alone.
pub(super) fn implicit_tests(folder: &Path, target: Subdir) -> Result<Vec<Script>> {
    let shell_script = if target.is_windows() {
        "run_test.bat"
    } else {
        "run_test.sh"
    };
    let mut scripts = Vec::new();
    for name in [
        "run_test.py",
        "run_test.pl",
        "run_test.lua",
        "run_test.r",
        shell_script,
    ] {
        let path = folder.join(name);
        if path.is_file() {
            scripts.push(read_script(&path)?);
        }
    }
    Ok(scripts)
}
