use std::fmt;

use cvss::Cvss;
use serde::{Deserialize, Serialize};

/// CVSS's ratings. Its `none` counts as low.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", try_from = "String")]
pub enum Severity {
    Low,
    Medium,
    High,
    Critical,
}

impl TryFrom<String> for Severity {
    type Error = String;

    fn try_from(word: String) -> Result<Self, String> {
        match word.to_lowercase().as_str() {
            "low" => Ok(Self::Low),
            // GitHub's word.
            "medium" | "moderate" => Ok(Self::Medium),
            "high" => Ok(Self::High),
            "critical" => Ok(Self::Critical),
            _ => Err(format!(
                "`{word}` is none of low, medium, high and critical"
            )),
        }
    }
}

impl Severity {
    /// Of a CVSS vector of any version, or of a word.
    pub(crate) fn of_score(score: &str) -> Option<Self> {
        // Version 2 has no prefix.
        let vector = score
            .parse::<Cvss>()
            .or_else(|_| score.parse().map(Cvss::CvssV20));
        let Ok(vector) = vector else {
            return score.to_owned().try_into().ok();
        };
        Some(match vector.severity() {
            cvss::Severity::None | cvss::Severity::Low => Self::Low,
            cvss::Severity::Medium => Self::Medium,
            cvss::Severity::High => Self::High,
            cvss::Severity::Critical => Self::Critical,
        })
    }
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[cfg(test)]
mod tests {
    use super::Severity::{self, *};

    #[test]
    fn each_version_of_cvss_is_rated() {
        for (score, expected) in [
            (
                "CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:H/I:H/A:H",
                Some(Critical),
            ),
            (
                "CVSS:3.0/AV:N/AC:L/PR:N/UI:N/S:U/C:N/I:N/A:H/E:H",
                Some(High),
            ),
            (
                "CVSS:4.0/AV:N/AC:L/AT:N/PR:N/UI:N/VC:L/VI:N/VA:N/SC:N/SI:N/SA:N",
                Some(Medium),
            ),
            ("AV:N/AC:L/Au:N/C:P/I:P/A:P", Some(High)),
            ("MODERATE", Some(Medium)),
            ("CVSS:9.0/X", None),
        ] {
            assert_eq!(Severity::of_score(score), expected, "{score}");
        }
    }
}
