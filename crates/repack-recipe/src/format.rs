//! The two recipe formats, and how to tell them apart.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

/// Whose rules a recipe follows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// `meta.yaml`.
    CondaBuild,
    /// The `recipe.yaml` of CEP 13 and 14.
    RattlerBuild,
}

static RATTLER_BUILD_MARK: LazyLock<Regex> = LazyLock::new(|| {
    let sections = "^(schema_version|context|recipe|tests):";
    let keys = [
        "always_copy_files",
        "documentation",
        "dynamic_linking",
        "file_name",
        "git",
        "homepage",
        "if",
        "merge_build_and_host_envs",
        "post_process",
        "prefix_detection",
        "repository",
        "run_constraints",
        "staging",
        "target_directory",
        "use_gitignore",
    ];
    // Both formats have these keys, but in other sections.
    let under =
        |section: &str, keys: &str| format!(r"^{section}:.*\n(( .*)?\n)*? {{2,4}}({keys}):");
    let marks = [
        r"\$\{\{".to_owned(),
        sections.to_owned(),
        format!("^[ -]*({}):", keys.join("|")),
        "^ *- package:".to_owned(),
        under("build", "python|variant|files"),
        under("requirements", "run_exports|ignore_run_exports"),
    ];
    Regex::new(&format!("(?m){}", marks.join("|"))).expect("a valid pattern")
});

static CONDA_BUILD_MARK: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)\{\{|\{%|# *\[|^test:|^ +(home|run_constrained):").expect("a valid pattern")
});

impl Format {
    /// A usual name decides, then anything in `text` that only one format has, then a word in the name.
    pub(crate) fn of(path: &Path, text: &str) -> Self {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        match &*name {
            "meta.yaml" => Self::CondaBuild,
            "recipe.yaml" => Self::RattlerBuild,
            _ if RATTLER_BUILD_MARK.is_match(text) => Self::RattlerBuild,
            _ if CONDA_BUILD_MARK.is_match(text) => Self::CondaBuild,
            _ if name.contains("recipe") => Self::RattlerBuild,
            _ => Self::CondaBuild,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_contents_decide_unless_the_name_is_a_usual_one() {
        use Format::{CondaBuild, RattlerBuild};
        for (name, text, expected) in [
            ("meta.yaml", "script: echo ${{ a }}", CondaBuild),
            ("recipe.yaml", "a: b  # [linux]", RattlerBuild),
            ("a.yaml", "version: ${{ v }}", RattlerBuild),
            ("a.yaml", "outputs:\n  - package: {}", RattlerBuild),
            ("a.yaml", "package: {}\ntests: []", RattlerBuild),
            ("a.yaml", "build:\n  number: 1\n  python:\n", RattlerBuild),
            ("a.yaml", "requirements:\n\n  run_exports:\n", RattlerBuild),
            (
                "a.yaml",
                "requirements:\n  run: []\nbuild:\n  run_exports:\n",
                CondaBuild,
            ),
            ("old-recipe.yaml", "version: {{ v }}", CondaBuild),
            ("plain-recipe.yml", "package: {}", RattlerBuild),
            ("a.yaml", "package: {}", CondaBuild),
        ] {
            assert_eq!(Format::of(name.as_ref(), text), expected, "{name}: {text}");
        }
    }
}
