//! Choosing a binary's search path.

use std::collections::BTreeMap;
use std::path::Path;

use crate::facts::{Binary, Format, SearchPathSlot};
use crate::paths::{expand_origin, folder_of, relative_path, resolve};
use crate::system::is_provided;

/// Where a file lies, and what its recipe asks of its search path.
pub struct RelocationRequest<'a> {
    /// The file, relative to the prefix.
    pub path: &'a str,
    /// The links that lead to it from other folders, each of which can be its `$ORIGIN`.
    pub links: &'a [&'a str],
    /// The prefix as it is written in the binaries.
    pub build_prefix: &'a Path,
    /// The folders to add for a file that may need them, relative to the prefix.
    pub rpaths: &'a [String],
    /// Whether an entry that points outside the prefix may stay.
    pub keep: &'a dyn Fn(&str) -> bool,
    /// Whether the prefix holds a path, which is given relative to it.
    pub exists: &'a dyn Fn(&str) -> bool,
}

impl RelocationRequest<'_> {
    fn origin(&self) -> Origin<'_> {
        Origin::of(self.path)
    }

    /// What an old entry becomes; `None` if it goes.
    fn portable(&self, entry: &str) -> Option<String> {
        if let Ok(folder) = Path::new(entry).strip_prefix(self.build_prefix) {
            return Some(self.origin().entry_for(&folder.to_string_lossy()));
        }
        let stays = expand_origin(entry, "").is_some() || (self.keep)(entry);
        stays.then(|| entry.to_owned())
    }

    fn holds(&self, folder: &str, library: &str) -> bool {
        let path = Path::new(folder).join(library);
        path.is_relative() && (self.exists)(&path.to_string_lossy())
    }

    /// The folder in which `entries` find `library`.
    fn find(&self, origin: Origin, entries: &[String], library: &str) -> Option<String> {
        let mut folders = entries.iter().filter_map(|entry| origin.folder_for(entry));
        folders.find(|folder| self.holds(folder, library))
    }
}

/// The folder that `$ORIGIN` stands for.
#[derive(Clone, Copy)]
struct Origin<'a> {
    folder: &'a str,
}

impl<'a> Origin<'a> {
    /// The origin of a file that is opened as `name`.
    fn of(name: &'a str) -> Self {
        Self {
            folder: folder_of(name),
        }
    }

    /// The search-path entry that leads to `folder`.
    fn entry_for(self, folder: &str) -> String {
        match relative_path(self.folder, folder).as_str() {
            "." => "$ORIGIN".to_owned(),
            relative => format!("$ORIGIN/{relative}"),
        }
    }

    /// The folder of the prefix that `entry` leads to.
    fn folder_for(self, entry: &str) -> Option<String> {
        let folder = expand_origin(entry, self.folder)?;
        resolve(&folder, &BTreeMap::new())
    }

    /// Whether one of `entries` already leads where `entry` does.
    fn is_covered(self, entries: &[String], entry: &str) -> bool {
        let folder = self.folder_for(entry);
        let is_same = |known: &String| {
            known == entry || (folder.is_some() && self.folder_for(known) == folder)
        };
        entries.iter().any(is_same)
    }

    fn append(self, entries: &mut Vec<String>, entry: String) {
        if !self.is_covered(entries, &entry) {
            entries.push(entry);
        }
    }

    /// An entry that was meant for a deeper folder leaves the prefix from here, and may well reach
    /// the `lib` of the environment around it. So the new one goes before it.
    fn insert(self, entries: &mut Vec<String>, entry: String) {
        if self.is_covered(entries, &entry) {
            return;
        }
        let leaves_prefix =
            |known: &String| known.starts_with('$') && self.folder_for(known).is_none();
        let position = entries.iter().position(leaves_prefix);
        entries.insert(position.unwrap_or(entries.len()), entry);
    }
}

/// A new search path for one file.
#[derive(Debug, Clone)]
pub struct Relocation<'a> {
    pub(super) binary: &'a Binary,
    /// The DT_RPATH to write.
    pub search_path: String,
}

impl<'a> Relocation<'a> {
    /// `None` if the file needs no change.
    ///
    /// `$ORIGIN` entries and those that `keep` accepts stay, entries inside the prefix become
    /// relative, and the rest go. `rpaths` are added for a file that may need them, from its own
    /// folder and from that of each link.
    pub fn plan(binary: &'a Binary, request: &RelocationRequest) -> Option<Self> {
        if binary.format != Format::Elf {
            return None;
        }
        let origin = request.origin();
        let mut entries = Vec::new();
        let mut changes_an_entry = false;
        for old in binary.search_path() {
            let new = request.portable(old);
            changes_an_entry |= new.as_deref() != Some(old);
            if let Some(new) = new {
                origin.append(&mut entries, new);
            }
        }
        let kept = entries.len();
        for folder in folders_to_add(binary, request, origin, &entries) {
            origin.append(&mut entries, origin.entry_for(&folder));
        }
        for link in request.links {
            let origin = Origin::of(link);
            for folder in folders_to_add(binary, request, origin, &entries) {
                origin.insert(&mut entries, origin.entry_for(&folder));
            }
        }
        if !changes_an_entry && entries.len() == kept {
            return None;
        }
        Some(Self {
            binary,
            search_path: entries.join(":"),
        })
    }

    /// Whether the new path does not fit where the old one is.
    pub fn needs_patchelf(&self) -> bool {
        self.fitting_slot().is_none()
    }

    /// An empty path fits nowhere: its entry has to be removed.
    pub(super) fn fitting_slot(&self) -> Option<&SearchPathSlot> {
        let slot = self.binary.search_path_slot.as_ref()?;
        (1..=slot.capacity)
            .contains(&self.search_path.len())
            .then_some(slot)
    }
}

/// The folders of the libraries that `entries` miss from `origin`, and the `rpaths` for any that lies elsewhere.
fn folders_to_add(
    binary: &Binary,
    request: &RelocationRequest,
    origin: Origin,
    entries: &[String],
) -> Vec<String> {
    let own = request.origin();
    let mut folders = Vec::new();
    let mut needs_rpaths = binary.opens_libraries;
    for needed in &binary.needed {
        if is_provided(needed) || request.find(origin, entries, needed).is_some() {
            continue;
        }
        if request.holds(origin.folder, needed) {
            folders.push(origin.folder.to_owned());
        } else if let Some(folder) = request.find(own, entries, needed) {
            folders.push(folder);
        } else {
            needs_rpaths = true;
        }
    }
    if needs_rpaths {
        folders.extend_from_slice(request.rpaths);
    }
    folders
}

#[cfg(test)]
mod tests {
    use super::*;

    fn binary(search_path: &str, needed: &[&str]) -> Binary {
        Binary {
            runpath: Some(search_path.into()),
            needed: needed.iter().map(|name| name.to_string()).collect(),
            ..Binary::default()
        }
    }

    /// Plans for `lib/plugins/liba.so`, which has `libnear.so` beside it and `libup.so` above it.
    fn plan(binary: &Binary) -> Option<Relocation<'_>> {
        plan_with_links(binary, &[])
    }

    fn plan_with_links<'a>(binary: &'a Binary, links: &[&str]) -> Option<Relocation<'a>> {
        let request = RelocationRequest {
            path: "lib/plugins/liba.so",
            links,
            build_prefix: Path::new("/build/host"),
            rpaths: &["lib/".to_owned()],
            keep: &|entry| entry == "/opt/kept",
            exists: &|path| {
                assert!(!path.starts_with('/'), "{path} is not in the prefix");
                ["lib/plugins/libnear.so", "lib/libup.so"].contains(&path)
            },
        };
        Relocation::plan(binary, &request)
    }

    #[test]
    fn a_search_path_changes_only_where_it_must() {
        let cases: &[(&str, &[&str], Option<&str>)] = &[
            ("", &[], None),
            ("", &["libc.so.6", "libcuda.so.1"], None),
            ("$ORIGIN", &["libnear.so"], None),
            ("${ORIGIN}/../../lib", &["libup.so"], None),
            ("$ORIGIN/..", &["libabsent.so"], None),
            ("$ORIGIN:$ORIGIN/.", &[], None),
            ("/opt/kept", &[], None),
            ("", &["libnear.so"], Some("$ORIGIN")),
            ("", &["libup.so"], Some("$ORIGIN/..")),
            ("", &["libabsent.so"], Some("$ORIGIN/..")),
            ("", &["/usr/lib/libabsolute.so"], Some("$ORIGIN/..")),
            ("", &["libup.so", "libnear.so"], Some("$ORIGIN:$ORIGIN/..")),
            ("/opt/kept", &["libnear.so"], Some("/opt/kept:$ORIGIN")),
            ("/build/host/lib", &["libup.so"], Some("$ORIGIN/..")),
            ("/build/host/lib:$ORIGIN/..", &[], Some("$ORIGIN/..")),
            ("/build/host/opt/x", &[], Some("$ORIGIN/../../opt/x")),
            ("/build/hostile/lib", &[], Some("")),
            ("/vendor/lib::$ORIGIN:.", &[], Some("$ORIGIN")),
        ];
        for &(old, needed, expected) in cases {
            let new = plan(&binary(old, needed)).map(|plan| plan.search_path);
            assert_eq!(new.as_deref(), expected, "`{old}` with {needed:?}");
        }
    }

    #[test]
    fn a_search_path_serves_the_folder_of_each_link() {
        let cases: &[(&str, &str, &str, Option<&str>)] = &[
            ("lib/liba.so", "$ORIGIN", "libc.so.6", None),
            ("lib/other/liba.so", "$ORIGIN/..", "libup.so", None),
            (
                "lib/liba.so",
                "$ORIGIN",
                "libnear.so",
                Some("$ORIGIN:$ORIGIN/plugins"),
            ),
            ("lib/liba.so", "", "libup.so", Some("$ORIGIN/..:$ORIGIN")),
            (
                "bin/liba.so",
                "",
                "libabsent.so",
                Some("$ORIGIN/..:$ORIGIN/../lib"),
            ),
            // From the link, the old entry leaves the prefix.
            (
                "lib/liba.so",
                "$ORIGIN/../../lib",
                "libup.so",
                Some("$ORIGIN:$ORIGIN/../../lib"),
            ),
        ];
        for &(link, old, needed, expected) in cases {
            let binary = binary(old, &[needed]);
            let new = plan_with_links(&binary, &[link]).map(|plan| plan.search_path);
            assert_eq!(new.as_deref(), expected, "{link} with `{old}` and {needed}");
        }
    }

    #[test]
    fn dlopen_earns_the_rpaths_and_a_dll_gets_nothing() {
        let opener = Binary {
            opens_libraries: true,
            ..Binary::default()
        };
        assert_eq!(plan(&opener).unwrap().search_path, "$ORIGIN/..");
        let dll = Binary {
            format: Format::Pe,
            ..binary("", &["helper.dll"])
        };
        assert!(plan(&dll).is_none());
    }

    #[test]
    fn patchelf_is_needed_only_where_the_path_does_not_fit() {
        // The new path is `$ORIGIN` for a file that needs its neighbour, and otherwise empty.
        let cases: &[(Option<usize>, &[&str], bool)] = &[
            (Some(7), &["libnear.so"], false),
            (Some(6), &["libnear.so"], true),
            (None, &["libnear.so"], true),
            (Some(7), &[], true),
        ];
        for &(capacity, needed, expected) in cases {
            let mut binary = binary("/vendor", needed);
            binary.search_path_slot = capacity.map(|capacity| SearchPathSlot {
                text_offset: 0,
                capacity,
                tag_offset: 0,
            });
            let needs_patchelf = plan(&binary).unwrap().needs_patchelf();
            assert_eq!(needs_patchelf, expected, "{capacity:?} with {needed:?}");
        }
    }
}
