//! Which files a package must and must not hold.

use crate::glob::Globs;

/// One `package_contents` test.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ContentsTest {
    /// Each pattern must match a packaged file.
    pub required: Globs,
    pub forbidden: Globs,
    /// Whether every file must match a required pattern.
    pub is_strict: bool,
}

impl ContentsTest {
    /// What a package with these files contains against the test.
    pub fn violation(&self, paths: &[String]) -> Option<String> {
        if let Some(pattern) = self.required.unmatched(paths).first() {
            return Some(format!("nothing that matches `{pattern}`"));
        }
        if let Some(path) = paths.iter().find(|path| self.forbidden.matches(path)) {
            return Some(path.clone());
        }
        let unlisted = paths
            .iter()
            .find(|path| self.is_strict && !self.required.matches(path))?;
        Some(format!("{unlisted}, which no pattern lists"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_violation_is_named() {
        let globs = |pattern: &str| Globs::flat(&[pattern.to_owned()]).unwrap();
        let paths = ["bin/a".to_owned(), "share/b".to_owned()];
        for (required, forbidden, is_strict, expected) in [
            ("bin/*", "lib/*", false, None),
            ("*", "lib/*", true, None),
            ("lib/*", "none", false, Some("nothing that matches `lib/*`")),
            ("bin/*", "share/*", false, Some("share/b")),
            (
                "bin/*",
                "none",
                true,
                Some("share/b, which no pattern lists"),
            ),
        ] {
            let test = ContentsTest {
                required: globs(required),
                forbidden: globs(forbidden),
                is_strict,
            };
            assert_eq!(test.violation(&paths).as_deref(), expected);
        }
    }
}
