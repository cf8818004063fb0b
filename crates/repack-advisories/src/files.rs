//! Reading the records in a zip file, a folder or one file. Any that cannot be read is an error.

use std::fmt::Display;
use std::io::{self, Read};
use std::path::Path;

use rayon::prelude::*;
use repack_error::Hinted;
use repack_text::decode_text;
use zip::ZipArchive;

use crate::record::{Record, Stored};

pub(crate) const WHERE_FROM: &str =
    "give OSV's PyPI/all.zip, or a folder of OSV records in JSON or YAML";
/// macOS's zip adds the first, and pypa/advisory-database keeps its notes in the second.
const NO_RECORDS: [&str; 2] = ["__MACOSX", "triage"];

/// Parsing between two members would leave records in the room of each inflater, which glibc then cannot reuse.
const MEMBERS_AT_ONCE: usize = 256;

pub(crate) fn unusable(place: impl Display, cause: impl Display, hint: &str) -> io::Error {
    io::Error::other(Hinted::new(format!("{place}: {cause}"), hint))
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|own| {
        extensions
            .iter()
            .any(|known| own.eq_ignore_ascii_case(known))
    })
}

fn is_record(path: &Path) -> bool {
    has_extension(path, &["json", "yaml", "yml"])
}

fn is_passed_over(name: &str) -> bool {
    (name.starts_with('.') && name != ".") || NO_RECORDS.contains(&name)
}

fn parse(place: &str, bytes: &[u8]) -> io::Result<Option<Record>> {
    let damaged = |cause: &dyn Display| {
        unusable(
            place,
            cause,
            "each file must be one OSV record; correct it, or get the advisories again",
        )
    };
    let text = decode_text(bytes).map_err(|error| damaged(&error))?;
    let stored: Stored = match has_extension(Path::new(place), &["json"]) {
        true => serde_json::from_str(&text).map_err(|error| damaged(&error))?,
        false => serde_yaml::from_str(&text).map_err(|error| damaged(&error))?,
    };
    stored.into_record().map_err(|cause| damaged(&cause))
}

fn read_folder(folder: &Path) -> io::Result<Vec<Record>> {
    let walk = walkdir::WalkDir::new(folder).follow_links(true).into_iter();
    let mut records = Vec::new();
    let mut files = Vec::new();
    for entry in walk.filter_entry(|entry| {
        entry.depth() == 0 || !is_passed_over(&entry.file_name().to_string_lossy())
    }) {
        let entry = entry.map_err(|error| unusable(folder.display(), error, WHERE_FROM))?;
        match entry.path() {
            path if path.is_dir() => {}
            path if has_extension(path, &["zip"]) => {
                records.extend(read_zip(path, &path.display().to_string())?)
            }
            path if is_record(path) => files.push(path.to_owned()),
            _ => {}
        }
    }
    let read = files
        .par_iter()
        .map(|path| parse(&path.display().to_string(), &fs_err::read(path)?));
    records.extend(
        read.filter_map(Result::transpose)
            .collect::<io::Result<Vec<_>>>()?,
    );
    Ok(records)
}

fn read_zip(path: &Path, shown: &str) -> io::Result<Vec<Record>> {
    let damaged = |cause: &dyn Display| unusable(shown, cause, WHERE_FROM);
    let file = io::BufReader::new(fs_err::File::open(path)?);
    let mut archive = ZipArchive::new(file).map_err(|error| damaged(&error))?;
    let mut members = (0..archive.len()).map(move |position| {
        let mut member = archive
            .by_index(position)
            .map_err(|error| damaged(&error))?;
        let name = member.name().map_err(|error| damaged(&error))?.into_owned();
        let mut bytes = Vec::new();
        member
            .read_to_end(&mut bytes)
            .map_err(|error| damaged(&error))?;
        Ok((name, bytes))
    });
    let mut records = Vec::new();
    while members.len() > 0 {
        let mut batch = members
            .by_ref()
            .take(MEMBERS_AT_ONCE)
            .collect::<io::Result<Vec<_>>>()?;
        batch
            .retain(|(name, _)| is_record(Path::new(name)) && !name.split('/').any(is_passed_over));
        let parsed = batch
            .par_iter()
            .map(|(name, bytes)| parse(&format!("{shown}: {name}"), bytes));
        records.extend(
            parsed
                .filter_map(Result::transpose)
                .collect::<io::Result<Vec<_>>>()?,
        );
    }
    Ok(records)
}

/// Without the withdrawn ones. `shown` is what the user has called `path`.
pub(crate) fn read(path: &Path, shown: &str) -> io::Result<Vec<Record>> {
    if !path.exists() {
        return Err(unusable(
            shown,
            "there is no such file or folder",
            WHERE_FROM,
        ));
    }
    match path.is_dir() || is_record(path) {
        true => read_folder(path),
        false => read_zip(path, shown),
    }
}
