//! Finding the containers in a section of a file.

use std::fs::File;
use std::ops::Range;

use repack_elf::bytes::skip_zeros;

use super::container::{Container, Vendor};
use super::{bundle, compressed, fatbin};
use crate::target::GpuTarget;

const DAMAGED: &str = "its GPU code is damaged or in an unknown layout";

/// Those of one section.
#[derive(Debug, Default)]
pub struct Containers {
    pub(crate) found: Vec<Container>,
    /// Why the section could not be read to its end.
    pub problem: Option<&'static str>,
}

impl Containers {
    /// They lie one after another in `section`, with zeros between them.
    pub fn read(file: &File, section: Range<u64>, vendor: Vendor) -> Self {
        let mut containers = Self::default();
        let mut rest = section;
        loop {
            let next = match skip_zeros(file, &rest) {
                Ok(None) => return containers,
                Ok(Some(start)) => Container::read(file, &(start..rest.end), vendor),
                Err(_) => None,
            };
            let Some(container) = next else {
                containers.problem = Some(DAMAGED);
                return containers;
            };
            rest.start = container.range.end;
            containers.found.push(container);
        }
    }

    pub fn targets(&self) -> impl Iterator<Item = &GpuTarget> {
        self.found.iter().flat_map(Container::targets)
    }
}

impl Container {
    /// The one at the start of `rest`, if a whole one is there.
    pub fn read(file: &File, rest: &Range<u64>, vendor: Vendor) -> Option<Self> {
        match vendor {
            Vendor::Nvidia => fatbin::read(file, rest),
            Vendor::Amd => bundle::read(file, rest).or_else(|| compressed::read(file, rest)),
        }
    }
}
