//! Whether two packages of one name are the same to their users.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use repack_digest::Algorithm;
use serde_json::Value;

use crate::changes::{change, changed_files, paired};
use crate::error::Error;
use crate::paths::ListedFile;
use crate::read::{Info, each_entry, open_conda, payload_member};

/// Compared field by field, so that the message can name the field.
const DESCRIPTIONS: [&str; 4] = [
    "index.json",
    "about.json",
    "run_exports.json",
    "hash_input.json",
];
/// These restate the file list, or describe the build and not its result.
const NOT_COMPARED: [&str; 6] = [
    "paths.json",
    "files",
    "has_prefix",
    "recipe/",
    "repack/",
    "used_build_tool.json",
];

const TEST_LIST: &str = "tests/tests.yaml";

/// What `paths.json` does not say about an entry.
#[derive(PartialEq)]
struct Attributes {
    is_executable: bool,
    link_target: Option<PathBuf>,
}

/// A line for each way in which `now` departs from `before`. Their dates and compression do not count.
pub fn differences(before: &Path, now: &Path) -> Result<Vec<String>, Error> {
    let old = Info::read(before)?;
    let new = Info::read(now)?;
    let mut differences = Vec::new();
    for name in DESCRIPTIONS {
        for (field, before, after) in paired(&fields(&old, name)?, &fields(&new, name)?) {
            // Earlier releases gave a recipe's packages none.
            if field == "purls" && before.is_none() {
                continue;
            }
            differences.extend(change(
                &format!("`{field}` in info/{name}"),
                before.map(Value::to_string),
                after.map(Value::to_string),
            ));
        }
    }
    differences.extend(changed_files(
        "",
        &listed_files(&old)?,
        &listed_files(&new)?,
    ));
    let mut other = [other_info(before)?, other_info(now)?];
    // The first release stored a recipe.yaml's tests in conda-build's form.
    if !other[0].contains_key(TEST_LIST) && other[1].contains_key(TEST_LIST) {
        for hashes in &mut other {
            hashes.retain(|name, _| !name.starts_with("test/") && !name.starts_with("tests/"));
        }
    }
    differences.extend(changed_files("info/", &other[0], &other[1]));
    // This decodes both payloads, so it comes last.
    if differences.is_empty() && payload_checksum(before)? != payload_checksum(now)? {
        differences = changed_files(
            "the mode or link target of ",
            &attributes(before)?,
            &attributes(now)?,
        );
    }
    Ok(differences)
}

fn fields(info: &Info, name: &str) -> Result<BTreeMap<String, Value>, Error> {
    let mut fields: BTreeMap<String, Value> = info.json(name)?.unwrap_or_default();
    fields.retain(|field, value| field != "timestamp" && !value.is_null());
    Ok(fields)
}

fn listed_files(info: &Info) -> Result<BTreeMap<String, ListedFile>, Error> {
    let entries = info.paths()?.into_iter().flatten();
    Ok(entries.map(|entry| (entry.path.clone(), entry)).collect())
}

/// The hashes of the tests, the licences and the like.
fn other_info(package: &Path) -> Result<BTreeMap<String, String>, Error> {
    let is_left_out = |name: &str| {
        let matches =
            |entry: &&str| name == *entry || (entry.ends_with('/') && name.starts_with(entry));
        DESCRIPTIONS.iter().chain(&NOT_COMPARED).any(matches)
    };
    let mut hashes = BTreeMap::new();
    each_entry(package, false, |name, entry| {
        if let Some(name) = name.strip_prefix("info/").filter(|name| !is_left_out(name)) {
            hashes.insert(name.to_owned(), Algorithm::Sha256.of_stream(entry)?.hex);
        }
        Ok(())
    })?;
    Ok(hashes)
}

/// The CRC and size of the compressed payload, which are equal where a rebuild has reused it.
fn payload_checksum(package: &Path) -> Result<(u32, u64), Error> {
    let mut zip = open_conda(package)?;
    let member = payload_member(&mut zip)?;
    Ok((member.crc32(), member.size()))
}

fn attributes(package: &Path) -> Result<BTreeMap<String, Attributes>, Error> {
    let mut attributes = BTreeMap::new();
    each_entry(package, true, |name, entry| {
        if !name.starts_with("info/") {
            let is_executable = entry.header().mode()? & 0o100 != 0;
            let link_target = entry.link_name()?.map(PathBuf::from);
            attributes.insert(
                name.to_owned(),
                Attributes {
                    is_executable,
                    link_target,
                },
            );
        }
        Ok(())
    })?;
    Ok(attributes)
}
