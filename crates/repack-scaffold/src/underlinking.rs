//! Libraries that use another of the archive's binaries without being linked to it, and so cannot be loaded alone.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use object::read::ReadCache;
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSymbol};
use repack_audit::{Binary, Contents};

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

/// A packaged binary. Plug-ins in two folders may have one name, so only its path tells it apart.
struct Member<'a> {
    path: &'a str,
    name: &'a str,
    binary: &'a Binary,
    symbols: Symbols,
}

/// `library` and all that it is linked to, directly or not. A name stands for every binary that has it.
fn linked_with<'a>(library: &'a Member<'a>, members: &'a [Member<'a>]) -> Vec<&'a Member<'a>> {
    let mut linked = vec![library];
    let mut seen = BTreeSet::from([library.name]);
    let mut waiting = Vec::from_iter(&library.binary.needed);
    while let Some(needed) = waiting.pop() {
        if !seen.insert(needed.as_str()) {
            continue;
        }
        for found in members
            .iter()
            .filter(|member| member.name == needed.as_str())
        {
            linked.push(found);
            waiting.extend(&found.binary.needed);
        }
    }
    linked
}

/// For each such library's path in the prefix, the name of the binary that must be loaded first.
pub(crate) fn hosts(
    placed: &[Placed],
    contents: &Contents,
    unpacked: &Path,
) -> BTreeMap<String, String> {
    let mut members = Vec::new();
    for Placed { source, path, .. } in placed {
        let binary = &contents.binaries[source];
        members.push(Member {
            path,
            name: binary.library_name(source),
            binary,
            symbols: symbols_of(&unpacked.join(source)).unwrap_or_default(),
        });
    }
    members.sort_by_key(|member| member.name);

    let mut hosts = BTreeMap::new();
    for library in members.iter().filter(|member| member.binary.is_library) {
        let linked = linked_with(library, &members);
        for symbol in &library.symbols.wanted {
            let defines = |member: &&Member| member.symbols.defined.contains(symbol);
            if !linked.iter().any(defines)
                && let Some(host) = members.iter().find(defines)
            {
                hosts.insert(library.path.to_owned(), host.name.to_owned());
                break;
            }
        }
    }
    hosts
}
