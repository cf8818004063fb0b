//! Requirements whose text may depend on a solve or on a sibling's build string.

use serde::{Deserialize, Serialize};

use crate::pin;
use crate::spec::Spec;

/// One requirement.
#[derive(Debug, Clone, PartialEq)]
pub enum Dependency {
    /// Its text is known.
    Spec(Spec),
    /// A `meta.yaml` pin.
    Pin {
        /// What to pin, and how tightly.
        call: PinCall,
        /// The text that follows the call on its line.
        suffix: String,
    },
    /// A `recipe.yaml` pin, which has arithmetic of its own.
    V1Pin {
        /// What to pin, and how tightly.
        pin: Box<rattler_build_types::Pin>,
        /// Whether it pins a sibling output, and not a package of the host environment.
        sibling: bool,
    },
}

/// A call of `pin_subpackage` or `pin_compatible`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PinCall {
    /// The package to pin.
    pub name: String,
    /// Whether that is a sibling output, and not a package of the host environment.
    pub sibling: bool,
    /// Whether to pin the version and the build string, in place of a range.
    pub exact: bool,
    /// The places of the lower bound, as in `x.x`; empty for none.
    pub min_pin: String,
    /// The places of the upper bound; empty for none.
    pub max_pin: String,
    /// Stands in for the package's version.
    pub lower_bound: Option<String>,
    /// Overrides `max_pin`.
    pub upper_bound: Option<String>,
}

const PIN_MARK: &str = " @pin-";

impl PinCall {
    /// Text that survives YAML, so that the recipe need not be rendered again after each solve.
    pub(crate) fn to_placeholder(&self) -> String {
        let json = serde_json::to_vec(self).unwrap_or_default();
        format!("{}{PIN_MARK}{}", self.name, hex::encode(json))
    }

    /// What follows the name in the spec, given the package that is pinned.
    pub(crate) fn constraint(&self, version: &str, build: &str) -> String {
        if self.exact {
            return format!("{version} {build}");
        }
        let lowest = self.lower_bound.as_deref().unwrap_or(version);
        match &self.upper_bound {
            Some(upper) if self.min_pin.is_empty() && self.lower_bound.is_none() => {
                format!("<{upper}")
            }
            Some(upper) => format!(">={lowest},<{upper}"),
            None => pin::range(lowest, &self.min_pin, &self.max_pin),
        }
    }
}

impl Dependency {
    /// Reads a spec, or the placeholder of a pin.
    pub fn parse(text: &str) -> Self {
        Self::from_placeholder(text).unwrap_or_else(|| {
            let words: Vec<_> = text.split_whitespace().collect();
            Self::Spec(Spec::new(words.join(" ")))
        })
    }

    fn from_placeholder(text: &str) -> Option<Self> {
        let (_, rest) = text.split_once(PIN_MARK)?;
        let suffix = rest.trim_start_matches(|c: char| c.is_ascii_hexdigit());
        let json = hex::decode(&rest[..rest.len() - suffix.len()]).ok()?;
        let call = serde_json::from_slice(&json).ok()?;
        Some(Self::Pin {
            call,
            suffix: suffix.to_owned(),
        })
    }

    /// The text of a spec. A pin has none before it is resolved.
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Spec(spec) => Some(spec.text()),
            Self::Pin { .. } | Self::V1Pin { .. } => None,
        }
    }

    /// The package that it asks for.
    pub fn name(&self) -> &str {
        match self {
            Self::Spec(spec) => spec.name(),
            Self::Pin { call, .. } => &call.name,
            Self::V1Pin { pin, .. } => pin.name.as_normalized(),
        }
    }

    pub fn is_exact_sibling(&self) -> bool {
        match self {
            Self::Spec(_) => false,
            Self::Pin { call, .. } => call.sibling && call.exact,
            Self::V1Pin { pin, sibling } => *sibling && pin.args.exact,
        }
    }
}

/// What a step and its package need.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Requirements {
    /// Tools, for the platform that runs the build.
    pub build: Vec<Dependency>,
    /// What is installed into the prefix, for the target platform.
    pub host: Vec<Dependency>,
    /// What the package depends on, besides run exports.
    pub run: Vec<Dependency>,
    /// The siblings that `run` names through `pin_subpackage`.
    pub pinned_to_run: Vec<String>,
    /// Limits on packages that it does not depend on.
    pub constraints: Vec<Dependency>,
    /// Run exports of these names are dropped; `*` drops all.
    pub ignore_exports_named: Vec<String>,
    /// The run exports of these packages are dropped.
    pub ignore_exports_from: Vec<String>,
}

impl Requirements {
    /// They would tie an abi3 package to the Python that built it.
    pub(crate) fn ignore_pythons_exports(&mut self) {
        self.ignore_exports_from.push("python".into());
        self.ignore_exports_named.push("python".into());
    }

    /// The run requirements that hold a sibling's build string.
    pub(crate) fn exact_siblings(&self) -> impl Iterator<Item = &Dependency> {
        self.run
            .iter()
            .filter(|dependency| dependency.is_exact_sibling())
    }
}

/// What a package imposes on those that are built with it.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct RunExports {
    /// Dependencies for those that have it in `host`.
    pub weak: Vec<Dependency>,
    /// Dependencies for those that have it in `build` or `host`.
    pub strong: Vec<Dependency>,
    /// Dependencies for noarch packages, which get no others.
    pub noarch: Vec<Dependency>,
    /// Constraints for those that have it in `host`.
    pub weak_constrains: Vec<Dependency>,
    /// Constraints for those that have it in `build` or `host`.
    pub strong_constrains: Vec<Dependency>,
}

impl RunExports {
    pub fn is_empty(&self) -> bool {
        self.lists().iter().all(|list| list.is_empty())
    }

    pub(crate) fn lists(&self) -> [&Vec<Dependency>; 5] {
        [
            &self.weak,
            &self.strong,
            &self.noarch,
            &self.weak_constrains,
            &self.strong_constrains,
        ]
    }
}
