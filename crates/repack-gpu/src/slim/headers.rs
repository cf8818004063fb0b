//! The headers of a 64-bit, little-endian ELF file, and how they change when pages are cut out of it.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use object::pod::{bytes_of, bytes_of_slice};
use object::read::ReadCache;
use object::{LittleEndian as LE, elf};
use repack_elf::Image;
use repack_elf::bytes::is_zero;

type FileHeader = elf::FileHeader64<LE>;
type Segment = elf::ProgramHeader64<LE>;

const SMALLEST_PAGE_BYTES: u64 = 4096;

#[derive(Debug, Clone)]
pub(super) struct Headers {
    pub file: FileHeader,
    pub segments: Vec<Segment>,
    pub sections: Vec<Section>,
    pub file_size: u64,
    pub has_appended_data: bool,
}

#[derive(Debug, Clone)]
pub(super) struct Section {
    pub name: String,
    pub header: elf::SectionHeader64<LE>,
}

/// Pages that the file loses. Their addresses stay reserved, and a read of them faults.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Cut {
    /// In the vendor's file.
    pub offset: u64,
    pub address: u64,
    pub size: u64,
}

/// Where the vendor's byte at `offset` is after `cuts`.
pub(super) fn shifted(offset: u64, cuts: &[Cut]) -> u64 {
    let lost = cuts
        .iter()
        .map(|cut| offset.saturating_sub(cut.offset).min(cut.size));
    offset - lost.sum::<u64>()
}

pub(super) fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}

fn span(start: u64, size: u64) -> Range<u64> {
    start..start.saturating_add(size)
}

fn offsets_of(segment: &Segment) -> Range<u64> {
    span(segment.p_offset.get(LE), segment.p_filesz.get(LE))
}

/// What is added to an offset to give its address.
fn bias_of(segment: &Segment) -> u64 {
    segment
        .p_vaddr
        .get(LE)
        .wrapping_sub(segment.p_offset.get(LE))
}

impl Section {
    pub fn kind(&self) -> elf::SectionType {
        self.header.sh_type.get(LE)
    }

    pub fn is_loaded(&self) -> bool {
        self.header.sh_flags.get(LE).0 & elf::SHF_ALLOC.0 != 0
    }

    pub fn is_executable(&self) -> bool {
        self.header.sh_flags.get(LE).0 & elf::SHF_EXECINSTR.0 != 0
    }

    pub fn addresses(&self) -> Range<u64> {
        span(self.header.sh_addr.get(LE), self.header.sh_size.get(LE))
    }

    pub fn offsets(&self) -> Range<u64> {
        let size = if self.kind() == elf::SHT_NOBITS {
            0
        } else {
            self.header.sh_size.get(LE)
        };
        span(self.header.sh_offset.get(LE), size)
    }
}

impl Headers {
    /// `None` for any other kind of file, and for one whose headers point past its end.
    pub fn read(file: &File) -> io::Result<Option<Self>> {
        let data = ReadCache::new(file);
        let Ok(image) = Image::<FileHeader>::parse(&data) else {
            return Ok(None);
        };
        let file_size = file.metadata()?.len();
        if image.end() > file_size {
            return Ok(None);
        }
        let sections = image.sections.iter().map(|header| Section {
            name: String::from_utf8_lossy(image.name(header)).into_owned(),
            header: *header,
        });
        Ok(Some(Self {
            file: *image.header,
            segments: image.segments.to_vec(),
            sections: sections.collect(),
            file_size,
            has_appended_data: !is_zero(file, &(image.end()..file_size))?,
        }))
    }

    pub fn machine(&self) -> elf::Machine {
        self.file.e_machine.get(LE)
    }

    fn loads(&self) -> impl Iterator<Item = &Segment> {
        self.segments
            .iter()
            .filter(|segment| segment.p_type.get(LE) == elf::PT_LOAD)
    }

    /// Where the file has the pointer that is loaded to `address`.
    pub fn offset_of_pointer(&self, address: u64) -> Option<u64> {
        self.loads().find_map(|segment| {
            let distance = address.checked_sub(segment.p_vaddr.get(LE))?;
            let fits = distance.checked_add(8)? <= segment.p_filesz.get(LE);
            fits.then(|| segment.p_offset.get(LE) + distance)
        })
    }

    /// Whether one segment maps the section to the address that it states, and nothing else claims its bytes.
    pub fn is_plainly_mapped(&self, index: usize) -> bool {
        let section = &self.sections[index];
        let (offsets, addresses) = (section.offsets(), section.addresses());
        let touching: Vec<_> = self
            .loads()
            .filter(|segment| {
                let loaded = span(segment.p_vaddr.get(LE), segment.p_memsz.get(LE));
                overlap(&offsets_of(segment), &offsets) || overlap(&loaded, &addresses)
            })
            .collect();
        let [segment] = touching[..] else {
            return false;
        };
        let sections = self.sections.iter().map(Section::offsets);
        let claims = sections.chain([
            0..size_of::<FileHeader>() as u64,
            self.segment_table(),
            self.section_table(),
        ]);
        section.is_loaded()
            && section.kind() == elf::SHT_PROGBITS
            && addresses.end <= i64::MAX as u64
            && offsets_of(segment).start <= offsets.start
            && offsets.end <= offsets_of(segment).end
            && segment.p_filesz.get(LE) <= segment.p_memsz.get(LE)
            && offsets.start.wrapping_add(bias_of(segment)) == addresses.start
            && claims.filter(|claim| overlap(claim, &offsets)).count() == 1
    }

    /// Why no pages can be cut out of a plainly mapped section, if so.
    pub fn obstacle_to_cutting(&self, index: usize) -> Option<&'static str> {
        let section = &self.sections[index];
        let offsets = section.offsets();
        let touching = self
            .segments
            .iter()
            .filter(|segment| overlap(&offsets_of(segment), &offsets));
        let bias = section.addresses().start.wrapping_sub(offsets.start);
        if self.has_appended_data {
            Some("data is appended to the file, and may be sought by its offset")
        // The segment table moves into the section, and some programs find it by adding its offset to the file's address.
        } else if touching.count() > 1 || self.loads().next().map(bias_of) != Some(bias) {
            Some("its segment cannot be split")
        } else {
            None
        }
    }

    /// Later segments stay aligned if a cut is a multiple of this.
    pub fn cut_unit(&self) -> u64 {
        let alignments = self.segments.iter().map(|segment| segment.p_align.get(LE));
        alignments.fold(SMALLEST_PAGE_BYTES, u64::max)
    }

    /// The size of the segment table once `cuts` more segments are in it.
    pub fn table_bytes(&self, cuts: usize) -> u64 {
        ((self.segments.len() + cuts) * size_of::<Segment>()) as u64
    }

    fn segment_table(&self) -> Range<u64> {
        span(self.file.e_phoff.get(LE), self.table_bytes(0))
    }

    fn section_table(&self) -> Range<u64> {
        let size = self.sections.len() * size_of::<elf::SectionHeader64<LE>>();
        span(self.file.e_shoff.get(LE), size as u64)
    }

    /// Writes the headers of a file from which `cuts` have been made, in ascending order.
    ///
    /// Each cut splits a segment. The longer table has no room in its old place, so it lies right before the first cut.
    pub fn write(mut self, output: &File, cuts: &[Cut]) -> io::Result<()> {
        if let Some(first) = cuts.first() {
            let old_table = vec![0; self.table_bytes(0) as usize];
            output.write_all_at(&old_table, shifted(self.file.e_phoff.get(LE), cuts))?;
            for cut in cuts {
                self.split_segment(cut);
            }
            self.place_segment_table_before(first);
        }
        for segment in &mut self.segments {
            segment
                .p_offset
                .set(LE, shifted(segment.p_offset.get(LE), cuts));
        }
        let mut sections: Vec<_> = self.sections.iter().map(|section| section.header).collect();
        for section in &mut sections {
            section
                .sh_offset
                .set(LE, shifted(section.sh_offset.get(LE), cuts));
        }
        self.file
            .e_shoff
            .set(LE, shifted(self.file.e_shoff.get(LE), cuts));
        output.write_all_at(bytes_of(&self.file), 0)?;
        output.write_all_at(bytes_of_slice(&self.segments), self.file.e_phoff.get(LE))?;
        output.write_all_at(bytes_of_slice(&sections), self.file.e_shoff.get(LE))
    }

    fn split_segment(&mut self, cut: &Cut) {
        let holds_cut = |segment: &Segment| offsets_of(segment).contains(&cut.offset);
        let Some(index) = self.segments.iter().position(holds_cut) else {
            return;
        };
        let before = &mut self.segments[index];
        let mut after = *before;
        let kept = cut.offset - before.p_offset.get(LE);
        before.p_filesz.set(LE, kept);
        before.p_memsz.set(LE, kept);
        let skipped = kept + cut.size;
        for start in [&mut after.p_offset, &mut after.p_vaddr, &mut after.p_paddr] {
            start.set(LE, start.get(LE).wrapping_add(skipped));
        }
        for size in [&mut after.p_filesz, &mut after.p_memsz] {
            size.set(LE, size.get(LE) - skipped);
        }
        self.segments.insert(index + 1, after);
    }

    fn place_segment_table_before(&mut self, cut: &Cut) {
        let size = self.table_bytes(0);
        self.file.e_phoff.set(LE, cut.offset - size);
        self.file.e_phnum.set(LE, self.segments.len() as u16);
        for segment in &mut self.segments {
            if segment.p_type.get(LE) == elf::PT_PHDR {
                segment.p_offset.set(LE, cut.offset - size);
                segment.p_vaddr.set(LE, cut.address - size);
                segment.p_paddr.set(LE, cut.address - size);
                segment.p_filesz.set(LE, size);
                segment.p_memsz.set(LE, size);
            }
        }
    }
}
