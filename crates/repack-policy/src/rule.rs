use std::fmt;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Rule {
    Deny,
    Licenses,
    Advisories,
    SignedBy,
    MinAge,
}

impl Rule {
    pub(crate) const ALL: [Self; 5] = [
        Self::Deny,
        Self::Licenses,
        Self::Advisories,
        Self::SignedBy,
        Self::MinAge,
    ];

    /// In a policy's file.
    pub fn key(self) -> &'static str {
        match self {
            Self::Deny => "deny",
            Self::Licenses => "licenses",
            Self::Advisories => "advisories",
            Self::SignedBy => "signed-by",
            Self::MinAge => "min-age",
        }
    }

    pub fn denies(self, reason: impl ToString) -> Denial {
        Denial {
            rule: self,
            reason: reason.to_string(),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Denial {
    pub rule: Rule,
    pub reason: String,
}

impl fmt::Display for Denial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rule `{}`: {}", self.rule.key(), self.reason)
    }
}
