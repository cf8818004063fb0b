//! The oldest release of a runtime that a package's dependencies allow.

use rattler_conda_types::version_spec::{
    EqualityOperator, LogicalOperator, RangeOperator, StrictRangeOperator,
};
use rattler_conda_types::{MatchSpec, ParseStrictness, VersionSpec};

use crate::facts::Release;

/// Those of `depends` that are about any of `names`. The solver reports a spec that cannot be read.
pub(crate) fn specs_named(depends: &[String], names: &[&str]) -> Vec<MatchSpec> {
    let mut specs = Vec::new();
    for text in depends {
        if let Ok(spec) = MatchSpec::from_str(text, ParseStrictness::Lenient)
            && let Some(name) = spec.name.as_exact()
            && names.contains(&name.as_normalized())
        {
            specs.push(spec);
        }
    }
    specs
}

/// Whether `depends` let `name` be of that `version`.
pub(crate) fn allows(depends: &[String], name: &str, version: &str) -> bool {
    let admits = |spec: &MatchSpec| {
        let range = spec.version.as_ref().zip(version.parse().ok());
        range.is_none_or(|(range, version)| range.matches(&version))
    };
    specs_named(depends, &[name]).iter().all(admits)
}

/// The highest lower bound that `depends` put on any of `names`.
pub fn declared_floor(depends: &[String], names: &[&str]) -> Option<Release> {
    let specs = specs_named(depends, names);
    specs
        .iter()
        .filter_map(|spec| lower_bound(spec.version.as_ref()?))
        .max()
}

/// `None` if `versions` allow any old release.
fn lower_bound(versions: &VersionSpec) -> Option<Release> {
    use RangeOperator::{Greater, GreaterEquals};
    use StrictRangeOperator::{Compatible, StartsWith};
    match versions {
        VersionSpec::Range(Greater | GreaterEquals, version)
        | VersionSpec::Exact(EqualityOperator::Equals, version) => {
            Release::parse(&version.to_string())
        }
        VersionSpec::StrictRange(StartsWith | Compatible, version) => {
            Release::parse(&version.to_string())
        }
        // `None` sorts first: one bound is enough for all parts together, but each alternative needs its own.
        VersionSpec::Group(LogicalOperator::And, parts) => parts.iter().map(lower_bound).max()?,
        VersionSpec::Group(LogicalOperator::Or, parts) => parts.iter().map(lower_bound).min()?,
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_floor_is_the_oldest_release_that_the_specs_allow() {
        let cases: &[(&[&str], Option<&str>)] = &[
            (&["__glibc >=2.17,<3.0.a0"], Some("2.17")),
            (&["__glibc>=2.17"], Some("2.17")),
            (&["__glibc >= 2.17"], Some("2.17")),
            (&["__glibc[version=\">=2.17\"]"], Some("2.17")),
            (&["conda-forge::libstdcxx >=12"], Some("12")),
            (&["libstdcxx >12.1"], Some("12.1")),
            (&["libstdcxx 12.*"], Some("12")),
            (&["libstdcxx=12.2"], Some("12.2")),
            (&["libstdcxx ==12.2.0 h1_0"], Some("12.2")),
            (&["libstdcxx ~=12.2"], Some("12.2")),
            (&["libstdcxx <14,>=9,>=11"], Some("11")),
            (&["libstdcxx >=13|11.*"], Some("11")),
            (&["libstdcxx >=13,<14|>=11,<12"], Some("11")),
            (&["libstdcxx >=12,(11.*|13.*)"], Some("12")),
            (&["libstdcxx >=13|<9"], None),
            (
                &["libstdcxx >=9", "libstdcxx >=12", "libstdcxx"],
                Some("12"),
            ),
            (&["libstdcxx"], None),
            (&["libstdcxx * h1_0"], None),
            (&["libstdcxx <13"], None),
            (&["libstdcxx !=12.*"], None),
            (&["libstdcxx-devel >=12"], None),
            (&["libstdcxx [[", "libstdcxx >=9"], Some("9")),
        ];
        for &(depends, expected) in cases {
            let depends: Vec<_> = depends.iter().map(|spec| spec.to_string()).collect();
            let floor = declared_floor(&depends, &["__glibc", "libstdcxx"]);
            let floor = floor.map(|release| release.to_string());
            assert_eq!(floor.as_deref(), expected, "{depends:?}");
        }
    }
}
