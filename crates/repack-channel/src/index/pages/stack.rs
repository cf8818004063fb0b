//! What a page says of a stack beyond what it says of any package.

use serde::Serialize;

use super::facts::{Fields, is_web_address};
use super::graph::InGraph;
use crate::entry::name_in;
use crate::index::listed::Listed;
use crate::names::{PAGES, file_name};
use crate::stack::stack_changes;
use crate::variant::{is_imported, lineage_of};

/// A package that the stack pins.
#[derive(Hash, Serialize)]
pub(super) struct Project<'a> {
    name: &'a str,
    version: &'a str,
    /// Whether it has a page here.
    is_here: bool,
    origin: String,
}

pub(super) fn projects<'g>(stack: InGraph<'g, '_>) -> Vec<Project<'g>> {
    let project = |((spec, here), is_listed): ((&'g str, Option<&Listed>), bool)| {
        let (name, pin) = spec.split_once(" ==").unwrap_or((name_in(spec), ""));
        let (version, build) = pin
            .split_once(' ')
            .unwrap_or((spec[name.len()..].trim(), ""));
        let origin = match (here, is_imported(build)) {
            (Some(package), true) => {
                let sources = package
                    .origin()
                    .map(|origin| origin.sources)
                    .unwrap_or_default();
                match sources.first().and_then(|source| source.url.as_deref()) {
                    Some(url) if is_web_address(url) => {
                        format!("converted from {}", file_name(url))
                    }
                    _ => "a converted wheel".into(),
                }
            }
            (None, _) if is_listed => "in this channel; its page says what it lacks".into(),
            (None, true) => "a wheel; missing here".into(),
            (Some(_), false) => "a conda package in this channel".into(),
            (None, false) => "a conda package in another channel".into(),
        };
        Project {
            name,
            version,
            is_here: is_listed,
            origin,
        }
    };
    stack
        .depends()
        .zip(stack.are_listed())
        .filter(|((spec, _), _)| !spec.starts_with("__"))
        .map(project)
        .collect()
}

#[derive(Serialize)]
pub(super) struct Changes<'a> {
    since: &'a str,
    lines: Vec<String>,
}

/// Since the version before it for that platform and Python. `all` are the stack's builds, the newest first.
pub(super) fn changes<'a>(stack: &Listed, all: &[&'a Listed<'a>]) -> Option<Changes<'a>> {
    fn python<'b>(stack: &'b Listed) -> (&'b str, &'b str) {
        (
            stack.subdir,
            lineage_of(stack.build(), stack.record.build_number).0,
        )
    }
    let newer = all.partition_point(|other| other.recency().version >= stack.recency().version);
    let before = all[newer..]
        .iter()
        .find(|other| python(other) == python(stack))?;
    let [old, new] = [*before, stack].map(|stack| Fields::of(stack).depends);
    let lines = stack_changes(&old, &new)
        .iter()
        .map(ToString::to_string)
        .collect();
    Some(Changes {
        since: &before.record.version,
        lines,
    })
}

/// Installers take a lock file only by a name of the form `pylock.NAME.toml`, with no further dot.
pub(in crate::index) fn lock_file_key(stack: &Listed) -> String {
    let (_, stem) = stack.extension_and_stem();
    format!(
        "{PAGES}/pylock.{}-{}.toml",
        stem.replace('.', "+"),
        stack.subdir
    )
}
