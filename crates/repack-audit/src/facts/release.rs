//! Releases of the runtimes that binaries link to.

use std::fmt;

/// A dotted release number.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Release {
    /// Never empty.
    numbers: Vec<u32>,
}

impl Release {
    /// Reads the leading numbers of `text`. Trailing zeros do not count.
    pub fn parse(text: &str) -> Option<Self> {
        let mut numbers: Vec<u32> = text
            .split('.')
            .map_while(|part| part.parse().ok())
            .collect();
        while numbers.len() > 1 && numbers.ends_with(&[0]) {
            numbers.pop();
        }
        (!numbers.is_empty()).then_some(Self { numbers })
    }

    pub(crate) fn of_major(major: u32) -> Self {
        Self {
            numbers: vec![major],
        }
    }

    pub fn major(&self) -> u32 {
        self.numbers[0]
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts: Vec<_> = self.numbers.iter().map(u32::to_string).collect();
        f.write_str(&parts.join("."))
    }
}

/// The oldest release of a runtime that a binary works with.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Need {
    pub release: Release,
    /// A versioned symbol that sets it.
    pub symbol: String,
}
