//! Dependency specs. Their text is published as it was written, so it is parsed but never reprinted.

use rattler_conda_types::{MatchSpec, PackageName, ParseMatchSpecOptions};

/// rattler's parser of versions recurses at each bracket.
pub(crate) const MAX_SPEC_BYTES: usize = 1024;

/// As leniently as what others have published needs.
pub(crate) fn parse_spec(spec: &str) -> Option<MatchSpec> {
    if spec.len() > MAX_SPEC_BYTES {
        return None;
    }
    let options = ParseMatchSpecOptions::lenient()
        .with_extras(true)
        .with_conditionals(true)
        .with_flags(true);
    MatchSpec::from_str(spec, options).ok()
}

/// The package that a spec asks for, or `None` if the text is no spec for one package.
pub fn spec_name(spec: &str) -> Option<PackageName> {
    parse_spec(spec)?.name.into_exact()
}

/// Whether `spec` asks for the package with this normalized name.
pub(crate) fn asks_for(spec: &str, name: &str) -> bool {
    spec_name(spec).is_some_and(|own| own.as_normalized() == name)
}

/// A spec's text, and the package that it asks for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Spec {
    text: String,
    name: Option<PackageName>,
}

impl Spec {
    /// Takes any text: the solver reports what is no spec.
    pub fn new(text: impl Into<String>) -> Self {
        let text = text.into();
        let name = spec_name(&text);
        Self { text, name }
    }

    /// The spec as it was written.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The package's name as it was written, or the whole text if that names no package.
    pub fn name(&self) -> &str {
        self.name
            .as_ref()
            .map_or(&self.text, PackageName::as_source)
    }

    /// Whether it is a name and nothing more.
    pub(crate) fn is_bare(&self) -> bool {
        self.text == self.name()
    }
}

/// `foo 1.2` means `foo 1.2.*` in a recipe, but exactly 1.2 to a solver.
pub(crate) fn with_wildcard(spec: &str) -> String {
    let is_plain = |version: &str| {
        version
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
    };
    match spec.split_once(' ') {
        Some((_, version)) if is_plain(version) && version != "x.x" => format!("{spec}.*"),
        _ => spec.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_found_in_every_form_of_spec() {
        for (spec, expected) in [
            ("libzlib", Some("libzlib")),
            ("conda-forge::libzlib", Some("libzlib")),
            ("conda-forge/linux-64::libzlib >=1.3", Some("libzlib")),
            ("LibZlib>=1.3,<2.0a0", Some("libzlib")),
            ("libzlib=1.3=h0_1", Some("libzlib")),
            ("libzlib[version='>=1.3']", Some("libzlib")),
            ("python 3.12.* *_cpython", Some("python")),
            ("arm-variant * sbsa", Some("arm-variant")),
            ("__glibc >=2.17", Some("__glibc")),
            ("numpy x.x", Some("numpy")),
            ("*", None),
            ("", None),
        ] {
            let name = spec_name(spec);
            assert_eq!(
                name.as_ref().map(PackageName::as_normalized),
                expected,
                "{spec}"
            );
        }
    }

    #[test]
    fn only_a_plain_version_gets_a_wildcard() {
        for (spec, expected) in [
            ("a 1.2", "a 1.2.*"),
            ("a", "a"),
            ("a >=1.2", "a >=1.2"),
            ("a 1.2 h0", "a 1.2 h0"),
            ("numpy x.x", "numpy x.x"),
        ] {
            assert_eq!(with_wildcard(spec), expected);
        }
    }
}
