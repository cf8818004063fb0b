//! Whether one file can be another, slimmed. It asks what must be there, and not what the writer would have done.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use repack_elf::bytes::{is_zero, reader};
use repack_elf::{Fingerprint, Part, Tolerance};

use super::containers::{Plain, needed_entries};
use super::headers::Headers;
use super::sections::{CodeSection, Contents, Mobility, Placed};
use super::survey::{GpuCode, Library};
use crate::code::{Container, Layout};
use crate::gpus::Gpus;

const CHUNK_BYTES: u64 = 1 << 16;

impl GpuCode {
    /// The first part of `slim` that differs from this file in a way that slimming for `gpus` cannot explain.
    pub fn difference(
        &self,
        slim: &Path,
        gpus: &Gpus,
        is_relocated: bool,
        scratch: &Path,
    ) -> io::Result<Option<Part>> {
        Part::or_damaged(self.compare(slim, gpus, is_relocated, scratch))
    }

    /// First the sections of GPU code, which show what the pointers were, and then all the rest.
    fn compare(
        &self,
        slim: &Path,
        gpus: &Gpus,
        is_relocated: bool,
        scratch: &Path,
    ) -> io::Result<Option<Part>> {
        let old_file = fs_err::File::open(&self.path)?;
        let new_file = fs_err::File::open(slim)?;
        let files = Files {
            old: old_file.file(),
            new: new_file.file(),
            gpus,
            scratch,
        };
        let headers = Headers::read(files.new)?.ok_or(io::ErrorKind::InvalidData)?;
        let new_sections = Library::read(files.new, headers)?.sections;
        let old_sections = self.sections();
        let mut tolerance = Tolerance {
            search_path: is_relocated,
            gpu_code: old_sections.iter().flat_map(compared_addresses).collect(),
            ..Tolerance::default()
        };
        tolerance.gpu_code.sort_by_key(|addresses| addresses.start);
        let before = Fingerprint::of(&self.path, &tolerance)?;
        for old in old_sections {
            let start = old.section.addresses().start;
            let new = new_sections
                .iter()
                .find(|new| new.section.addresses().start == start);
            match new {
                Some(new) if files.is_section_slimmed(old, new)? => {
                    tolerance.pointers.extend(old_values(old, new))
                }
                _ => return Ok(Some(Part::GpuCode)),
            }
        }
        Ok(before.difference(&Fingerprint::of(slim, &tolerance)?))
    }
}

/// What [`Files::is_section_slimmed`] answers for.
fn compared_addresses(code: &CodeSection) -> Vec<std::ops::Range<u64>> {
    match code.contents {
        Contents::Containers(_) => vec![code.section.addresses()],
        Contents::Resources(_) => code.containers.iter().map(Placed::addresses).collect(),
    }
}

/// By offset in the slim file, what each pointer to a container must have been.
fn old_values(old: &CodeSection, new: &CodeSection) -> Vec<(u64, u64)> {
    let mut values = Vec::new();
    for (old, new) in old.containers.iter().zip(&new.containers) {
        let fields = new.pointers.iter().flat_map(|pointer| &pointer.fields);
        values.extend(fields.map(|&offset| (offset, old.address)));
    }
    values
}

/// The same slots must lead to both, each with its value in as many places of the file.
fn have_same_pointers(old: &Placed, new: &Placed) -> bool {
    let mut pairs = old.pointers.iter().zip(&new.pointers);
    old.pointers.len() == new.pointers.len()
        && pairs.all(|(old, new)| old.slot == new.slot && old.fields.len() == new.fields.len())
}

struct Files<'a> {
    old: &'a File,
    new: &'a File,
    gpus: &'a Gpus,
    scratch: &'a Path,
}

impl Files<'_> {
    fn is_section_slimmed(&self, before: &CodeSection, after: &CodeSection) -> io::Result<bool> {
        if before.containers.len() != after.containers.len()
            || after.section.addresses().end > before.section.addresses().end
        {
            return Ok(false);
        }
        for (old, new) in before.containers.iter().zip(&after.containers) {
            let is_in_place = match old.freedom() {
                Mobility::Movable => true,
                Mobility::Anchored => new.address == old.address,
                Mobility::Pinned | Mobility::Untouchable => self.keeps_room(old, new, after)?,
            };
            let is_reached = is_in_place && have_same_pointers(old, new);
            if !is_reached || !self.is_container_slimmed(old, &new.container)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn keeps_room(&self, old: &Placed, new: &Placed, section: &CodeSection) -> io::Result<bool> {
        let end = old.addresses().end;
        Ok(new.address == old.address
            && (new.addresses().end..=section.section.addresses().end).contains(&end)
            && is_zero(self.new, &(new.container.range.end..section.offset_of(end)))?)
    }

    /// The new entries must be some of the old ones, in their order, and among them all that the GPUs need.
    fn is_container_slimmed(&self, old: &Placed, new: &Container) -> io::Result<bool> {
        let has_obstacle = old.obstacle().is_some();
        let old = &old.container;
        if old.size() == new.size()
            && is_equal(reader(self.old, &old.range)?, reader(self.new, &new.range)?)?
        {
            return Ok(true);
        }
        let is_same_layout = match (old.layout, new.layout) {
            (Layout::CompressedBundle(old), Layout::CompressedBundle(new)) => {
                old.version == new.version && old.method == new.method
            }
            (old, new) => old == new,
        };
        if has_obstacle || !is_same_layout {
            return Ok(false);
        }
        let needed = needed_entries(old, self.gpus);
        if let Layout::CompressedCubin(outline) = old.layout {
            let stand_in = outline.stand_in(old.size());
            return Ok(needed.is_empty() && is_equal(&stand_in[..], reader(self.new, &new.range)?)?);
        }
        let old_code = Plain::of(old, self.old, self.scratch)?;
        let new_code = Plain::of(new, self.new, self.scratch)?;
        let mut kept = new.entries.iter().peekable();
        for entry in &old.entries {
            let is_kept = match kept.peek() {
                Some(next)
                    if next.id == entry.id
                        && next.target == entry.target
                        && next.size() == entry.size() =>
                {
                    is_equal(old_code.code_of(entry)?, new_code.code_of(next)?)?
                }
                _ => false,
            };
            if is_kept {
                kept.next();
            } else if needed.iter().any(|needed| std::ptr::eq(*needed, entry)) {
                return Ok(false);
            }
        }
        Ok(kept.next().is_none())
    }
}

fn is_equal(mut old: impl Read, mut new: impl Read) -> io::Result<bool> {
    let mut old_chunk = Vec::with_capacity(CHUNK_BYTES as usize);
    let mut new_chunk = Vec::with_capacity(CHUNK_BYTES as usize);
    loop {
        (&mut old).take(CHUNK_BYTES).read_to_end(&mut old_chunk)?;
        (&mut new).take(CHUNK_BYTES).read_to_end(&mut new_chunk)?;
        if old_chunk != new_chunk {
            return Ok(false);
        }
        if old_chunk.is_empty() {
            return Ok(true);
        }
        old_chunk.clear();
        new_chunk.clear();
    }
}
