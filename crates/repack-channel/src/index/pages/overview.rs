//! A name's page, and its row on the front page.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{Hash, Hasher};
use std::io;
use std::sync::OnceLock;

use repack_gpu::{Gpu, Support};
use serde::Serialize;
use xxhash_rust::xxh3::Xxh3;

use super::build::{Architecture, Build, architectures};
use super::facts::{About, Fields, Needs};
use super::graph::{Graph, InGraph, Missing};
use super::offers::{Offer, Offers};
use super::solve::{Conflict, Environment, Total};
use super::stack::{self, Project};
use super::templates::render;
use crate::entry::name_in;
use crate::variant::variant_of;

/// All the builds of one name.
pub(in crate::index) struct Overview<'g, 'a> {
    name: &'a str,
    graph: &'g Graph<'a>,
    /// The newest first, and the withdrawn ones last.
    builds: Vec<BuildRow<'g, 'a>>,
}

pub(super) struct BuildRow<'g, 'a> {
    pub node: InGraph<'g, 'a>,
    conflict: Option<Conflict<'g>>,
    /// For the newest installable build of each platform and variant.
    pub total: Option<Total>,
    own_needs: OnceLock<Needs>,
}

/// Why a listed build cannot be installed.
#[derive(Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Obstacle<'a> {
    Missing(Missing<'a>),
    Conflict(&'a Conflict<'a>),
}

impl BuildRow<'_, '_> {
    pub fn is_installable(&self) -> bool {
        self.node.node().is_complete() && self.conflict.is_none()
    }

    pub fn obstacle(&self) -> Option<Obstacle<'_>> {
        let missing = self
            .node
            .missing()
            .filter(|_| self.node.package().is_live());
        missing
            .map(Obstacle::Missing)
            .or(self.conflict.as_ref().map(Obstacle::Conflict))
    }

    /// With a total, this includes what its dependencies need.
    pub fn needs(&self) -> &Needs {
        let package = self.node.package();
        let own = || {
            Needs::of(
                &Fields::of(package),
                package.contents().as_ref(),
                package.subdir,
            )
        };
        let total = self.total.as_ref().map(|total| &total.needs);
        total.unwrap_or_else(|| self.own_needs.get_or_init(own))
    }
}

/// The newest version of some platforms.
#[derive(Serialize)]
struct Latest<'a> {
    version: &'a str,
    subdirs: BTreeSet<&'a str>,
}

#[derive(Serialize)]
struct PackagePage<'a> {
    /// The way from the page to the channel's root.
    root: &'a str,
    /// The way from there to the channel that supplies the other dependencies, if the index names one.
    base: Option<&'a str>,
    name: &'a str,
    about: About,
    latest: Vec<Latest<'a>>,
    /// `None` if no build can be installed.
    offer: Option<Offer>,
    /// That of the newest build that is not withdrawn, with its version.
    obstacle: Option<(&'a str, Obstacle<'a>)>,
    stack: Option<StackPart<'a>>,
    /// Empty unless a build has GPU code.
    architectures: Vec<(Architecture, Option<Offer>)>,
    builds: Vec<Build<'a>>,
}

/// Of a stack's newest build.
#[derive(Serialize)]
struct StackPart<'a> {
    /// Among the page's builds.
    position: usize,
    projects: Vec<Project<'a>>,
}

#[derive(Serialize)]
struct FrontPage<'a> {
    root: &'a str,
    base: Option<&'a str>,
    /// By architecture, as JSON.
    products: String,
    packages: Vec<NameRow<'a>>,
}

#[derive(Serialize)]
struct NameRow<'a> {
    name: &'a str,
    about: About,
    latest: Vec<Latest<'a>>,
    gpus: BTreeSet<String>,
    is_stack: bool,
    is_installable: bool,
}

impl<'g, 'a> Overview<'g, 'a> {
    pub fn new(name: &'a str, graph: &'g Graph<'a>) -> Self {
        let mut nodes = Vec::from_iter(graph.builds(name));
        nodes.sort_by_key(|node| !node.package().is_live());
        let mut variants = BTreeSet::new();
        let mut last_solved: Option<Environment> = None;
        let builds = nodes.into_iter().map(|node| {
            let package = node.package();
            let variant = (
                package.subdir,
                variant_of(package.build(), package.record.build_number),
            );
            let mut row = BuildRow {
                node,
                conflict: None,
                total: None,
                own_needs: OnceLock::new(),
            };
            let is_known_to_fit = || {
                variants.contains(&variant)
                    && (last_solved
                        .as_ref()
                        .is_some_and(|solved| solved.has_room_for(node))
                        || node.fits_with_newest())
            };
            if !node.node().is_complete() || is_known_to_fit() {
                return row;
            }
            match Environment::solve(node) {
                Ok(environment) => {
                    row.total = variants.insert(variant).then(|| environment.total());
                    last_solved = Some(environment);
                }
                Err(conflict) => row.conflict = Some(conflict),
            }
            row
        });
        Self {
            name,
            graph,
            builds: builds.collect(),
        }
    }

    /// A hash of all that its page takes from other names. When this stays the same, so does the page.
    pub fn hash_of_others(&self) -> u64 {
        let mut hasher = Xxh3::new();
        // The builds of one name share most of their specs.
        let names = BTreeSet::from_iter(
            self.builds
                .iter()
                .flat_map(|build| build.node.specs().map(name_in)),
        );
        for name in names.into_iter().filter(|name| self.graph.has(name)) {
            name.hash(&mut hasher);
        }
        for build in &self.builds {
            (&build.total, build.obstacle()).hash(&mut hasher);
        }
        self.stack().map(|stack| stack.projects).hash(&mut hasher);
        hasher.finish()
    }

    /// The build that the usual line gives, or else the newest.
    fn stack(&self) -> Option<StackPart<'g>> {
        if !self.builds.first()?.node.package().is_stack() {
            return None;
        }
        let offered = Offers::new(&self.builds).first();
        let is_offered = |build: &BuildRow| {
            offered.is_some_and(|offered| std::ptr::eq(offered, build.node.package()))
        };
        let position = self.builds.iter().position(is_offered).unwrap_or(0);
        Some(StackPart {
            position,
            projects: stack::projects(self.builds[position].node),
        })
    }

    fn about(&self) -> About {
        let newest = self
            .builds
            .first()
            .map(|build| About::of(build.node.package().record));
        newest.unwrap_or_default()
    }

    /// Empty if every build is withdrawn.
    fn latest(&self) -> Vec<Latest<'a>> {
        let mut latest = Vec::<Latest>::new();
        let mut seen = BTreeSet::new();
        for package in self.builds.iter().map(|build| build.node.package()) {
            if !package.is_live() || !seen.insert(package.subdir) {
                continue;
            }
            match latest
                .last_mut()
                .filter(|last| last.version == package.record.version)
            {
                Some(same) => same.subdirs.extend([package.subdir]),
                None => latest.push(Latest {
                    version: &package.record.version,
                    subdirs: BTreeSet::from([package.subdir]),
                }),
            }
        }
        latest
    }

    pub fn page(&self, base: Option<&str>) -> io::Result<Vec<u8>> {
        let latest = self.latest();
        let all = self.graph.builds(self.name).map(|node| node.package());
        let stacks = Vec::from_iter(all.filter(|package| package.is_stack()));
        let mut builds = Vec::new();
        for row in &self.builds {
            let BuildRow { node, total, .. } = row;
            let package = node.package();
            let is_of = |latest: &Latest| {
                latest.version == package.record.version && latest.subdirs.contains(package.subdir)
            };
            let is_newest = self
                .graph
                .builds(self.name)
                .next()
                .is_some_and(|newest| newest.position == node.position);
            let is_open = (total.is_some() && !package.is_stack() && latest.iter().any(is_of))
                || (is_newest && package.is_denied());
            let changes = package
                .is_stack()
                .then(|| stack::changes(package, &stacks))
                .flatten();
            builds.push(Build::new(row, is_open, changes, self.graph));
        }
        let has_gpu_code = builds.iter().any(|build| build.gpus.is_some());
        let offers = Offers::new(&self.builds);
        let with_offer = |architecture: Architecture| {
            let offer = offers.for_gpu(architecture.gpu);
            (architecture, offer)
        };
        let page = PackagePage {
            root: "../",
            base,
            name: self.name,
            about: self.about(),
            offer: offers.usual(),
            obstacle: self.builds.first().and_then(|newest| {
                Some((
                    newest.node.package().record.version.as_str(),
                    newest.obstacle()?,
                ))
            }),
            stack: self.stack(),
            latest,
            architectures: architectures(Gpu::known().filter(|_| has_gpu_code))
                .into_iter()
                .map(with_offer)
                .collect(),
            builds,
        };
        render("package.html", page)
    }

    fn row(&self) -> NameRow<'a> {
        let totals = self.builds.iter().filter_map(|build| build.total.as_ref());
        let gpus = totals.flat_map(|total| total.needs.gpus_with(Support::has_code));
        NameRow {
            name: self.name,
            about: self.about(),
            latest: self.latest(),
            gpus: gpus.map(Gpu::to_string).collect(),
            is_stack: self
                .builds
                .first()
                .is_some_and(|build| build.node.package().is_stack()),
            is_installable: self.builds.iter().any(BuildRow::is_installable),
        }
    }
}

pub(in crate::index) fn front<'a>(
    overviews: impl Iterator<Item = &'a Overview<'a, 'a>>,
    base: Option<&str>,
) -> io::Result<Vec<u8>> {
    let products = BTreeMap::from_iter(Gpu::known().map(|gpu| (gpu.to_string(), gpu.products())));
    let rows = overviews.map(Overview::row);
    let page = FrontPage {
        root: "./",
        base,
        products: serde_json::to_string(&products)?,
        packages: rows.filter(|row| !row.latest.is_empty()).collect(),
    };
    render("front.html", page)
}
