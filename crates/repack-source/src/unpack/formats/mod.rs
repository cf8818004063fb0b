//! The archive formats. Each has a file of its own, and an entry in [`FORMATS`].

mod deb;
mod format;
mod rpm;
mod seven_zip;
mod tar;
mod zip;

pub(super) use format::{Archive, Format};

const FORMATS: &[Format] = &[
    deb::FORMAT,
    rpm::FORMAT,
    seven_zip::FORMAT,
    tar::FORMAT,
    zip::FORMAT,
];

/// `None` for a file that is no archive.
pub(super) fn by_name(name: &str) -> Option<&'static Format> {
    let name = name.to_lowercase();
    FORMATS
        .iter()
        .find(|format| format.suffixes.iter().any(|suffix| name.ends_with(suffix)))
}
