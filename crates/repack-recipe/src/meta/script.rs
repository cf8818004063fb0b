//! Build, link and test scripts, whether inline or files beside the recipe.

use std::collections::BTreeMap;
use std::path::Path;

use rattler_conda_types::Subdir;

use crate::plan::Script;
use crate::problem::Result;
use crate::script::read_script;
use crate::section::Section;

pub(super) fn inline(build: &Section, target: Subdir) -> Result<Option<Script>> {
    let lines = build.texts("script")?;
    Ok((!lines.is_empty()).then(|| Script::inline(lines.join("\n"), target)))
}

/// `build/script`, or else the script file beside the recipe.
pub(super) fn top_level(build: &Section, target: Subdir) -> Result<Option<Script>> {
    match (
        inline(build, target)?,
        Script::beside_recipe(build.file.folder(), "bld.bat", target)?,
    ) {
        (Some(_), Some(_)) if !target.is_windows() => Err(build
            .problem("script", "is given although the recipe has a build.sh")
            .remedy("keep one of them")),
        (inline, file) => Ok(inline.or(file)),
    }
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
    read_script(&path).map(Some)
}

/// Link scripts by their path in the package. Outputs prefix theirs with their name.
pub(super) fn link_scripts(
    build: &Section,
    name: &str,
    is_parent: bool,
    target: Subdir,
) -> Result<BTreeMap<String, String>> {
    let (folder, suffix) = if target.is_windows() {
        ("Scripts", "bat")
    } else {
        ("bin", "sh")
    };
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
            let text = read_script(&path)?.text;
            let text = if target.is_windows() {
                text.replace('\n', "\r\n")
            } else {
                text
            };
            scripts.insert(format!("{folder}/.{name}-{action}.{suffix}"), text);
        }
    }
    Ok(scripts)
}

pub(super) fn implicit_tests(folder: &Path, target: Subdir) -> Result<Vec<Script>> {
    let names = [
        "run_test.py",
        if target.is_windows() {
            "run_test.bat"
        } else {
            "run_test.sh"
        },
    ];
    names
        .iter()
        .map(|name| folder.join(name))
        .filter(|path| path.is_file())
        .map(|path| read_script(&path))
        .collect()
}
