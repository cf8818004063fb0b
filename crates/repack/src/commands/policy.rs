//! `--policy`, for the commands that add packages to a channel.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context as _, Result, bail};
use repack_channel::Entry;
use repack_error::Hinted;
use repack_policy::{Candidate, Denial, Policy, Rule};

use super::location::Location;
use crate::context::Context;
use crate::output::{self, count};

#[derive(clap::Args)]
pub struct PolicyOption {
    /// Write nothing if this policy denies any of the packages
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
}

impl PolicyOption {
    pub fn read(&self) -> Result<Option<Policy>> {
        let policy = self.policy.as_deref().map(Policy::read).transpose()?;
        if policy
            .as_ref()
            .is_some_and(|policy| policy.has(Rule::MinAge))
        {
            output::note(
                "",
                "skipped the policy's `min-age`, which only a proxy applies",
            );
        }
        Ok(policy)
    }
}

/// For a dry run. Only an upload shows what a server's policy makes of a package.
pub fn note_servers_policy(destination: &Location) {
    if destination.url().is_some() {
        output::note(
            "",
            "skipped the server's own policy, if it has one; to try that, give its file with --policy",
        );
    }
}

/// A row for each of the `denied`, by key, and for each of `entries` that cannot do without them.
pub fn consequences(denied: &BTreeMap<&str, Denial>, entries: &[Entry]) -> Vec<String> {
    let dependents = repack_select::dependents_of(entries, &denied.keys().copied().collect());
    let denied = denied
        .iter()
        .map(|(key, denial)| format!("denied\t{key}\t{denial}"));
    let dependents = dependents
        .iter()
        .map(|(key, spec)| format!("uninstallable\t{key}\tit needs `{spec}`"));
    denied.chain(dependents).collect()
}

/// Fails if `policy` denies any of the `candidates` for `destination`. A dry run gives the details as its data.
pub fn enforce(
    policy: &Policy,
    candidates: &[Candidate],
    destination: &Location,
    dry_run: bool,
    context: &Context,
) -> Result<()> {
    let denials = candidates
        .iter()
        .filter_map(|candidate| Some((candidate.entry.key.as_str(), policy.judge(candidate)?)));
    let denied = BTreeMap::from_iter(denials);
    if denied.is_empty() {
        output::message(format!(
            "The policy allows {}.",
            count(candidates.len(), "package")
        ));
        return Ok(());
    }
    let reader = destination.destination_reader(context)?;
    let mut entries = destination
        .entries_if_any(&reader)
        .with_context(|| destination.to_string())?;
    entries.extend(candidates.iter().map(|candidate| candidate.entry.clone()));
    let rows = consequences(&denied, &entries);
    let mut cause = format!(
        "the policy denies {} of {}, so nothing is written",
        denied.len(),
        count(candidates.len(), "package")
    );
    if dry_run {
        output::table(rows)?;
    } else {
        cause.extend(
            rows.iter()
                .map(|row| format!("\n  {}", row.replacen('\t', " ", 1).replacen('\t', ": ", 1))),
        );
    }
    bail!(Hinted::new(
        cause,
        "ask for releases that it allows, or add an exception under `except`"
    ))
}
