//! The sections whose GPU code can be slimmed, and how far each container may be changed.

use std::ops::Range;

use super::headers::Section;
use super::references::{Kind, Pointer, Reference};
use crate::code::{Container, Layout, Vendor};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Contents {
    /// The compiler's: nothing but containers, which the host only hands to the driver.
    Containers(Vendor),
    /// Containers among other data. Nothing in it moves.
    Resources(Form),
}

/// How the containers among other data are found.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    /// By the pointer to each one's start.
    PointedFatbins,
    /// By their headers.
    Fatbins,
    /// By the pointer to each one's start.
    CompressedCubins,
}

impl Contents {
    pub fn of_section(name: &str, soname: Option<&str>) -> Option<Self> {
        match name {
            // The second holds the same for code that the driver may have to link.
            ".nv_fatbin" | "__nv_relfatbin" => Some(Self::Containers(Vendor::Nvidia)),
            ".hip_fatbin" => Some(Self::Containers(Vendor::Amd)),
            ".cask_resource" => Some(Self::Resources(Form::PointedFatbins)),
            _ => own_form(soname?, name).map(Self::Resources),
        }
    }
}

fn own_form(soname: &str, section: &str) -> Option<Form> {
    include_str!("own_sections.txt").lines().find_map(|row| {
        match Vec::from_iter(row.split(' '))[..] {
            [library, name, _] if !soname.starts_with(library) || name != section => None,
            [_, _, "fatbins"] => Some(Form::Fatbins),
            [_, _, "compressed-cubins"] => Some(Form::CompressedCubins),
            _ => None,
        }
    })
}

#[derive(Debug)]
pub(super) struct CodeSection {
    /// In the section table.
    pub index: usize,
    pub section: Section,
    pub contents: Contents,
    /// In ascending order.
    pub containers: Vec<Placed>,
}

/// A container in its section.
#[derive(Debug)]
pub(super) struct Placed {
    pub container: Container,
    pub address: u64,
    /// Those to its start, which follow it when it moves.
    pub pointers: Vec<Pointer>,
    /// What other references allow.
    freedom: Mobility,
}

/// From the most to the least.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Mobility {
    Movable,
    /// It keeps its address.
    Anchored,
    /// It keeps its address and its room.
    Pinned,
    /// Something refers to a place inside it.
    Untouchable,
}

impl Placed {
    pub fn new(container: Container, section: &Section) -> Self {
        Self {
            address: section.addresses().start + (container.range.start - section.offsets().start),
            container,
            pointers: Vec::new(),
            freedom: Mobility::Movable,
        }
    }

    pub fn addresses(&self) -> Range<u64> {
        self.address..self.address + self.container.size()
    }

    /// A container that nothing leads to may be reached in a way that cannot be seen.
    pub fn freedom(&self) -> Mobility {
        match self.freedom {
            Mobility::Movable if self.pointers.is_empty() => Mobility::Pinned,
            freedom => freedom,
        }
    }

    pub fn restrict(&mut self, freedom: Mobility) {
        self.freedom = self.freedom.max(freedom);
    }

    /// Why it keeps all its entries, if so.
    pub fn obstacle(&self) -> Option<&'static str> {
        if self.container.layout == Layout::UnknownFatbin {
            Some("its container has a version or an entry of an unknown kind")
        } else if self.freedom == Mobility::Untouchable {
            Some("the library refers to a place inside its container")
        } else {
            None
        }
    }
}

impl CodeSection {
    pub fn offset_of(&self, address: u64) -> u64 {
        self.section.offsets().start + (address - self.section.addresses().start)
    }

    /// `reference` starts in this section, or at its end.
    pub fn take_note_of(&mut self, reference: &Reference) {
        let target = &reference.target;
        let following = self
            .containers
            .partition_point(|placed| placed.address <= target.start);
        if let Some(placed) = self.containers[..following].last_mut() {
            match &reference.kind {
                Kind::Label if target.start == placed.address => {
                    placed.restrict(Mobility::Anchored)
                }
                Kind::Pointer(pointer) if target.start == placed.address => {
                    placed.pointers.push(pointer.clone())
                }
                _ if (placed.address + 1..placed.addresses().end).contains(&target.start) => {
                    placed.restrict(Mobility::Untouchable)
                }
                // Its start, or its end.
                _ => placed.restrict(Mobility::Pinned),
            }
        }
        let later = self.containers[following..].iter_mut();
        for placed in later.take_while(|placed| placed.address < target.end) {
            placed.restrict(Mobility::Pinned);
        }
    }
}
