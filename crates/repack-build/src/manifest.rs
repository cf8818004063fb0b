//! What is known of each file of an output. It is read once, and every later phase takes it from here.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::Path;

use rayon::prelude::*;
use repack_audit::{Binary, Contents, name_of};
use repack_package::{Content, FileOrigin, FileStatus, Scan, Scanner};
use repack_source::Inventory;

/// By path under the prefix.
#[derive(Debug, Default)]
pub(crate) struct Manifest {
    pub entries: BTreeMap<String, Entry>,
}

#[derive(Debug)]
pub(crate) struct Entry {
    pub content: Content,
    pub facts: Facts,
    /// `None` for a link.
    pub origin: Option<FileOrigin>,
}

#[derive(Debug)]
pub(crate) enum Facts {
    NoBinary,
    Binary(Box<Binary>),
    /// It starts like a binary and cannot be read, for this cause.
    Damaged(String),
}

impl Entry {
    pub fn binary(&self) -> Option<&Binary> {
        match &self.facts {
            Facts::Binary(binary) => Some(binary),
            Facts::NoBinary | Facts::Damaged(_) => None,
        }
    }
}

impl Manifest {
    /// `sources` are in the order of the provenance's.
    pub fn read(
        root: &Path,
        paths: Vec<String>,
        scanner: &Scanner,
        sources: &[&Inventory],
    ) -> io::Result<Self> {
        let vendor_files = VendorFiles::new(sources);
        let read = |path: String| {
            let file = root.join(&path);
            if let Ok(target) = file.read_link() {
                return Ok((
                    path,
                    Entry {
                        content: Content::Link(target),
                        facts: Facts::NoBinary,
                        origin: None,
                    },
                ));
            }
            let (scan, binary) = rayon::join(|| scanner.scan(&file), || Binary::read(&file));
            let scan = scan?;
            let facts = match binary {
                Ok(Some(binary)) => Facts::Binary(Box::new(binary)),
                Ok(None) => Facts::NoBinary,
                Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                    Facts::Damaged(error.to_string())
                }
                Err(error) => return Err(error),
            };
            let origin = Some(vendor_files.origin(&path, &scan.sha256));
            Ok((
                path,
                Entry {
                    content: Content::File(scan),
                    facts,
                    origin,
                },
            ))
        };
        // One library is often half of the bytes, and must not be left for last.
        let mut largest_first = paths;
        largest_first.sort_by_cached_key(|path| {
            std::cmp::Reverse(
                root.join(path)
                    .symlink_metadata()
                    .map_or(0, |file| file.len()),
            )
        });
        let entries = largest_first.into_iter().par_bridge().map(read);
        Ok(Self {
            entries: entries.collect::<io::Result<_>>()?,
        })
    }

    /// The regular files.
    pub fn scans(&self) -> impl Iterator<Item = (&String, &Scan)> {
        self.entries
            .iter()
            .filter_map(|(path, entry)| match &entry.content {
                Content::File(scan) => Some((path, scan)),
                Content::Link(_) => None,
            })
    }

    pub fn binaries(&self) -> impl Iterator<Item = (&String, &Binary)> {
        self.entries
            .iter()
            .filter_map(|(path, entry)| Some((path, entry.binary()?)))
    }

    pub fn size(&self) -> u64 {
        self.scans().map(|(_, scan)| scan.size).sum()
    }

    /// The view that the static checks take.
    pub fn contents(&self) -> Contents {
        let mut contents = Contents::default();
        for (path, entry) in &self.entries {
            contents.paths.insert(path.clone());
            if let Content::Link(target) = &entry.content {
                contents
                    .links
                    .insert(path.clone(), target.to_string_lossy().into_owned());
            }
            if let Facts::Damaged(cause) = &entry.facts {
                contents.unreadable.insert(path.clone(), cause.clone());
            }
        }
        contents.binaries.extend(
            self.binaries()
                .map(|(path, binary)| (path.clone(), binary.clone())),
        );
        contents
    }
}

#[derive(Clone, Copy)]
struct VendorFile<'a> {
    source: usize,
    path: &'a str,
}

/// The files of an output's sources, to look its own files up in.
struct VendorFiles<'a> {
    by_sha256: HashMap<&'a str, Vec<VendorFile<'a>>>,
    by_name: HashMap<&'a str, VendorFile<'a>>,
}

impl<'a> VendorFiles<'a> {
    fn new(sources: &[&'a Inventory]) -> Self {
        let mut files = Self {
            by_sha256: HashMap::new(),
            by_name: HashMap::new(),
        };
        for (source, inventory) in sources.iter().enumerate() {
            for (path, sha256) in *inventory {
                let file = VendorFile { source, path };
                files.by_sha256.entry(sha256).or_default().push(file);
                files.by_name.entry(name_of(path)).or_insert(file);
            }
        }
        files
    }

    /// Equal bytes count most, and among several such files the one of the same name.
    fn origin(&self, path: &str, sha256: &str) -> FileOrigin {
        let name = name_of(path);
        let equal = self.by_sha256.get(sha256).map_or(&[][..], Vec::as_slice);
        let equal = equal
            .iter()
            .find(|file| name_of(file.path) == name)
            .or(equal.first());
        let (status, file) = match (equal, self.by_name.get(name)) {
            (Some(file), _) => (FileStatus::Vendor, Some(file)),
            (None, Some(file)) => (FileStatus::Modified, Some(file)),
            (None, None) => (FileStatus::Generated, None),
        };
        FileOrigin {
            status,
            source: file.map(|file| file.source),
            source_path: file.map(|file| file.path.to_owned()),
            change: (status == FileStatus::Modified).then(|| "changed by the recipe".into()),
            also_relocated: false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_traced_by_its_bytes_and_then_by_its_name() {
        let first = Inventory::from([("x/a".into(), "11".into()), ("x/b".into(), "11".into())]);
        let second = Inventory::from([("c".into(), "22".into())]);
        let files = VendorFiles::new(&[&first, &second]);
        for (path, sha256, status, source, source_path) in [
            ("lib/b", "11", FileStatus::Vendor, Some(0), Some("x/b")),
            (
                "lib/renamed",
                "11",
                FileStatus::Vendor,
                Some(0),
                Some("x/a"),
            ),
            ("lib/a", "22", FileStatus::Vendor, Some(1), Some("c")),
            ("lib/c", "33", FileStatus::Modified, Some(1), Some("c")),
            ("lib/d", "33", FileStatus::Generated, None, None),
        ] {
            let origin = files.origin(path, sha256);
            assert_eq!(
                (origin.status, origin.source, origin.source_path.as_deref()),
                (status, source, source_path),
                "{path}"
            );
        }
    }
}
