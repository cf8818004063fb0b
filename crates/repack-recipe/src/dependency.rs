//! Requirements whose text may depend on a solve or on a sibling's build string.

use serde::{Deserialize, Serialize};

use crate::pin;
use crate::spec::Spec;

#[derive(Debug, Clone)]
pub(crate) enum Dependency {
    Spec(Spec),
    /// A `meta.yaml` pin, and the text that follows it on its line.
    Pin(PinCall, String),
    /// A `recipe.yaml` pin, which has arithmetic of its own.
    V1Pin {
        pin: Box<rattler_build_types::Pin>,
        sibling: bool,
    },
}

/// A call of `pin_subpackage` or `pin_compatible`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct PinCall {
    pub name: String,
    pub sibling: bool,
    pub exact: bool,
    pub min_pin: String,
    pub max_pin: String,
    pub lower_bound: Option<String>,
    pub upper_bound: Option<String>,
}

const PIN_MARK: &str = " @pin-";

impl PinCall {
    /// Text that survives YAML, so that the recipe need not be rendered again after each solve.
    pub fn to_placeholder(&self) -> String {
        format!(
            "{}{PIN_MARK}{}",
            self.name,
            hex::encode(serde_json::to_vec(self).unwrap_or_default())
        )
    }

    pub fn constraint(&self, version: &str, build: &str) -> String {
        let version = if self.exact {
            version
        } else {
            self.lower_bound.as_deref().unwrap_or(version)
        };
        match &self.upper_bound {
            _ if self.exact => format!("{version} {build}"),
            Some(upper) if self.min_pin.is_empty() && self.lower_bound.is_none() => {
                format!("<{upper}")
            }
            Some(upper) => format!(">={version},<{upper}"),
            None => pin::range(version, &self.min_pin, &self.max_pin),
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
        Some(Self::Pin(call, suffix.to_owned()))
    }

    /// The text of a spec. A pin has none before it is resolved.
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Spec(spec) => Some(spec.text()),
            Self::Pin(..) | Self::V1Pin { .. } => None,
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Spec(spec) => spec.name(),
            Self::Pin(pin, _) => &pin.name,
            Self::V1Pin { pin, .. } => pin.name.as_normalized(),
        }
    }

    pub fn is_exact_sibling(&self) -> bool {
        match self {
            Self::Spec(_) => false,
            Self::Pin(pin, _) => pin.sibling && pin.exact,
            Self::V1Pin { pin, sibling } => *sibling && pin.args.exact,
        }
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Requirements {
    pub build: Vec<Dependency>,
    pub host: Vec<Dependency>,
    pub run: Vec<Dependency>,
    pub constraints: Vec<Dependency>,
    pub ignore_exports_named: Vec<String>,
    pub ignore_exports_from: Vec<String>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct RunExports {
    pub weak: Vec<Dependency>,
    pub strong: Vec<Dependency>,
    pub noarch: Vec<Dependency>,
    pub weak_constrains: Vec<Dependency>,
    pub strong_constrains: Vec<Dependency>,
}
