//! With strict priority, which pixi always has, a channel that has a name hides the other channels' builds of it.
//! So those that its packages need are copied into it.

use std::collections::{BTreeSet, VecDeque};

use anyhow::{Context as _, Result};
use rattler_conda_types::Subdir;
use repack_channel::names::package_name;
use repack_channel::{Entry, name_in, parse_spec};
use repack_gpu::Gpus;
use repack_policy::Policy;
use repack_select::{Unmet, environment_for, unmet_within};

use super::download::fetch_locked;
use super::location::Location;
use super::publish::Destination;
use crate::context::{Context, Session};
use crate::output;

pub struct HiddenBuilds<'a> {
    pub channel: &'a Location,
    /// For what noarch packages need.
    pub platform: Subdir,
    pub policy: Option<&'a Policy>,
    /// Its solves see only the other channels.
    pub session: &'a Session,
    pub context: &'a Context,
}

impl HiddenBuilds<'_> {
    /// With the yanked packages.
    pub fn listed(&self) -> Result<Vec<Entry>> {
        let reader = self.channel.destination_reader(self.context)?;
        self.channel
            .entries_if_any(&reader)
            .with_context(|| self.channel.to_string())
    }

    /// `entries` are the channel's. Only names that it has are copied, so nothing further is hidden.
    pub fn copy(&self, unmet: &[Unmet], entries: &[Entry]) -> Result<()> {
        let owned = |unmet: &Unmet| (unmet.package.clone(), unmet.spec.to_owned());
        let mut waiting = VecDeque::from_iter(unmet.iter().map(owned));
        let mut tried = BTreeSet::new();
        let mut renewed = None;
        while let Some((package, spec)) = waiting.pop_front() {
            let own = package.subdir().parse().ok();
            let platform = own
                .filter(|own| *own != Subdir::NoArch)
                .unwrap_or(self.platform);
            if !tried.insert((platform, spec.clone()))
                || has_match(renewed.as_deref().unwrap_or(entries), platform, &spec)
            {
                continue;
            }
            let (key, channel) = (&package.key, self.channel);
            output::message(format!(
                "{key} needs `{spec}`, which {channel} would hide from pixi"
            ));
            if let Err(error) = self.copy_match(platform, &spec) {
                output::warning(format!(
                    "clients with strict priority cannot install {key} until `{spec}` is mirrored too: {error:#}"
                ));
                continue;
            }
            let entries = renewed.insert(self.listed()?);
            waiting.extend(
                unmet_within(entries, &[name_in(&spec)].into())
                    .iter()
                    .map(owned),
            );
        }
        Ok(())
    }

    fn copy_match(&self, platform: Subdir, spec: &str) -> Result<()> {
        let &Self {
            session, context, ..
        } = self;
        let solver = session.services.environments()?.solver;
        let (specs, gpus) = ([spec.to_owned()], Gpus::default());
        let mut solved = context
            .runtime
            .block_on(environment_for(&specs, platform, &gpus, &solver))?;
        solved.retain(|locked| package_name(&locked.file_name()) == name_in(spec));
        let destination = Destination {
            to: self.channel.clone(),
            force: false,
        };
        destination.publish(
            fetch_locked(&solved, session, context).into_iter(),
            self.policy,
            false,
            context,
        )
    }
}

/// A yanked match counts, since a yank is not to be undone.
fn has_match(entries: &[Entry], platform: Subdir, spec: &str) -> bool {
    let mut here = entries
        .iter()
        .filter(|entry| [platform.as_str(), "noarch"].contains(&entry.subdir()));
    parse_spec(spec).is_ok_and(|spec| here.any(|entry| entry.matches(&spec)))
}
