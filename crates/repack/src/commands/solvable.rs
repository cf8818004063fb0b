//! `repack verify CHANNEL --solve`.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use rattler_conda_types::{RepoDataRecord, Subdir};
use repack_channel::{Entry, INSTALLER, INTERPRETER};
use repack_env::{ChannelPriority, Error, Solver};
use repack_error::Hinted;

use super::location::Location;
use crate::context::Context;
use crate::network::Network;
use crate::output::{self, count};

pub fn check(channel: &Location, network: &Network, context: &Context) -> Result<()> {
    let mut entries = channel.entries(&channel.reader(context)?)?;
    entries.retain(Entry::is_live);
    let first = match channel {
        Location::Store(place) => place.display().to_string(),
        Location::Url(url) => url.clone(),
    };
    let session = context.session(&network.naming(channel.url()).after(first), None)?;
    let solver = session.services.environments()?.solver;
    let mut platforms =
        BTreeSet::from_iter(entries.iter().flat_map(|entry| entry.subdir().parse()));
    platforms.extend(Subdir::current());
    platforms.remove(&Subdir::NoArch);

    let phase = session
        .task
        .begin("solve", &count(entries.len(), "package"));
    // A package that is a part of one solution needs none of its own.
    let mut solved = BTreeSet::new();
    let mut faults = Vec::new();
    for entry in entries.iter().rev() {
        if entry
            .record
            .sha256
            .is_some_and(|sha256| solved.contains(&sha256))
        {
            continue;
        }
        let solve = |priority| {
            context
                .runtime
                .block_on(solve(entry, &platforms, priority, &solver))
        };
        match solve(ChannelPriority::Strict) {
            Ok(records) => {
                solved.extend(
                    records
                        .iter()
                        .filter_map(|record| record.package_record.sha256),
                );
                continue;
            }
            Err(Error::Unsolvable { .. }) => {}
            Err(error) => return Err(error.into()),
        }
        let key = &entry.key;
        match solve(ChannelPriority::Flexible) {
            Ok(_) => output::warning(format!(
                "{key} needs another channel's version of a package that an earlier channel has, so pixi, with its strict priority, cannot install it"
            )),
            Err(error @ Error::Unsolvable { .. }) => {
                faults.push(format!("{key}: {error}").replace('\n', "\n    "));
            }
            Err(error) => return Err(error.into()),
        }
    }
    for entry in entries.iter().filter(|entry| entry.name() == INTERPRETER) {
        let mut entry = entry.clone();
        entry.record.depends.push(INSTALLER.into());
        let solved = solve(&entry, &platforms, ChannelPriority::Flexible, &solver);
        match context.runtime.block_on(solved) {
            Ok(_) => {}
            Err(Error::Unsolvable { .. }) => output::warning(format!(
                "{} cannot be installed with {INSTALLER}, which conda and mamba add to it",
                entry.key
            )),
            Err(error) => return Err(error.into()),
        }
    }
    drop(phase);
    if !faults.is_empty() {
        faults.sort();
        bail!(Hinted::new(
            format!(
                "{channel} has {} whose dependencies cannot be met\n  {}",
                count(faults.len(), "package"),
                faults.join("\n  ")
            ),
            "publish what they need, add the channel that has it with -c, or yank them"
        ));
    }
    output::message(format!(
        "{channel}: the dependencies of {} can be met",
        count(entries.len(), "package")
    ));
    Ok(())
}

/// It is enough for a noarch package to solve on one platform. A failure is that of the last.
async fn solve(
    entry: &Entry,
    usual: &BTreeSet<Subdir>,
    priority: ChannelPriority,
    solver: &Solver,
) -> Result<Vec<RepoDataRecord>, Error> {
    let mut outcome = Ok(Vec::new());
    for platform in platforms_for(entry, usual) {
        outcome = solver
            .solve_for_package(&entry.record, platform, priority)
            .await;
        if !matches!(outcome, Err(Error::Unsolvable { .. })) {
            break;
        }
    }
    outcome
}

fn platforms_for(entry: &Entry, usual: &BTreeSet<Subdir>) -> Vec<Subdir> {
    let needs = |name| {
        entry
            .record
            .depends
            .iter()
            .any(|spec| spec.starts_with(name))
    };
    match entry.subdir().parse() {
        Ok(Subdir::NoArch) | Err(_) if needs("__win") => vec![Subdir::Win64],
        Ok(Subdir::NoArch) | Err(_) if needs("__osx") => vec![Subdir::OsxArm64, Subdir::Osx64],
        Ok(Subdir::NoArch) | Err(_) => usual.iter().copied().collect(),
        Ok(own) => vec![own],
    }
}
