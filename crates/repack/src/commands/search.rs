//! `repack search`.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};
use rattler_conda_types::MatchSpec;
use repack_channel::{Contents, Entry, IndexReader, parse_spec};
use repack_error::Hinted;
use repack_gpu::{Gpu, Gpus, Support};
use serde::Serialize;

use super::gpus::GpuOption;
use super::location::Location;
use crate::context::Context;
use crate::output::{self, count, joined, size};

#[derive(clap::Args)]
#[command(mut_arg("names", |gpu| gpu.help("Only packages with code that all these GPUs run: h100, sm_90, gfx90a or native")))]
pub struct Args {
    /// A folder, s3://BUCKET/PREFIX or a URL
    channel: Location,
    /// Such as cudnn, 'cudnn >=9' or 'libcu*'
    #[arg(value_parser = parse_spec)]
    spec: Option<MatchSpec>,
    /// Only packages that hold or need this library; libz.so also finds libz.so.1
    #[arg(long, value_name = "SONAME")]
    library: Option<String>,
    #[command(flatten)]
    gpu: GpuOption,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// Serialized, it is the JSON that other programs read.
#[derive(Serialize)]
struct Found<'a> {
    name: &'a str,
    version: String,
    build: &'a str,
    build_number: u64,
    subdir: &'a str,
    file: &'a str,
    size: Option<u64>,
    sha256: Option<String>,
    /// All three are `None` if the index does not tell.
    holds: Option<&'a BTreeSet<String>>,
    needs: Option<&'a BTreeSet<String>>,
    runs_on: Option<Vec<String>>,
    /// Why it was found, for people.
    #[serde(skip)]
    reasons: Vec<String>,
}

struct Question<'a> {
    library: Option<&'a str>,
    gpus: Gpus,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let question = Question {
        library: args.library.as_deref(),
        gpus: args.gpu.gpus(context)?,
    };
    let reader = args.channel.reader(context)?;
    let mut entries = args.channel.entries(&reader)?;
    let is_named = |entry: &Entry| args.spec.as_ref().is_none_or(|spec| entry.matches(spec));
    entries.retain(|entry| entry.is_live() && is_named(entry));
    entries.sort_by(|a, b| (a.name(), a.recency()).cmp(&(b.name(), b.recency())));
    let contents = read_contents(&reader, &entries, &question)?;

    let mut found = Vec::new();
    let mut unknown = 0;
    for entry in &entries {
        let contents = contents.get(&entry.key);
        let reasons = match contents {
            _ if !question.is_about_contents() => Some(Vec::new()),
            Some(contents) => question.reasons_in(contents),
            None => {
                unknown += 1;
                None
            }
        };
        found.extend(reasons.map(|reasons| Found::new(entry, contents, reasons)));
    }
    if unknown > 0 {
        let unknown = count(unknown, "package");
        output::warning(format!(
            "skipped {unknown} whose binaries the index does not describe"
        ));
    }
    if args.json {
        return Ok(output::json(&found)?);
    }
    if found.is_empty() {
        output::message("No package matches.");
    }
    Ok(output::table(found.iter().map(Found::row))?)
}

/// By key.
fn read_contents(
    reader: &IndexReader,
    entries: &[Entry],
    question: &Question,
) -> Result<BTreeMap<String, Contents>> {
    let mut all = BTreeMap::new();
    for subdir in BTreeSet::from_iter(entries.iter().map(Entry::subdir)) {
        let by_file = reader.contents(subdir)?;
        if by_file.is_none() && question.is_about_contents() {
            bail!(Hinted::new(
                format!("the index of {subdir} does not describe the packages' binaries"),
                "run `repack index` on the channel's folder or bucket"
            ));
        }
        for (file, contents) in by_file.into_iter().flatten() {
            all.insert(format!("{subdir}/{file}"), contents);
        }
    }
    Ok(all)
}

/// Windows ignores case, and a Linux user often leaves the version out.
fn is_library(name: &str, wanted: &str) -> bool {
    let is_open_ended = wanted.ends_with('*');
    let wanted = wanted.trim_end_matches('*');
    name.split_at_checked(wanted.len())
        .is_some_and(|(start, rest)| {
            start.eq_ignore_ascii_case(wanted)
                && (is_open_ended || rest.is_empty() || rest.starts_with('.'))
        })
}

impl Question<'_> {
    fn is_about_contents(&self) -> bool {
        self.library.is_some() || !self.gpus.is_empty()
    }

    /// `None` if the package is no answer.
    fn reasons_in(&self, contents: &Contents) -> Option<Vec<String>> {
        let mut reasons = Vec::new();
        if let Some(wanted) = self.library {
            let binaries = &contents.binaries;
            for (verb, names) in [("holds", &binaries.holds), ("needs", &binaries.needs)] {
                let matching = names.iter().filter(|name| is_library(name, wanted));
                reasons.extend(matching.map(|name| format!("{verb} {name}")));
            }
            if reasons.is_empty() {
                let name = contents
                    .other_names
                    .iter()
                    .find(|name| is_library(name, wanted))?;
                reasons.push(format!("holds {name}"));
            }
        }
        for gpu in self.gpus.iter() {
            reasons.push(match contents.support_for(gpu) {
                Support::MachineCode => format!("runs on {gpu}"),
                Support::Ptx => format!("runs on {gpu} through PTX"),
                Support::Missing | Support::NotConcerned => return None,
            });
        }
        Some(reasons)
    }
}

impl<'a> Found<'a> {
    fn new(entry: &'a Entry, contents: Option<&'a Contents>, reasons: Vec<String>) -> Self {
        let runs_on = |contents: &Contents| {
            let served = Gpu::known().filter(|gpu| contents.support_for(gpu).has_code());
            served.map(Gpu::to_string).collect()
        };
        Self {
            name: entry.name(),
            version: entry.record.version.to_string(),
            build: entry.record.build.as_str(),
            build_number: entry.record.build_number,
            subdir: entry.subdir(),
            file: entry.file(),
            size: entry.record.size,
            sha256: entry.sha256(),
            holds: contents.map(|contents| &contents.binaries.holds),
            needs: contents.map(|contents| &contents.binaries.needs),
            runs_on: contents.map(runs_on),
            reasons,
        }
    }

    fn row(&self) -> String {
        let size = self.size.map(size).unwrap_or_default();
        let reasons = joined(&self.reasons, ", ");
        let cells = [
            self.name,
            &self.version,
            self.build,
            self.subdir,
            &size,
            &reasons,
        ];
        cells.join("\t").trim_end().to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_library_is_found_with_or_without_its_version() {
        for wanted in ["libz.so.1", "libz.so", "libz", "LIBZ.so", "li*"] {
            assert!(is_library("libz.so.1", wanted), "{wanted}");
        }
        for name in ["libz.so.12", "libzstd.so.1", "libz.so", "libz.so.é"] {
            assert!(!is_library(name, "libz.so.1"), "{name}");
        }
    }
}
