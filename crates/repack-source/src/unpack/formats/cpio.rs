//! cpio archives, bare or as the payload of an RPM.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use crate::unpack::tree::Tree;

const TYPE_BITS: u32 = 0o170_000;
const FOLDER: u32 = 0o040_000;
const SYMLINK: u32 = 0o120_000;
const REGULAR: u32 = 0o100_000;
const MAX_NAME_BYTES: u64 = 1 << 16;
const TRAILER: &str = "TRAILER!!!";

#[derive(Debug, Clone)]
pub(super) struct Member {
    pub path: PathBuf,
    pub mode: u32,
    pub modified: u64,
    /// Of the contents that follow the header.
    pub size: u64,
    /// Only for a file that has several names.
    pub inode: Option<Inode>,
    /// The checksum of the `070702` format.
    pub byte_sum: Option<u32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Inode {
    pub device: u64,
    pub number: u64,
}

impl Member {
    pub fn is_regular(&self) -> bool {
        self.mode & TYPE_BITS == REGULAR
    }

    pub fn is_symlink(&self) -> bool {
        self.mode & TYPE_BITS == SYMLINK
    }
}

pub(super) fn has_magic(start: &[u8]) -> bool {
    start.starts_with(b"07070") || matches!(start, [0xc7, 0x71, ..] | [0x71, 0xc7, ..])
}

/// `described` gives the file at a position in the RPM's header, which is all that a `07070X` entry says.
pub(super) fn unpack(
    input: impl Read,
    described: impl Fn(usize) -> io::Result<Member>,
    tree: &Tree,
) -> io::Result<()> {
    // The limit only serves to count the bytes read.
    let mut input = input.take(u64::MAX);
    let mut hard_links = HardLinks::default();
    loop {
        let mut magic = [0; 6];
        input.read_exact(&mut magic)?;
        let member = match &magic {
            b"070701" => Member {
                byte_sum: None,
                ..read_new_header(&mut input)?
            },
            b"070702" => read_new_header(&mut input)?,
            b"070707" => read_portable_header(&mut input)?,
            b"07070X" => described(number(&mut input, 8, 16)? as usize)?,
            [0xc7, 0x71, ..] | [0x71, 0xc7, ..] => {
                return Err(io::Error::other("binary cpio is not supported"));
            }
            _ => {
                let magic = magic.escape_ascii();
                let cause = format!("a cpio entry has the unknown format `{magic}`");
                return Err(io::Error::other(cause));
            }
        };
        if member.path.as_os_str() == TRAILER {
            return hard_links.finish(tree);
        }
        let alignment = if &magic == b"070707" { 1 } else { 4 };
        skip_padding(&mut input, alignment)?;
        let mut contents = (&mut input).take(member.size);
        match member.mode & TYPE_BITS {
            FOLDER => tree.folder(&member.path)?,
            SYMLINK => tree.symlink_from(&member.path, &mut contents)?,
            REGULAR => write_checked(&member, &mut contents, &mut hard_links, tree)?,
            // Devices, pipes and sockets have no place in a package.
            _ => {}
        }
        io::copy(&mut contents, &mut io::sink())?;
        if contents.limit() > 0 {
            let cause = format!("it ends in the middle of `{}`", member.path.display());
            return Err(io::Error::other(cause));
        }
        skip_padding(&mut input, alignment)?;
    }
}

fn write_checked(
    member: &Member,
    contents: &mut io::Take<impl Read>,
    hard_links: &mut HardLinks,
    tree: &Tree,
) -> io::Result<()> {
    let Some(expected) = member.byte_sum.filter(|_| member.size > 0) else {
        return hard_links.write(member, contents, tree);
    };
    let mut summed = Summed {
        input: &mut *contents,
        sum: 0,
    };
    hard_links.write(member, &mut summed, tree)?;
    // A file that is cut short gets a better message from the caller.
    if summed.sum != expected && contents.limit() == 0 {
        let cause = format!("`{}` does not match its checksum", member.path.display());
        return Err(io::Error::other(cause));
    }
    Ok(())
}

struct Summed<R> {
    input: R,
    sum: u32,
}

impl<R: Read> Read for Summed<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.input.read(buffer)?;
        for byte in &buffer[..length] {
            self.sum = self.sum.wrapping_add(u32::from(*byte));
        }
        Ok(length)
    }
}

fn skip_padding(input: &mut io::Take<impl Read>, alignment: u64) -> io::Result<()> {
    let position = u64::MAX - input.limit();
    let padding = position.next_multiple_of(alignment) - position;
    input.read_exact(&mut [0; 4][..padding as usize])
}

fn number(input: &mut impl Read, digits: usize, radix: u32) -> io::Result<u64> {
    let text = &mut [0; 11][..digits];
    input.read_exact(text)?;
    u64::from_str_radix(&String::from_utf8_lossy(text), radix)
        .map_err(|_| io::Error::other("a cpio header is damaged"))
}

fn read_name(input: &mut impl Read, length: u64) -> io::Result<PathBuf> {
    if length > MAX_NAME_BYTES {
        let cause = "an entry's name is over the limit of 64 KiB";
        return Err(io::Error::other(cause));
    }
    let mut bytes = vec![0; length as usize];
    input.read_exact(&mut bytes)?;
    let name = bytes.split(|byte| *byte == 0).next().unwrap_or_default();
    Ok(OsStr::from_bytes(name).into())
}

fn read_new_header(input: &mut impl Read) -> io::Result<Member> {
    let mut fields = [0; 13];
    for field in &mut fields {
        *field = number(input, 8, 16)?;
    }
    let [
        inode,
        mode,
        _,
        _,
        names,
        modified,
        size,
        major,
        minor,
        _,
        _,
        name_length,
        byte_sum,
    ] = fields;
    Ok(Member {
        path: read_name(input, name_length)?,
        mode: mode as u32,
        modified,
        size,
        inode: (names > 1).then_some(Inode {
            device: major << 32 | minor,
            number: inode,
        }),
        byte_sum: Some(byte_sum as u32),
    })
}

fn read_portable_header(input: &mut impl Read) -> io::Result<Member> {
    let mut fields = [0; 10];
    for (field, digits) in fields.iter_mut().zip([6, 6, 6, 6, 6, 6, 6, 11, 6, 11]) {
        *field = number(input, digits, 8)?;
    }
    let [_, _, mode, _, _, _, _, modified, name_length, size] = fields;
    Ok(Member {
        path: read_name(input, name_length)?,
        mode: mode as u32,
        modified,
        size,
        // Here every name of a file carries the contents.
        inode: None,
        byte_sum: None,
    })
}

/// Of the names of one file only one carries the contents, usually the last.
#[derive(Default)]
struct HardLinks {
    written: HashMap<Inode, PathBuf>,
    waiting: HashMap<Inode, Vec<PathBuf>>,
}

impl HardLinks {
    fn write(&mut self, member: &Member, contents: impl Read, tree: &Tree) -> io::Result<()> {
        let path = &member.path;
        // A name that waits is an empty file, and stays one if no contents come.
        tree.file(path, member.mode, Some(member.modified), contents)?;
        let Some(inode) = member.inode else {
            return Ok(());
        };
        if member.size > 0 {
            self.written.insert(inode, path.clone());
        } else {
            self.waiting.entry(inode).or_default().push(path.clone());
        }
        Ok(())
    }

    fn finish(self, tree: &Tree) -> io::Result<()> {
        for (inode, original) in &self.written {
            for name in self.waiting.get(inode).into_iter().flatten() {
                tree.hard_link(name, original)?;
            }
        }
        Ok(())
    }
}
