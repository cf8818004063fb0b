//! All the GPU code of one file, sorted into what can be slimmed and what stays.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use super::cuts::Displaced;
use super::headers::{Headers, Section};
use super::references::{self, Kind, Reference, Tables};
use super::sections::{CodeSection, Contents, Form, Mobility, Placed};
use super::{instructions, loose};
use crate::code::{Container, Containers, Vendor, cubin, fatbin};
use crate::target::GpuTarget;

const NOT_ELF: &str = "only 64-bit ELF libraries and programs are slimmed";
const READ_BY_LIBRARY: &str = "the library reads it by itself, in a way that repack cannot follow";
const ODDLY_MAPPED: &str = "its section is not mapped in the usual way";

#[derive(Debug)]
pub struct GpuCode {
    pub(super) path: PathBuf,
    /// `None` unless some of the code can be slimmed.
    pub(super) library: Option<Library>,
    pub(super) left: Vec<Unslimmed>,
    pub(super) served: BTreeSet<GpuTarget>,
}

#[derive(Debug)]
pub(super) struct Library {
    pub headers: Headers,
    /// In the file's order.
    pub sections: Vec<CodeSection>,
}

#[derive(Debug)]
pub(super) struct Unslimmed {
    /// `None` for the whole file.
    pub section: Option<String>,
    pub cause: &'static str,
    pub containers: Vec<Container>,
    /// Whether there is more than `containers`.
    pub is_damaged: bool,
}

impl GpuCode {
    /// It holds a few words for each entry, and none of the code.
    pub fn read(path: &Path) -> io::Result<Self> {
        let file = fs_err::File::open(path)?;
        let mut code = Self::read_containers(path, file.file())?;
        code.served = code.find_served(file.file())?;
        if let Some(library) = &mut code.library {
            library.restrict_by_instructions(file.file())?;
        }
        Ok(code)
    }

    /// Only [`GpuCode::served`], which needs no instruction to be decoded.
    pub fn read_served(path: &Path) -> io::Result<BTreeSet<GpuTarget>> {
        let file = fs_err::File::open(path)?;
        Self::read_containers(path, file.file())?.find_served(file.file())
    }

    fn find_served(&self, file: &File) -> io::Result<BTreeSet<GpuTarget>> {
        let mut served = BTreeSet::new();
        for container in self.containers() {
            for entry in &container.entries {
                if let Some(target) = entry
                    .target
                    .as_ref()
                    .filter(|target| !served.contains(*target))
                    && !fatbin::is_stub(file, container, entry)?
                {
                    served.insert(target.clone());
                }
            }
        }
        Ok(served)
    }

    fn read_containers(path: &Path, file: &File) -> io::Result<Self> {
        let mut code = Self {
            served: BTreeSet::new(),
            path: path.to_owned(),
            library: None,
            left: Vec::new(),
        };
        let Some(headers) = Headers::read(file)? else {
            let whole = 0..file.metadata()?.len();
            let mut containers = loose::find(file, &whole)?;
            containers.extend(Containers::read(file, whole, Vendor::Amd).found);
            code.left.push(Unslimmed {
                section: None,
                cause: NOT_ELF,
                containers,
                is_damaged: false,
            });
            return Ok(code);
        };
        let library = Library::read(file, headers)?;
        for (index, section) in library.headers.sections.iter().enumerate() {
            let is_slimmed = library
                .sections
                .iter()
                .any(|slimmed| slimmed.index == index);
            let is_data = section.is_loaded() && !section.is_executable();
            if !is_slimmed && (is_data || contents_of(&library.headers, section).is_some()) {
                code.left
                    .push(Unslimmed::read(file, &library.headers, section)?);
            }
        }
        if !library.sections.is_empty() {
            code.library = Some(library);
        }
        Ok(code)
    }

    pub(super) fn containers(&self) -> impl Iterator<Item = &Container> {
        let placed = self.sections().iter().flat_map(|code| &code.containers);
        let left = self.left.iter().flat_map(|left| &left.containers);
        placed.map(|placed| &placed.container).chain(left)
    }

    pub(super) fn sections(&self) -> &[CodeSection] {
        self.library
            .as_ref()
            .map_or(&[], |library| &library.sections)
    }
}

impl Unslimmed {
    fn read(file: &File, headers: &Headers, section: &Section) -> io::Result<Self> {
        let (containers, cause) = match contents_of(headers, section) {
            Some(Contents::Containers(vendor)) => (
                Containers::read(file, section.offsets(), vendor),
                references::obstacle(headers).unwrap_or(ODDLY_MAPPED),
            ),
            _ => {
                let found = loose::find(file, &section.offsets())?;
                (
                    Containers {
                        found,
                        problem: None,
                    },
                    READ_BY_LIBRARY,
                )
            }
        };
        Ok(Self {
            section: Some(section.name.clone()),
            cause: containers.problem.unwrap_or(cause),
            is_damaged: containers.problem.is_some(),
            containers: containers.found,
        })
    }
}

impl Library {
    /// Finds the containers and the pointers to them. The host's code is not looked at.
    pub fn read(file: &File, headers: Headers) -> io::Result<Self> {
        let indexes = 0..headers.sections.len();
        let mut sections: Vec<_> = indexes
            .filter_map(|index| code_section(file, &headers, index))
            .collect();
        sections.sort_by_key(|code| code.section.offsets().start);
        let mut library = Self { headers, sections };
        if library.sections.is_empty() {
            return Ok(library);
        }
        let tables = Tables {
            file,
            headers: &library.headers,
            is_wanted: &|address| library.section_at(address).is_some(),
        };
        let references = tables.references()?;
        for code in &mut library.sections {
            if let Contents::Resources(form) = code.contents {
                code.containers = resources(file, code, form, &references)?;
            }
        }
        library.take_note_of(&references);
        Ok(library)
    }

    /// An error says why no pages can be cut out of `code`.
    pub fn room_for_cut(&self, code: &CodeSection) -> Result<Displaced, &'static str> {
        self.headers.room_for_cut(code.index, self.sections.len())
    }

    fn restrict_by_instructions(&mut self, file: &File) -> io::Result<()> {
        let is_wanted = |address| self.section_at(address).is_some();
        match instructions::targets(file, &self.headers, &is_wanted)? {
            Some(targets) => self.take_note_of(&Vec::from_iter(
                targets
                    .into_iter()
                    .map(|target| Reference::to(target, Kind::Other)),
            )),
            None => {
                for placed in self
                    .sections
                    .iter_mut()
                    .flat_map(|code| &mut code.containers)
                {
                    placed.restrict(Mobility::Pinned);
                }
            }
        }
        Ok(())
    }

    fn take_note_of(&mut self, references: &[Reference]) {
        for reference in references {
            if let Some(position) = self.section_at(reference.target.start) {
                self.sections[position].take_note_of(reference);
            }
        }
    }

    /// A section's end counts as its own, unless another section starts there.
    fn section_at(&self, address: u64) -> Option<usize> {
        let starts_here =
            |other: &Section| other.is_loaded() && other.addresses().contains(&address);
        self.sections.iter().position(|code| {
            let addresses = code.section.addresses();
            addresses.contains(&address)
                || (address == addresses.end && !self.headers.sections.iter().any(starts_here))
        })
    }
}

fn contents_of(headers: &Headers, section: &Section) -> Option<Contents> {
    Contents::of_section(&section.name, headers.soname.as_deref())
}

/// `None` unless the section is one for GPU code, and wholly understood.
fn code_section(file: &File, headers: &Headers, index: usize) -> Option<CodeSection> {
    let section = &headers.sections[index];
    let contents = contents_of(headers, section)?;
    if references::obstacle(headers).is_some() || !headers.is_plainly_mapped(index) {
        return None;
    }
    let containers = match contents {
        Contents::Containers(vendor) => Containers::read(file, section.offsets(), vendor),
        Contents::Resources(_) => Containers::default(),
    };
    let placed = containers
        .found
        .into_iter()
        .map(|container| Placed::new(container, section));
    containers.problem.is_none().then(|| CodeSection {
        index,
        section: section.clone(),
        contents,
        containers: placed.collect(),
    })
}

/// The containers among a section's other data.
fn resources(
    file: &File,
    code: &CodeSection,
    form: Form,
    references: &[Reference],
) -> io::Result<Vec<Placed>> {
    let offsets = code.section.offsets();
    let pointed = references
        .iter()
        .filter(|reference| matches!(reference.kind, Kind::Pointer(_)))
        .map(|reference| reference.target.start)
        .filter(|address| code.section.addresses().contains(address));
    let starts = BTreeSet::from_iter(pointed.map(|address| code.offset_of(address)));
    let at_starts = |read: &dyn Fn(u64) -> Option<Container>| {
        let mut found: Vec<Container> = Vec::new();
        for &start in &starts {
            if found.last().is_none_or(|last| last.range.end <= start) {
                found.extend(read(start));
            }
        }
        found
    };
    let found = match form {
        Form::Fatbins => loose::find(file, &offsets)?,
        Form::PointedFatbins => {
            at_starts(&|start| Container::read(file, &(start..offsets.end), Vendor::Nvidia))
        }
        Form::CompressedCubins => at_starts(&|start| {
            let next = starts.range(start + 1..).next().unwrap_or(&offsets.end);
            cubin::read(file, &(start..*next))
        }),
    };
    let pin = |container| {
        let mut placed = Placed::new(container, &code.section);
        placed.restrict(Mobility::Pinned);
        placed
    };
    Ok(found.into_iter().map(pin).collect())
}
