//! `repack scan`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};
use jiff::Timestamp;
use repack_advisories::Advisories;
use repack_channel::Entry;
use repack_error::Hinted;
use repack_policy::{Scan, Vulnerability};
use repack_select::Wanted;
use serde::Serialize;

use super::download::NamedFile;
use super::location::Location;
use crate::context::Context;
use crate::network::Network;
use crate::output::{self, count, joined};

/// OSV gains records for PyPI nearly every day.
const STALE_DAYS: i64 = 30;

#[derive(clap::Args)]
pub struct Args {
    /// A folder, s3://BUCKET/PREFIX or a URL
    channel: Location,
    /// Specs or file names; a stack stands for all that it contains [default: every package]
    #[arg(value_name = "SPEC")]
    wanted: Vec<Wanted>,
    /// OSV records, such as OSV's PyPI/all.zip or a copy of pypa/advisory-database
    #[arg(long, value_name = "ZIP|FOLDER|URL")]
    advisories: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    scan: Scan<'a>,
    /// Whether a server's policy may have hidden packages from the scan.
    filtered: bool,
    advisories: Source,
}

#[derive(Serialize)]
struct Source {
    count: usize,
    passed_over: usize,
    newest: Option<Timestamp>,
    age_days: Option<i64>,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let channel = &args.channel;
    let reader = channel.reader(context)?.unfiltered();
    let entries = reader
        .entries_with_yanked()
        .with_context(|| channel.to_string())?;
    channel.report_hidden(&reader, entries.len())?;
    if let Some(unknown) = args
        .wanted
        .iter()
        .find(|wanted| !entries.iter().any(|entry| wanted.matches(entry)))
    {
        bail!(Hinted::new(
            format!("no package in {channel} matches `{unknown}`"),
            "`repack search` shows what a channel has"
        ));
    }
    let advisories = read_advisories(&args.advisories, context)?;
    let projects = channel.projects(&reader, &entries)?;
    let is_described = projects.is_some();
    let projects = projects.unwrap_or_default();
    let is_wanted = |entry: &Entry| {
        args.wanted.is_empty() || args.wanted.iter().any(|wanted| wanted.matches(entry))
    };
    let scan = Scan::new(&entries, is_wanted, &projects, &advisories);
    if !is_described && scan.unmatched.len() == scan.scanned {
        bail!(Hinted::new(
            format!("the index of {channel} does not say which Python projects its packages hold"),
            "run `repack index` on its folder or bucket, or mirror the packages and scan the mirror"
        ));
    }
    let report = Report {
        scan,
        filtered: reader.was_filtered(),
        advisories: Source {
            count: advisories.count(),
            passed_over: advisories.passed_over,
            newest: advisories.newest,
            age_days: advisories
                .newest
                .map(|newest| Timestamp::now().duration_since(newest).as_hours().max(0) / 24),
        },
    };
    if args.json {
        output::json(&report)?;
    } else {
        let yanked = entries.iter().filter(|entry| !entry.is_live());
        let yanked = BTreeSet::from_iter(yanked.map(|entry| entry.key.as_str()));
        for finding in &report.scan.findings {
            output::data(describe(finding, &yanked))?;
        }
    }
    summarize(&report);
    match report.scan.findings.len() {
        0 => output::message("No known vulnerabilities."),
        1 => bail!("1 advisory applies"),
        number => bail!("{number} advisories apply"),
    }
    Ok(())
}

fn read_advisories(place: &Path, context: &Context) -> Result<Advisories> {
    let file = NamedFile::fetch(place, &Network::default(), context)?;
    Ok(Advisories::read(
        &file.path,
        &repack_http::redact(&place.to_string_lossy()),
    )?)
}

fn describe(
    Vulnerability { advisory, affected }: &Vulnerability,
    yanked: &BTreeSet<&str>,
) -> String {
    let mut lines = vec![format!("{} ({})", advisory.id, advisory.rating())];
    if !advisory.aliases.is_empty() {
        lines[0] += &format!(", also {}", joined(&advisory.aliases, ", "));
    }
    lines.extend((!advisory.summary.is_empty()).then(|| format!("  {}", advisory.summary)));
    let marked = |key: &str| {
        if yanked.contains(key) {
            format!("{key} (yanked)")
        } else {
            key.to_owned()
        }
    };
    for release in affected {
        let fix = release
            .fixed
            .as_ref()
            .map_or("no fix is known".into(), |version| {
                format!("fixed in {version}")
            });
        lines.push(format!("  {} {}: {fix}", release.project, release.version));
        if release.packages.is_empty() {
            lines.push("    package: in another channel".into());
        }
        lines.extend(
            release
                .packages
                .iter()
                .map(|key| format!("    package: {}", marked(key))),
        );
        lines.extend(
            release
                .stacks
                .iter()
                .map(|key| format!("    stack:   {}", marked(key))),
        );
    }
    lines.join("\n") + "\n"
}

fn summarize(
    Report {
        scan, advisories, ..
    }: &Report,
) {
    output::message(format!(
        "Scanned {}; {} could not be matched to a PyPI project, and went unchecked.",
        count(scan.scanned, "package"),
        scan.unmatched.len()
    ));
    let age = match advisories.newest.zip(advisories.age_days) {
        Some((newest, days)) => format!(
            "the newest is of {}, {} old",
            newest.strftime("%Y-%m-%d"),
            count(days as usize, "day")
        ),
        None => "they have no dates, so their age is unknown".into(),
    };
    output::message(format!("Advisories: {}; {age}.", advisories.count));
    if advisories.passed_over > 0 {
        output::message(format!(
            "Passed over {} without a version of a PyPI project.",
            count(advisories.passed_over, "record")
        ));
    }
    if advisories.age_days.is_some_and(|days| days > STALE_DAYS) {
        output::warning("later vulnerabilities are missing; get the advisories again");
    }
}
