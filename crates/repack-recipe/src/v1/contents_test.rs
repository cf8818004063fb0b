//! The patterns that the lists of `package_contents` stand for in rattler-build.

use rattler_build_recipe::stage1::GlobVec;
use rattler_build_recipe::stage1::tests::PackageContentsTest;

use super::unsupported::problem_at;
use crate::context::Context;
use crate::glob::Globs;
use crate::plan::ContentsTest;
use crate::problem::Result;

/// rattler-build installs a test's files here, so a strict test has to list them. Ours stay in `info`.
const INSTALLED_TEST_FILES: &str = "etc/conda/test-files/";

#[derive(Debug, Clone, Copy)]
enum List {
    Include,
    Bin,
    Lib,
    SitePackages,
    Files,
}

pub(super) fn convert(context: &Context, written: &PackageContentsTest) -> Result<ContentsTest> {
    let is_windows = context.target.is_windows();
    let mut required = Vec::new();
    let mut forbidden = Vec::new();
    for (list, entries) in [
        (List::Include, &written.include),
        (List::Bin, &written.bin),
        (List::Lib, &written.lib),
        (List::SitePackages, &written.site_packages),
        (List::Files, &written.files),
    ] {
        let expand = |entries: &GlobVec| -> Vec<String> {
            let entries = entries.include_globs().iter();
            entries
                .flat_map(|entry| patterns(list, entry.source(), is_windows))
                .collect()
        };
        required.extend(expand(&entries.exists));
        forbidden.extend(expand(&entries.not_exists));
    }
    required.retain(|pattern| !pattern.starts_with(INSTALLED_TEST_FILES));
    let compile = |patterns: &[String]| {
        Globs::flat(patterns)
            .map_err(|error| problem_at(context.file, "package_contents", &error.to_string()))
    };
    Ok(ContentsTest {
        required: compile(&required)?,
        forbidden: compile(&forbidden)?,
        is_strict: written.strict,
    })
}

/// All of them must match, if `name` is required.
fn patterns(list: List, name: &str, is_windows: bool) -> Vec<String> {
    const SITE_PACKAGES: &str = "{,Lib/,lib/python*/}site-packages";
    const WINDOWS_PROGRAMS: &str =
        "{,bin/,Scripts/,Library/bin/,Library/usr/bin/,Library/mingw-w64/bin/}";
    let is_file_name = name.ends_with(".so") || name.contains(".so.") || name.ends_with(".a");
    let pattern = match (list, is_windows) {
        (List::Include, false) => format!("include/{name}"),
        (List::Include, true) => format!("Library/include/{name}"),
        (List::Bin, false) => format!("bin/{name}"),
        (List::Bin, true) => format!("{WINDOWS_PROGRAMS}{name}{{,.exe,.bat,.cmd,.com,.ps1}}"),
        (List::Lib, false) if is_file_name => format!("lib/{name}"),
        (List::Lib, false) => format!("lib/{{,lib}}{name}.so{{,.*}}"),
        (List::Lib, true) if name.ends_with(".dll") => format!("Library/bin/{name}"),
        (List::Lib, true) if name.ends_with(".lib") => format!("Library/lib/{name}"),
        (List::Lib, true) => {
            return vec![
                format!("Library/bin/{name}.dll"),
                format!("Library/lib/{name}.lib"),
            ];
        }
        (List::SitePackages, _) if name.contains('/') || name.ends_with(".py") => {
            format!("{SITE_PACKAGES}/{name}")
        }
        (List::SitePackages, _) => format!(
            "{SITE_PACKAGES}/{}{{.py,/__init__.py}}",
            name.replace('.', "/")
        ),
        (List::Files, _) => name.to_owned(),
    };
    if pattern.ends_with('/') {
        vec![pattern + "**"]
    } else {
        vec![pattern]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stands_for_the_files_of_its_list() {
        for (list, name, is_windows, path, expected) in [
            (List::Lib, "z", false, "lib/libz.so.1", true),
            (List::Lib, "libz", false, "lib/libz.so", true),
            (List::Lib, "z", false, "lib/libz.a", false),
            (List::Lib, "libz.a", false, "lib/libz.a", true),
            (List::Lib, "z.dll", true, "Library/bin/z.dll", true),
            (List::Bin, "tool", true, "Scripts/tool.exe", true),
            (
                List::SitePackages,
                "a.b",
                false,
                "site-packages/a/b/__init__.py",
                true,
            ),
            (
                List::SitePackages,
                "a",
                false,
                "lib/python3.12/site-packages/a.py",
                true,
            ),
            (List::Files, "share", false, "share/a", false),
            (List::Files, "share/", false, "share/a", true),
        ] {
            let globs = Globs::flat(&patterns(list, name, is_windows)).unwrap();
            assert_eq!(globs.matches(path), expected, "{name} and {path}");
        }
    }
}
