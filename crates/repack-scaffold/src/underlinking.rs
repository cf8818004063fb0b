//! Libraries that use another of the archive's binaries without being linked to it, and so cannot be loaded alone.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use object::read::ReadCache;
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSymbol};
use repack_audit::{Contents, name_of};

use crate::layout::Placed;

#[derive(Default)]
struct Symbols {
    defined: BTreeSet<String>,
    /// Without the weak ones, and those whose version names their library.
    wanted: BTreeSet<String>,
}

/// `None` for anything but a sound 64-bit ELF file.
fn symbols_of(path: &Path) -> Option<Symbols> {
    let data = ReadCache::new(std::fs::File::open(path).ok()?);
    let file = ElfFile64::<Endianness, _>::parse(&data).ok()?;
    let versions = file
        .elf_section_table()
        .versions(file.endian(), &data)
        .ok()?;
    let mut symbols = Symbols::default();
    for symbol in file.dynamic_symbols() {
        let index = versions
            .as_ref()
            .map(|versions| versions.version_index(file.endian(), symbol.index()));
        let is_versioned = index.is_some_and(|index| !index.is_local() && !index.is_global());
        if !symbol.is_undefined() {
            symbols.defined.insert(symbol.name().ok()?.to_owned());
        } else if !symbol.is_weak() && !is_versioned {
            symbols.wanted.insert(symbol.name().ok()?.to_owned());
        }
    }
    Some(symbols)
}

/// For each such library's path in the prefix, the name of the binary that must be loaded first.
pub(crate) fn hosts(
    placed: &[Placed],
    contents: &Contents,
    unpacked: &Path,
) -> BTreeMap<String, String> {
    let binary_of = |placed: &Placed| &contents.binaries[&placed.source];
    let name = |placed: &Placed| {
        binary_of(placed)
            .soname
            .clone()
            .unwrap_or(name_of(&placed.source).to_owned())
    };
    let symbols = BTreeMap::from_iter(placed.iter().map(|placed| {
        (
            name(placed),
            symbols_of(&unpacked.join(&placed.source)).unwrap_or_default(),
        )
    }));
    let mut hosts = BTreeMap::new();
    for library in placed.iter().filter(|placed| binary_of(placed).is_library) {
        let mut linked = BTreeSet::from([name(library)]);
        let mut waiting = binary_of(library).needed.clone();
        while let Some(needed) = waiting.pop() {
            if let Some(found) = placed.iter().find(|placed| name(placed) == needed)
                && linked.insert(needed)
            {
                waiting.extend(binary_of(found).needed.clone());
            }
        }
        let is_unmet = |symbol: &&String| {
            !linked
                .iter()
                .any(|name| symbols[name].defined.contains(*symbol))
        };
        let definer = |symbol| {
            symbols
                .iter()
                .find(|(_, other)| other.defined.contains::<String>(symbol))
        };
        if let Some((host, _)) = symbols[&name(library)]
            .wanted
            .iter()
            .filter(is_unmet)
            .find_map(definer)
        {
            hosts.insert(library.path.clone(), host.clone());
        }
    }
    hosts
}
