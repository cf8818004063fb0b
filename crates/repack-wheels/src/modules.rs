//! The modules by which a project is imported.

use std::collections::BTreeSet;

/// Wheels ship these by mistake, or as data.
const NOT_FOR_IMPORT: [&str; 15] = [
    "__main__",
    "__pycache__",
    "benchmarks",
    "bin",
    "conftest",
    "doc",
    "docs",
    "example",
    "examples",
    "include",
    "scripts",
    "setup",
    "share",
    "test",
    "tests",
];
/// As in `nvidia.cublas.lib`.
const MAX_NAMESPACE_DEPTH: usize = 3;

/// The outermost packages and modules among `files`, which are relative to `site-packages`, as are `search_folders`.
///
/// A namespace has no code to run, so its members stand for it.
pub fn top_modules<'a>(
    files: impl Iterator<Item = &'a str>,
    search_folders: &[&str],
) -> BTreeSet<String> {
    let mut modules = BTreeSet::new();
    for file in files {
        let behind_pth = search_folders
            .iter()
            .filter_map(|folder| file.strip_prefix(folder)?.strip_prefix('/'));
        let file = behind_pth.min_by_key(|rest| rest.len()).unwrap_or(file);
        let mut names: Vec<_> = file.split('/').collect();
        let Some(module) = names.pop().and_then(module_name) else {
            continue;
        };
        if module != "__init__" {
            names.push(module);
        }
        let is_importable = |name: &&str| is_identifier(name) && !NOT_FOR_IMPORT.contains(name);
        if (1..=MAX_NAMESPACE_DEPTH).contains(&names.len()) && names.iter().all(is_importable) {
            modules.insert(names.join("."));
        }
    }
    let is_inside_another = |module: &str| {
        module
            .match_indices('.')
            .any(|(at, _)| modules.contains(&module[..at]))
    };
    modules
        .iter()
        .filter(|module| !is_inside_another(module))
        .cloned()
        .collect()
}

fn module_name(file_name: &str) -> Option<&str> {
    let (stem, suffix) = file_name.split_once('.')?;
    let is_extension = suffix.ends_with(".so")
        || suffix.ends_with("pyd")
        || (suffix == "so" && !stem.starts_with("lib"));
    (is_extension || ["py", "pyc"].contains(&suffix)).then_some(stem)
}

fn is_identifier(name: &str) -> bool {
    !name.starts_with(|c: char| c.is_ascii_digit())
        && !name.is_empty()
        && name.chars().all(|c| c.is_alphanumeric() || c == '_')
}

/// Whether the file's name has a tag of Python's, which a plain library's lacks.
pub fn is_extension_module(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    name.contains(".cpython-") && name.ends_with(".so")
        || name.ends_with(".abi3.so")
        || name.ends_with(".pyd")
}

/// Whether the file is named like a shared library or an extension module.
pub fn is_named_like_library(path: &str) -> bool {
    let name = path.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    [".so", ".pyd", ".dll", ".dylib"]
        .iter()
        .any(|suffix| name.ends_with(suffix))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_outermost_code_is_imported() {
        let files = [
            "a/__init__.py",
            "a/b/__init__.py",
            "a/data/c.py",
            "a-1.dist-info/METADATA",
            "a.libs/x.so",
            "space/member/__init__.py",
            "space/member/inner.py",
            "space/lib/libgpu.so",
            "space/lib/gpu.so.1",
            "single.py",
            "fast.cpython-312-x86_64-linux-gnu.so",
            "tests/__init__.py",
            "__init__.py",
        ];
        assert_eq!(
            Vec::from_iter(top_modules(files.into_iter(), &[])),
            ["a", "fast", "single", "space.member"]
        );
    }
}
