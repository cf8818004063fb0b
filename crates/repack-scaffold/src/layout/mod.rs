//! Where the files of a vendor's archive belong in a prefix.

mod libraries;
mod places;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};
use std::path::Path;

use repack_audit::{Binary, Contents, Format, folder_of, name_of};
use serde::Serialize;

use libraries::{Libraries, is_shared_library, is_shared_name};
use places::{KeptFolder, Roots, below, library_root, through_folder};

/// nvcc links these unless it is told otherwise, and looks for them only in `lib64`.
const LINKED_BY_NVCC: [&str; 2] = ["libcudart_static.a", "libcudadevrt.a"];

/// An `install` rule that takes files.
#[derive(Debug, Default, Serialize)]
pub(crate) struct Rule {
    to: String,
    from: String,
    exclude: BTreeSet<String>,
    links: bool,
}

/// A binary that is packaged.
#[derive(Debug)]
pub(crate) struct Placed {
    pub source: String,
    pub path: String,
    pub is_plug_in: bool,
}

/// Paths are in the prefix, unless they are said to be the archive's.
#[derive(Debug, Default)]
pub(crate) struct Layout {
    /// By their patterns.
    pub rules: BTreeMap<String, Rule>,
    /// The target of each link.
    pub links: BTreeMap<String, String>,
    /// The files and folders that only building a program needs. Each has something in it.
    pub development: BTreeSet<String>,
    /// Whether other programs can link to it.
    pub has_libraries: bool,
    pub binaries: Vec<Placed>,
    /// Those in `bin`.
    pub programs: BTreeSet<String>,
    /// The archive's.
    pub licences: Vec<String>,
    /// For each kind of file that has no place, the archive's paths.
    pub left_out: BTreeMap<&'static str, Vec<String>>,
}

impl Layout {
    pub fn propose(contents: &Contents, unpacked: &Path, is_windows: bool) -> io::Result<Self> {
        let mut planner = Planner {
            layout: Self::default(),
            contents,
            unpacked,
            roots: Roots::of(contents),
            libraries: Libraries::of(contents, unpacked)?,
            top: if is_windows { "Library/" } else { "" },
        };
        for path in &contents.paths {
            planner.place(path);
        }
        Ok(planner.layout)
    }

    pub fn is_split(&self) -> bool {
        self.has_libraries && !self.development.is_empty()
    }
}

struct Planner<'a> {
    layout: Layout,
    contents: &'a Contents,
    unpacked: &'a Path,
    roots: Roots<'a>,
    libraries: Libraries<'a>,
    /// What comes before `bin`, `include` and `lib` in the prefix.
    top: &'static str,
}

impl Planner<'_> {
    fn place(&mut self, path: &str) {
        let name = name_of(path);
        let binary = self.contents.binaries.get(path);
        let kept = self
            .development_folder(path)
            .or_else(|| self.roots.kept_folder(path));
        let kept = kept.or_else(|| self.libraries.private_folder(path));
        let is_header = kept.as_ref().is_some_and(|kept| kept.to == "include");
        if is_licence(name)
            && !is_header
            && binary.is_none()
            && !self.contents.links.contains_key(path)
        {
            self.layout.licences.push(path.to_owned());
        } else if path.contains(".dist-info/") {
            // It describes the wheel.
        } else if self.is_python(path) {
            if name != "__init__.py" {
                self.leave_out(path, "Python code");
            }
            if let Some(kept) = kept.filter(|kept| self.has_more_than_python(&kept.from)) {
                self.keep(&kept).exclude.insert(path.to_owned());
            }
        } else if let Some(kept) = kept {
            self.place_in_kept_folder(path, &kept);
        } else if let Some(binary) = binary {
            self.place_binary(path, binary);
        } else {
            self.place_loose_file(path);
        }
    }

    fn development_folder(&self, path: &str) -> Option<KeptFolder> {
        let from = through_folder(path, &["include", "cmake", "pkgconfig", "stubs"])?;
        let to = match name_of(from) {
            "include" => return None,
            kind => format!("lib/{kind}"),
        };
        Some(KeptFolder {
            from: from.to_owned(),
            to,
        })
    }

    /// A wheel's scripts start with `#!python`, which only an installer can complete.
    fn is_python(&self, path: &str) -> bool {
        let mut start = [0; 8];
        let is_script = path.contains(".data/scripts/")
            && fs_err::File::open(self.unpacked.join(path))
                .is_ok_and(|mut file| file.read_exact(&mut start).is_ok())
            && start == *b"#!python";
        let is_extension = self
            .contents
            .binaries
            .get(path)
            .is_some_and(|binary| binary.is_python_extension);
        is_script
            || is_extension
            || [".py", ".pyi", ".pyc", ".pyd"]
                .iter()
                .any(|suffix| path.ends_with(suffix))
    }

    fn has_more_than_python(&self, folder: &str) -> bool {
        let start = format!("{folder}/");
        let after = self.contents.paths.range(start.clone()..);
        after
            .take_while(|path| path.starts_with(&start))
            .any(|path| !self.is_python(path))
    }

    /// `to` is a folder.
    fn take(&mut self, from: &str, to: &str) -> &mut Rule {
        self.layout
            .rules
            .entry(from.to_owned())
            .or_insert_with(|| Rule {
                from: from.to_owned(),
                to: format!("{}{to}/", self.top),
                ..Rule::default()
            })
    }

    fn keep(&mut self, kept: &KeptFolder) -> &mut Rule {
        self.take(&kept.from, &kept.to)
    }

    fn place_in_kept_folder(&mut self, source: &str, kept: &KeptFolder) {
        self.keep(kept);
        let folder = format!("{}{}", self.top, kept.to);
        if ["include", "lib/cmake", "lib/pkgconfig", "lib/stubs"].contains(&kept.to.as_str()) {
            self.layout.development.insert(folder);
            return;
        }
        if let Some(binary) = self.contents.binaries.get(source) {
            let path = format!("{folder}/{}", below(source, &kept.from).unwrap_or_default());
            self.note_binary(
                source,
                path,
                binary.is_library && binary.format == Format::Elf,
            );
        }
    }

    fn note_binary(&mut self, source: &str, path: String, is_plug_in: bool) {
        let binary = &self.contents.binaries[source];
        if !binary.is_library && folder_of(&path) == format!("{}bin", self.top) {
            self.layout.programs.insert(name_of(&path).to_owned());
        }
        self.layout.has_libraries |= binary.is_library && !is_plug_in;
        self.layout.binaries.push(Placed {
            source: source.to_owned(),
            path,
            is_plug_in,
        });
    }

    fn place_binary(&mut self, source: &str, binary: &Binary) {
        if is_shared_library(source, binary) {
            return self.place_shared_library(source, binary);
        }
        // Windows finds a DLL on the PATH. A helper in `lib` is started from there.
        let is_helper = binary.format == Format::Elf && library_root(source).is_some();
        let folder = if is_helper { "lib" } else { "bin" };
        self.take(source, folder);
        self.note_binary(
            source,
            format!("{}{folder}/{}", self.top, name_of(source)),
            false,
        );
    }

    fn place_shared_library(&mut self, source: &str, binary: &Binary) {
        let name = name_of(source);
        let has_extension_modules = self
            .contents
            .binaries
            .values()
            .any(|binary| binary.is_python_extension);
        let original = self.libraries.copies.get(source).copied();
        // Beside extension modules, a pattern would take those too.
        if !has_extension_modules && name.starts_with("lib") {
            let rule = self.take(&beside(source, "lib*.so*"), "lib");
            rule.links = true;
            rule.exclude.extend(original.map(|_| source.to_owned()));
        } else if original.is_none() {
            self.take(source, "lib").links = true;
        }
        if let Some(original) = original {
            self.layout
                .links
                .insert(format!("lib/{name}"), format!("lib/{}", name_of(original)));
            return;
        }
        let is_plug_in = self.libraries.is_plug_in(source, binary);
        self.note_binary(source, format!("lib/{name}"), is_plug_in);
        // `links` makes that name, unless the library itself has it.
        let soname = binary.library_name(source);
        if let Some((stem, _)) = soname
            .split_once(".so.")
            .filter(|_| !is_plug_in && !name.ends_with(".so"))
        {
            self.layout.development.insert(format!("lib/{stem}.so"));
        }
    }

    fn place_loose_file(&mut self, source: &str) {
        let name = name_of(source);
        let folder = folder_of(source);
        let is_beside_libraries = library_root(source)
            .is_some_and(|root| root == folder || self.libraries.is_main_folder(folder));
        if is_shared_name(name) && self.contents.links.contains_key(source) {
            // The rule for the library that it points at takes it, or makes it again.
        } else if name.ends_with(".a")
            && self.has_shared_twin(name)
            && !LINKED_BY_NVCC.contains(&name)
        {
            self.leave_out(source, "static copies of shared libraries");
        } else if name.ends_with(".lib") || (is_beside_libraries && !name.ends_with(".la")) {
            self.take(source, "lib");
            if LINKED_BY_NVCC.contains(&name) {
                self.layout
                    .links
                    .insert(format!("lib64/{name}"), format!("lib/{name}"));
                self.layout.development.insert("lib64".into());
            }
            // Device code and static libraries are for the linker; anything else may be the libraries' own data.
            if [".a", ".lib", ".bc", ".ltoir", ".fatbin"]
                .iter()
                .any(|suffix| name.ends_with(suffix))
            {
                self.layout
                    .development
                    .insert(format!("{}lib/{name}", self.top));
            }
        } else {
            self.leave_out(source, "of no known use");
        }
    }

    fn has_shared_twin(&self, archive: &str) -> bool {
        let stem = archive.trim_end_matches(".a");
        let twin = format!("{}.so", stem.split("_static").next().unwrap_or(stem));
        self.contents
            .paths
            .iter()
            .any(|path| name_of(path).starts_with(&twin))
    }

    fn leave_out(&mut self, path: &str, kind: &'static str) {
        self.layout
            .left_out
            .entry(kind)
            .or_default()
            .push(path.to_owned());
    }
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
