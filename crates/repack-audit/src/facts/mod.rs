//! What a binary says about itself. Only headers and tables are read, never the whole file.

mod elf;
mod gpu;
mod pe;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::io::{self, Read};
use std::path::Path;

use object::read::ReadCache;

pub use gpu::GpuTarget;

use crate::system::GCC_FOR_VERSION;

/// A binary's container.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Format {
    /// Linux.
    #[default]
    Elf,
    /// Windows.
    Pe,
}

/// The facts of an executable or a shared library.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Binary {
    /// Its container.
    pub format: Format,
    /// Such as `x86_64`, `aarch64` or `ppc64le`.
    pub machine: String,
    /// Whether it is a shared library rather than a program.
    pub is_library: bool,
    /// The name that programs linked against it ask for.
    pub soname: Option<String>,
    /// The libraries that the loader must find for it.
    pub needed: Vec<String>,
    /// DT_RPATH.
    pub rpath: Option<String>,
    /// DT_RUNPATH, which makes the loader ignore every DT_RPATH.
    pub runpath: Option<String>,
    /// The GPUs that it has code for.
    pub gpu_targets: BTreeSet<GpuTarget>,
    /// Whether it takes symbols from a Python interpreter.
    pub is_python_extension: bool,
    /// Why its GPU code could not be read through, if so.
    pub gpu_problem: Option<&'static str>,
    /// Each symbol version that it requires, with one symbol that has it.
    pub(crate) versions: BTreeMap<String, String>,
    pub(crate) opens_libraries: bool,
    /// Its symbols and GPU code are found through the section table, so without one they are unknown.
    pub(crate) lacks_sections: bool,
    pub(crate) segments: Vec<Segment>,
    pub(crate) file_size: u64,
    pub(crate) search_path_slot: Option<SearchPathSlot>,
}

/// A loadable segment.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Segment {
    pub offset: u64,
    pub address: u64,
    pub file_size: u64,
    pub align: u64,
}

/// Where a file's only search path can be overwritten without touching any other string.
#[derive(Debug, Clone)]
pub(crate) struct SearchPathSlot {
    pub text_offset: u64,
    pub capacity: usize,
    /// The least significant byte of the dynamic entry's tag.
    pub tag_offset: u64,
}

/// A dotted release number.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release(Vec<u32>);

impl Release {
    /// Reads the leading numbers of `text`. Trailing zeros do not count.
    pub fn parse(text: &str) -> Option<Self> {
        let mut numbers: Vec<u32> = text
            .split('.')
            .map_while(|part| part.parse().ok())
            .collect();
        while numbers.len() > 1 && numbers.pop_if(|last| *last == 0).is_some() {}
        (!numbers.is_empty()).then_some(Self(numbers))
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            &self
                .0
                .iter()
                .map(u32::to_string)
                .collect::<Vec<_>>()
                .join("."),
        )
    }
}

/// The oldest release of a runtime that a binary works with.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Need {
    /// The release.
    pub release: Release,
    /// A versioned symbol that sets it.
    pub symbol: String,
}

impl Binary {
    /// `None` for any other file, objects and GPU code among them. A damaged binary is `InvalidData`.
    pub fn read(path: &Path) -> io::Result<Option<Self>> {
        let file = fs_err::File::open(path)?;
        let mut magic = Vec::new();
        (&file).take(5).read_to_end(&mut magic)?;
        let (data, file_size) = (ReadCache::new(file.file()), file.metadata()?.len());
        let is_windows_name = path.extension().is_some_and(|suffix| {
            ["dll", "exe", "pyd"]
                .iter()
                .any(|known| suffix.eq_ignore_ascii_case(known))
        });
        let facts = match magic[..] {
            [0x7f, b'E', b'L', b'F', 1] => {
                elf::read::<object::elf::FileHeader32<object::Endianness>>(&data, file.file())
            }
            [0x7f, b'E', b'L', b'F', _] => {
                elf::read::<object::elf::FileHeader64<object::Endianness>>(&data, file.file())
            }
            [b'M', b'Z', ..] if is_windows_name => pe::read(&data, file.file()).map(Some),
            _ => Ok(None),
        };
        let facts =
            facts.map_err(|Damaged(cause)| io::Error::new(io::ErrorKind::InvalidData, cause))?;
        Ok(facts.map(|binary| Self {
            file_size,
            ..binary
        }))
    }

    /// The entries that the loader searches for this file's own needs.
    pub fn search_path(&self) -> Vec<&str> {
        self.runpath
            .as_ref()
            .or(self.rpath.as_ref())
            .filter(|path| !path.is_empty())
            .map_or(Vec::new(), |path| path.split(':').collect())
    }

    fn floor(&self, release_of: impl Fn(&str) -> Option<Release>) -> Option<Need> {
        let need = |(version, symbol): (&String, &String)| {
            Some(Need {
                release: release_of(version)?,
                symbol: format!("{symbol}@{version}"),
            })
        };
        self.versions.iter().filter_map(need).max()
    }

    /// The oldest glibc that has its symbols.
    pub fn glibc(&self) -> Option<Need> {
        self.floor(|version| {
            Release::parse(if version == "GLIBC_ABI_DT_RELR" {
                "2.36"
            } else {
                version.strip_prefix("GLIBC_")?
            })
        })
    }

    /// The oldest GCC major whose libstdc++ has its symbols.
    pub fn libstdcxx(&self) -> Option<Need> {
        self.floor(|version| {
            GCC_FOR_VERSION
                .iter()
                .find(|(known, _)| *known == version)
                .map(|(_, gcc)| Release(vec![*gcc]))
        })
    }
}

/// The targets of all `binaries` together.
pub fn gpu_targets<'a>(binaries: impl IntoIterator<Item = &'a Binary>) -> BTreeSet<GpuTarget> {
    binaries
        .into_iter()
        .flat_map(|binary| binary.gpu_targets.iter().cloned())
        .collect()
}

struct Damaged(String);

impl From<object::read::Error> for Damaged {
    fn from(error: object::read::Error) -> Self {
        Self(error.to_string())
    }
}
