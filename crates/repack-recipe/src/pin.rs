//! conda-build's arithmetic for turning a version into a range.

use std::collections::BTreeMap;

use rattler_conda_types::Version;

/// The settings of conda-build's implicit pinning.
#[derive(Debug, Clone, Default)]
pub struct CondaBuildRules {
    /// The run requirements that are pinned to the version in the host environment.
    pub pin_run_as_build: BTreeMap<String, PinRule>,
    /// Variant keys whose value does not matter when they name only a build tool.
    pub ignore_build_only_deps: Vec<String>,
}

/// An entry of `pin_run_as_build`.
#[derive(Debug, Clone)]
pub struct PinRule {
    /// The places of the lower bound, as in `x.x`.
    pub min_pin: String,
    /// The places of the upper bound.
    pub max_pin: String,
}

/// `min_pin` and `max_pin` are patterns such as `x.x`; an empty one omits its bound.
pub(crate) fn range(version: &str, min_pin: &str, max_pin: &str) -> String {
    let release = version
        .rsplit('!')
        .next()
        .unwrap_or(version)
        .split('+')
        .next()
        .unwrap_or(version);
    let pieces = pieces(&release.to_lowercase());
    let places = |pin: &str| {
        if pin.is_empty() {
            0
        } else {
            pin.split('.').count().min(pieces.len())
        }
    };
    // conda-build puts a dot after every piece but one: that at the index of the last component.
    let undotted = release.split(['.', '_']).count() - 1;
    let join = |pieces: &[String]| -> String {
        let dotted = |at: usize| at + 1 < pieces.len() && at != undotted;
        pieces
            .iter()
            .enumerate()
            .flat_map(|(at, piece)| [piece.as_str(), if dotted(at) { "." } else { "" }])
            .collect()
    };
    let mut bounds = Vec::new();
    if places(min_pin) > 0 {
        let lower = join(&pieces[..places(min_pin)]);
        let is_prerelease = matches!((version.parse::<Version>(), lower.parse::<Version>()), (Ok(full), Ok(cut)) if full < cut);
        bounds.push(format!(
            ">={}",
            if is_prerelease { version } else { &lower }
        ));
    }
    if let Some(last) = places(max_pin).checked_sub(1) {
        let letters_follow =
            pieces[(last + 1).min(pieces.len() - 1)].starts_with(char::is_alphabetic);
        let mut upper = pieces[..=last].to_vec();
        upper[last] = match upper[last].parse::<u128>() {
            Ok(number) => format!(
                "{}{}",
                number.saturating_add(1),
                if letters_follow { "a" } else { ".0a0" }
            ),
            Err(_) => upper[last]
                .chars()
                .take(1)
                .filter_map(|letter| char::from_u32(letter as u32 + 1))
                .collect(),
        };
        bounds.push(format!("<{}", join(&upper)));
    }
    bounds.join(",")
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
