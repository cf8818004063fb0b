//! conda-build's arithmetic for turning a version into a range.

use std::collections::BTreeMap;

use rattler_conda_types::Version;

/// The settings of conda-build's implicit pinning.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct CondaBuildRules {
    /// The run requirements that are pinned to the version in the host environment.
    pub pin_run_as_build: BTreeMap<String, PinRule>,
    /// Variant keys whose value does not matter when they name only a build tool.
    pub ignore_build_only_deps: Vec<String>,
}

/// An entry of `pin_run_as_build`.
#[derive(Debug, Clone, PartialEq)]
pub struct PinRule {
    /// The places of the lower bound, as in `x.x`.
    pub min_pin: String,
    /// The places of the upper bound.
    pub max_pin: String,
}

/// `min_pin` and `max_pin` are patterns such as `x.x`; an empty one omits its bound.
pub(crate) fn range(version: &str, min_pin: &str, max_pin: &str) -> String {
    let release = Release::of(version);
    let mut bounds = Vec::new();
    if !min_pin.is_empty() {
        let lower = release.join(release.cut(min_pin));
        // 1.2.0rc1 is below 1.2.0, and must not exclude itself.
        let lower = if is_below(version, &lower) {
            version
        } else {
            &lower
        };
        bounds.push(format!(">={lower}"));
    }
    if !max_pin.is_empty() {
        bounds.push(format!("<{}", release.next(max_pin)));
    }
    bounds.join(",")
}

fn is_below(version: &str, other: &str) -> bool {
    match (version.parse::<Version>(), other.parse::<Version>()) {
        (Ok(version), Ok(other)) => version < other,
        _ => false,
    }
}

/// A version without its epoch and its local part.
struct Release {
    /// Never empty.
    pieces: Vec<String>,
    /// conda-build puts a dot after every piece but one: that at the index of the last component.
    undotted: usize,
}

impl Release {
    fn of(version: &str) -> Self {
        let without_epoch = version.rsplit('!').next().unwrap_or(version);
        let release = without_epoch.split('+').next().unwrap_or(version);
        Self {
            pieces: pieces(&release.to_lowercase()),
            undotted: release.matches(['.', '_']).count(),
        }
    }

    /// As many pieces as `pin` has places.
    fn cut(&self, pin: &str) -> &[String] {
        &self.pieces[..pin.split('.').count().min(self.pieces.len())]
    }

    /// The lowest version that differs within the places of `pin`, prereleases included.
    fn next(&self, pin: &str) -> String {
        let mut pieces = self.cut(pin).to_vec();
        let last = pieces.len() - 1;
        let following = self.pieces.get(last + 1).unwrap_or(&self.pieces[last]);
        let prerelease = if following.starts_with(char::is_alphabetic) {
            "a"
        } else {
            ".0a0"
        };
        pieces[last] = match pieces[last].parse::<u128>() {
            Ok(number) => format!("{}{prerelease}", number.saturating_add(1)),
            Err(_) => {
                let letter = pieces[last].chars().next();
                String::from_iter(letter.and_then(|letter| char::from_u32(letter as u32 + 1)))
            }
        };
        self.join(&pieces)
    }

    fn join(&self, pieces: &[String]) -> String {
        let mut text = String::new();
        for (index, piece) in pieces.iter().enumerate() {
            text.push_str(piece);
            if index + 1 < pieces.len() && index != self.undotted {
                text.push('.');
            }
        }
        text
    }
}

/// Runs of digits, without leading zeros, and runs of letters. Every component starts with a number.
fn pieces(release: &str) -> Vec<String> {
    let mut pieces = Vec::new();
    for component in release.split(['.', '_']) {
        if !component.starts_with(|c: char| c.is_ascii_digit()) {
            pieces.push("0".to_owned());
        }
        let letters: Vec<char> = component.chars().collect();
        for run in letters.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
            let run: String = run.iter().collect();
            pieces.push(run.parse::<u128>().map_or(run, |number| number.to_string()));
        }
    }
    pieces
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_match_conda_build() {
        for (version, min_pin, max_pin, expected) in [
            ("8.9.7.29", "x.x.x.x.x.x", "x", ">=8.9.7.29,<9.0a0"),
            ("13.0", "x", "x", ">=13,<14.0a0"),
            ("1.2", "x.x.x", "x.x.x", ">=1.2,<1.3.0a0"),
            ("9e", "x.x.x.x.x.x", "x", ">=9e,<10a"),
            ("1.2.0rc1", "x.x.x", "x", ">=1.2.0rc1,<2.0a0"),
            ("1!2024.01", "x.x", "", ">=2024.1"),
            ("1.1.1w", "", "x.x.x", "<1.1.2a"),
        ] {
            assert_eq!(range(version, min_pin, max_pin), expected);
        }
    }
}
