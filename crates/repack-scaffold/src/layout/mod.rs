//! Where the files of a vendor's archive belong in a prefix.

use std::collections::{BTreeMap, BTreeSet};

use repack_audit::{Binary, Contents, Format};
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

impl Layout {
    pub fn propose(contents: &Contents, is_windows: bool) -> Self {
        let mut planner = Planner {
            layout: Self::default(),
            contents,
            root: if is_windows { "Library/" } else { "" },
            has_extension_modules: contents
                .binaries
                .values()
                .any(|binary| binary.is_python_extension),
        };
        for path in &contents.paths {
            planner.place(path);
        }
        planner.layout
    }
}

struct Planner<'a> {
    layout: Layout,
    contents: &'a Contents,
    /// What comes before `bin`, `include` and `lib` in the prefix.
    root: &'static str,
    has_extension_modules: bool,
}

impl Planner<'_> {
    fn place(&mut self, path: &str) {
        let name = file_name(path);
        let is_link = self.contents.links.contains_key(path);
        if is_licence(name) && !is_link {
            self.layout.licences.push(path.to_owned());
            return;
        }
        if path.contains(".dist-info/") || name == "__init__.py" {
            return;
        }
        for kind in ["include", "cmake", "pkgconfig", "stubs"] {
            if let Some(folder) = through_folder(path, kind) {
                return self.place_development_folder(folder, kind);
            }
        }
        let is_shared = name.ends_with(".so") || name.contains(".so.");
        if let Some(binary) = self.contents.binaries.get(path) {
            if binary.is_python_extension || name.ends_with(".pyd") {
                return self.leave_out(path, "Python files");
            }
            if binary.is_library && binary.format == Format::Elf && is_shared {
                return self.place_shared_library(path, binary);
            }
            if binary.format == Format::Pe || path.rsplit('/').nth(1) == Some("bin") {
                return self.place_in_bin(path, binary);
            }
        }
        if name.ends_with(".lib") {
            self.place_import_library(path);
        } else if is_shared && is_link {
            // The rule for the library that it points at takes it, or makes it again.
        } else if name.ends_with(".a") {
            self.leave_out(path, "static libraries");
        } else if name.ends_with(".py") || name.ends_with(".pyi") {
            self.leave_out(path, "Python files");
        } else {
            self.leave_out(path, "other files");
        }
    }

    fn place_development_folder(&mut self, folder: String, kind: &str) {
        let root = self.root;
        let to = if kind == "include" {
            format!("{root}include")
        } else {
            format!("{root}lib/{kind}")
        };
        self.layout.rules.insert(Rule {
            from: folder,
            to: format!("{to}/"),
            links: false,
        });
        self.layout.development.insert(to);
    }

    fn place_shared_library(&mut self, path: &str, binary: &Binary) {
        let name = file_name(path);
        // Beside extension modules, a pattern would take those too.
        let from = if self.has_extension_modules || !name.starts_with("lib") {
            path.to_owned()
        } else {
            beside(path, "lib*.so*")
        };
        let layout = &mut self.layout;
        layout.rules.insert(Rule {
            from,
            to: "lib/".into(),
            links: true,
        });
        let has_versioned_name = name.contains(".so.");
        if has_versioned_name
            || binary
                .soname
                .as_ref()
                .is_some_and(|soname| soname.contains(".so."))
        {
            layout.runtime.insert("lib/*.so.*".into());
            layout.development.insert("lib/*.so".into());
        }
        if !has_versioned_name {
            layout.runtime.insert(format!("lib/{name}"));
        }
        layout.binaries.push(path.to_owned());
    }

    /// A program, or a DLL, which Windows finds on the `PATH`.
    fn place_in_bin(&mut self, path: &str, binary: &Binary) {
        let bin = format!("{}bin", self.root);
        let from = if binary.is_library {
            beside(path, "*.dll")
        } else {
            path.to_owned()
        };
        self.layout.rules.insert(Rule {
            from,
            to: format!("{bin}/"),
            links: false,
        });
        self.layout.runtime.insert(bin);
        self.layout.binaries.push(path.to_owned());
    }

    fn place_import_library(&mut self, path: &str) {
        let lib = format!("{}lib", self.root);
        self.layout.rules.insert(Rule {
            from: beside(path, "*.lib"),
            to: format!("{lib}/"),
            links: false,
        });
        self.layout.development.insert(lib);
    }

    fn leave_out(&mut self, path: &str, kind: &'static str) {
        self.layout
            .left_out
            .entry(kind)
            .or_default()
            .push(path.to_owned());
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// `pattern` in the folder of `path`.
fn beside(path: &str, pattern: &str) -> String {
    match path.rsplit_once('/') {
        Some((folder, _)) => format!("{folder}/{pattern}"),
        None => pattern.to_owned(),
    }
}

fn is_licence(name: &str) -> bool {
    let name = name.to_lowercase();
    let starts = [
        "license",
        "licence",
        "copying",
        "copyright",
        "eula",
        "notice",
    ];
    starts.iter().any(|start| name.starts_with(start))
}

/// The start of `path` up to its first folder called `name`.
fn through_folder(path: &str, name: &str) -> Option<String> {
    let (folder, _) = path.rsplit_once('/')?;
    let parts: Vec<_> = folder.split('/').collect();
    let index = parts.iter().position(|part| *part == name)?;
    Some(parts[..=index].join("/"))
}
