//! What to type to install a package, and which build that gives.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use rattler_conda_types::Version;
use repack_gpu::{Gpu, Support, is_slim_build};
use serde::Serialize;

use super::graph::InGraph;
use super::overview::BuildRow;
use crate::index::listed::Listed;
use crate::variant::variant_of;

#[derive(Clone, Serialize)]
pub(super) struct Offer {
    /// As a shell takes it.
    spec: String,
    gives: String,
}

/// A spec that only this build meets.
pub(super) fn exact_spec(package: &Listed) -> String {
    let spec = format!(
        "{}={}={}",
        package.record.name,
        package.record.version,
        package.build()
    );
    match spec.contains('!') {
        true => format!("'{spec}'"),
        false => spec,
    }
}

fn described(build: &InGraph) -> String {
    let package = build.package();
    format!(
        "{}, build {}, on {}",
        package.record.version,
        package.build(),
        build.platform()
    )
}

fn exactly(build: &InGraph) -> Offer {
    Offer {
        spec: exact_spec(build.package()),
        gives: described(build),
    }
}

pub(super) struct Offers<'o, 'g, 'a> {
    /// The newest first.
    builds: &'o [BuildRow<'g, 'a>],
    /// What a solver prefers on each platform, the most usual platform first.
    preferred: Vec<InGraph<'g, 'a>>,
}

impl<'o, 'g, 'a> Offers<'o, 'g, 'a> {
    pub fn new(builds: &'o [BuildRow<'g, 'a>]) -> Self {
        let installable = builds.iter().filter(|build| build.is_installable());
        let mut installable = Vec::from_iter(installable.map(|build| build.node));
        installable.sort_by_key(|node| !node.package().recency().is_untracked);
        let mut platforms = BTreeSet::new();
        // A noarch build is there for every platform that has no better one.
        installable
            .retain(|node| !platforms.contains("noarch") && platforms.insert(node.platform()));
        installable.sort_by_key(|node| !["linux-64", "linux", "unix"].contains(&node.platform()));
        Self {
            builds,
            preferred: installable,
        }
    }

    pub fn first(&self) -> Option<&'a Listed<'a>> {
        self.preferred.first().map(InGraph::package)
    }

    fn beside(&self, build: &InGraph) -> impl Iterator<Item = &'o BuildRow<'g, 'a>> {
        let platforms = [build.platform(), "noarch"];
        self.builds.iter().filter(move |other| {
            other.node.package().is_live() && platforms.contains(&other.node.platform())
        })
    }

    /// A solver may take another variant, or a newer build whose missing dependency another channel has.
    fn has_rival(&self, build: &InGraph) -> bool {
        fn rank<'b>(package: &'b Listed) -> (bool, &'b Option<Version>) {
            (package.recency().is_untracked, &package.recency().version)
        }
        fn variant<'b>(package: &'b Listed) -> &'b str {
            variant_of(package.build(), package.record.build_number)
        }
        let own = build.package();
        self.beside(build)
            .map(|other| other.node.package())
            .any(|other| match rank(other).cmp(&rank(own)) {
                Ordering::Less => false,
                Ordering::Equal => {
                    variant(other) != variant(own)
                        || other.record.build_number > own.record.build_number
                }
                Ordering::Greater => true,
            })
    }

    /// `None` if no build can be installed.
    pub fn usual(&self) -> Option<Offer> {
        let first = self.preferred.first()?;
        if self.preferred.iter().any(|build| self.has_rival(build)) {
            return Some(exactly(first));
        }
        Some(Offer {
            spec: first.package().record.name.clone(),
            gives: Vec::from_iter(self.preferred.iter().map(described)).join("; "),
        })
    }

    /// Of the newest version that runs on `gpu`, a build with machine code, and a slim one if there is any.
    pub fn for_gpu(&self, gpu: &Gpu) -> Option<Offer> {
        let first = self.preferred.first()?;
        let support = |build: &BuildRow| {
            build
                .needs()
                .support_for(gpu)
                .filter(|support| support.has_code())
        };
        let runs = |build: &&BuildRow| build.is_installable() && support(build).is_some();
        let mut running = self.beside(first).filter(runs).peekable();
        let newest = &running.peek()?.node.package().record.version;
        let of_newest = running.take_while(|build| build.node.package().record.version == *newest);
        let best = of_newest.min_by_key(|build| {
            let is_slim = is_slim_build(build.node.package().build());
            (support(build) != Some(Support::MachineCode), !is_slim)
        })?;
        match std::ptr::eq(best.node.package(), first.package()) {
            true => self.usual(),
            false => Some(exactly(&best.node)),
        }
    }
}
