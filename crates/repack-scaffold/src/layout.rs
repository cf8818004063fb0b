//! Where the files of a vendor's archive belong in a prefix.

use std::collections::{BTreeMap, BTreeSet};

use repack_audit::{Contents, Format};
use serde::Serialize;

/// One `install` rule.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct Rule {
    to: String,
    from: String,
    links: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Layout {
    pub rules: BTreeSet<Rule>,
    /// Patterns over the prefix, for the package that programs run with.
    pub runtime: BTreeSet<String>,
    /// Patterns for the package that programs are built with.
    pub development: BTreeSet<String>,
    /// The archive's binaries that are packaged.
    pub binaries: Vec<String>,
    pub licences: Vec<String>,
    /// For each kind of file that has no place, its paths.
    pub left_out: BTreeMap<&'static str, Vec<String>>,
}

fn is_licence(name: &str) -> bool {
    [
        "license",
        "licence",
        "copying",
        "copyright",
        "eula",
        "notice",
    ]
    .iter()
    .any(|start| name.to_lowercase().starts_with(start))
}

/// The start of `path` up to its first folder called `name`.
fn through_folder(path: &str, name: &str) -> Option<String> {
    let parts: Vec<_> = path.split('/').collect();
    parts[..parts.len() - 1]
        .iter()
        .position(|part| *part == name)
        .map(|index| parts[..=index].join("/"))
}

impl Layout {
    pub fn propose(contents: &Contents, is_windows: bool) -> Self {
        let mut layout = Self::default();
        let is_python = contents
            .binaries
            .values()
            .any(|binary| binary.is_python_extension);
        for path in &contents.paths {
            if let Some(kind) = layout.place(
                path,
                contents,
                if is_windows { "Library/" } else { "" },
                is_python,
            ) {
                layout.left_out.entry(kind).or_default().push(path.clone());
            }
        }
        layout
    }

    fn rule(&mut self, from: String, to: String, links: bool) {
        self.rules.insert(Rule { from, to, links });
    }

    /// Returns the kind of file if it has no place.
    fn place(
        &mut self,
        path: &str,
        contents: &Contents,
        root: &str,
        is_python: bool,
    ) -> Option<&'static str> {
        let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
        let beside = |pattern: &str| {
            format!("{folder}/{pattern}")
                .trim_start_matches('/')
                .to_owned()
        };
        let (binary, is_shared) = (
            contents.binaries.get(path),
            name.ends_with(".so") || name.contains(".so."),
        );
        let development = ["include", "cmake", "pkgconfig", "stubs"]
            .into_iter()
            .find_map(|kind| Some((kind, through_folder(path, kind)?)));
        match (development, binary) {
            _ if is_licence(name) && !contents.links.contains_key(path) => {
                self.licences.push(path.to_owned())
            }
            _ if path.contains(".dist-info/") || name == "__init__.py" => {}
            (Some((kind, source)), _) => {
                let to = if kind == "include" {
                    format!("{root}include")
                } else {
                    format!("{root}lib/{kind}")
                };
                self.rule(source, format!("{to}/"), false);
                self.development.insert(to);
            }
            (_, Some(binary)) if binary.is_python_extension || name.ends_with(".pyd") => {
                return Some("Python files");
            }
            (_, Some(binary)) if binary.is_library && binary.format == Format::Elf && is_shared => {
                // Beside extension modules, a pattern would take those too.
                self.rule(
                    if is_python || !name.starts_with("lib") {
                        path.to_owned()
                    } else {
                        beside("lib*.so*")
                    },
                    "lib/".into(),
                    true,
                );
                let is_versioned = name.contains(".so.")
                    || binary
                        .soname
                        .as_ref()
                        .is_some_and(|soname| soname.contains(".so."));
                self.runtime.insert(if is_versioned {
                    "lib/*.so.*".into()
                } else {
                    format!("lib/{name}")
                });
                self.development
                    .extend(is_versioned.then(|| "lib/*.so".into()));
                self.runtime.extend(
                    (is_versioned && !name.contains(".so.")).then(|| format!("lib/{name}")),
                );
                self.binaries.push(path.to_owned());
            }
            (_, Some(binary))
                if binary.format == Format::Pe || folder.rsplit('/').next() == Some("bin") =>
            {
                self.rule(
                    if binary.is_library {
                        beside("*.dll")
                    } else {
                        path.to_owned()
                    },
                    format!("{root}bin/"),
                    false,
                );
                self.runtime.insert(format!("{root}bin"));
                self.binaries.push(path.to_owned());
            }
            _ if name.ends_with(".lib") => {
                self.rule(beside("*.lib"), format!("{root}lib/"), false);
                self.development.insert(format!("{root}lib"));
            }
            _ if is_shared && contents.links.contains_key(path) => {}
            _ if name.ends_with(".a") => return Some("static libraries"),
            _ if name.ends_with(".py") || name.ends_with(".pyi") => return Some("Python files"),
            _ => return Some("other files"),
        }
        None
    }
}
