//! PEP 440's versions and specifiers, written so that conda reads the same meaning.

use pep440_rs::{Operator, Version, VersionSpecifier};
use rattler_conda_types::{ParseStrictness, VersionSpec};

/// As in `2.0.0`.
const USUAL_PLACES: usize = 3;

/// conda would put `1.0.dev1` after `1.0a1`. It puts `1.0dev1`, which is the same to Python, before.
pub fn conda_version(version: &Version) -> String {
    let text = version.to_string();
    if version.is_dev() && !version.is_pre() && !version.is_post() {
        text.replacen(".dev", "dev", 1)
    } else {
        text
    }
}

/// `name`, with what `specifiers` ask of its version.
///
/// conda puts `1.0+cu130` below `1.0`, and Python treats the two alike. So `chosen`, which meets the specifiers in
/// Python's sense, is named too if conda would not take it.
pub fn conda_spec(name: &str, specifiers: &[VersionSpecifier], chosen: Option<&Version>) -> String {
    let mut bounds: Vec<String> = Vec::new();
    for bound in specifiers.iter().map(conda_bounds) {
        if !bounds.contains(&bound) {
            bounds.push(bound);
        }
    }
    if bounds.is_empty() {
        return name.to_owned();
    }
    let range = bounds.join(",");
    match chosen.map(conda_version) {
        Some(chosen) if !admits(&range, &chosen) => format!("{name} {range}|=={chosen}"),
        _ => format!("{name} {range}"),
    }
}

fn admits(range: &str, version: &str) -> bool {
    let range = VersionSpec::from_str(range, ParseStrictness::Lenient);
    range.is_ok_and(|range| version.parse().is_ok_and(|version| range.matches(&version)))
}

fn conda_bounds(specifier: &VersionSpecifier) -> String {
    let version = specifier.version();
    let text = conda_version(version);
    match specifier.operator() {
        Operator::Equal | Operator::ExactEqual => format!("=={text}"),
        Operator::NotEqual => format!("!={text}"),
        Operator::GreaterThanEqual => format!(">={text}"),
        Operator::LessThanEqual => format!("<={text}"),
        Operator::EqualStar => {
            let release = version.release();
            format!(
                ">={},<{}",
                start_of(version, release),
                start_of(version, &next(release))
            )
        }
        Operator::NotEqualStar => format!("!={text}.*"),
        Operator::TildeEqual => {
            let series = &version.release()[..version.release().len() - 1];
            format!(">={text},<{}", start_of(version, &next(series)))
        }
        // `<2` leaves out the pre-releases of 2, and `>2` its post-releases.
        Operator::LessThan if version.any_prerelease() || version.is_post() => format!("<{text}"),
        Operator::LessThan => format!("<{}", start_of(version, version.release())),
        Operator::GreaterThan if version.is_post() || version.is_dev() => format!(">{text}"),
        Operator::GreaterThan if version.is_pre() => format!(">{text},!={text}.post.*"),
        Operator::GreaterThan => format!(">{text},{}", without_post_releases(version)),
    }
}

/// conda ranks `2.post1` above `2.0.1`, so no single bound will do. It also tells `2.post1` from `2.0.post1`.
fn without_post_releases(version: &Version) -> String {
    let mut release = without_trailing_zeros(version.release()).to_vec();
    let mut bounds = Vec::new();
    while release.len() <= version.release().len().max(USUAL_PLACES) {
        let spelling = Version::new(&release).with_epoch(version.epoch());
        bounds.push(format!("!={spelling}.post.*"));
        release.push(0);
    }
    bounds.join(",")
}

fn without_trailing_zeros(release: &[u64]) -> &[u64] {
    let last = release.iter().rposition(|number| *number != 0);
    &release[..=last.unwrap_or(0)]
}

fn next(release: &[u64]) -> Vec<u64> {
    let mut next = release.to_vec();
    if let Some(last) = next.last_mut() {
        *last = last.saturating_add(1);
    }
    next
}

/// Below every pre-release of `release`, however many zeros follow it, in the epoch of `like`.
fn start_of(like: &Version, release: &[u64]) -> String {
    let start = Version::new(without_trailing_zeros(release)).with_epoch(like.epoch());
    conda_version(&start.with_dev(Some(0)))
}

#[cfg(test)]
mod tests {
    use pep440_rs::VersionSpecifiers;

    use super::*;

    /// In Python's order.
    const VERSIONS: [&str; 21] = [
        "0.9.9",
        "1.0.dev1",
        "1.0a1.dev1",
        "1.0a1",
        "1.0b2",
        "1.0rc1",
        "1.0",
        "1.0.post1.dev1",
        "1.0.post1",
        "1.0.1",
        "1.4",
        "1.4.2",
        "1.4.10",
        "1.5rc1",
        "1.5.0",
        "1.10",
        "2.0.0rc1",
        "2.0",
        "2.0.0.1",
        "2.0.1",
        "1!0.5",
    ];

    fn range(specifiers: &str, chosen: Option<&str>) -> String {
        let specifiers: VersionSpecifiers = specifiers.parse().unwrap();
        let chosen = chosen.map(|version| version.parse().unwrap());
        conda_spec("", &specifiers, chosen.as_ref())
            .trim()
            .to_owned()
    }

    #[test]
    fn conda_orders_the_versions_as_python_does() {
        let conda = |text: &str| {
            let version = conda_version(&text.parse().unwrap());
            version.parse::<rattler_conda_types::Version>().unwrap()
        };
        for pair in VERSIONS.windows(2) {
            assert!(conda(pair[0]) < conda(pair[1]), "{pair:?}");
        }
    }

    #[test]
    fn conda_admits_what_python_admits() {
        let mut specifiers = Vec::from(
            [
                "==1.*",
                "==1.4.*",
                "==1.0.*",
                "!=1.4.*",
                "==1!0.*",
                ">=1,!=1.4,<2",
                ">1",
                ">2",
            ]
            .map(String::from),
        );
        for operator in ["==", "!=", ">=", "<=", ">", "<", "~="] {
            for version in ["1.0", "1.4", "1.4.2", "2.0", "2.0.0", "1.5rc1", "1!0.5"] {
                specifiers.push(format!("{operator}{version}"));
            }
        }
        for text in specifiers {
            let python: VersionSpecifiers = text.parse().unwrap();
            for version in VERSIONS.map(|version| version.parse().unwrap()) {
                let by_conda = admits(&range(&text, None), &conda_version(&version));
                assert_eq!(by_conda, python.contains(&version), "{version} and {text}");
            }
        }
    }

    #[test]
    fn the_chosen_local_version_is_admitted() {
        let local = Some("2.11.0+cu130");
        assert_eq!(range("==2.11.0", local), "==2.11.0|==2.11.0+cu130");
        assert_eq!(range(">=2.11", local), ">=2.11|==2.11.0+cu130");
        assert_eq!(range(">=2.10", local), ">=2.10");
        assert_eq!(range("==2.11.0+cu130", local), "==2.11.0+cu130");
    }
}
