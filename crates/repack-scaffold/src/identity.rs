//! Reading a project and a version from the name of a vendor's file.

use std::sync::LazyLock;

use regex::Regex;

use crate::draft::package_name;

/// The version may follow an epoch, whose colon is escaped in a URL.
static DEB: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"^(?<name>[^_]+)_(?:\d+(?::|%3a))?(?<version>\d+(?:\.\d+)*)";
    Regex::new(pattern).expect("a valid pattern")
});

static OTHER: LazyLock<Regex> = LazyLock::new(|| {
    let platform = r"-(?:linux|windows|win)(?:-[a-z][a-z0-9_]*)*";
    let version = r"\d+(?:\.\d+)*(?:\.?(?:a|b|rc|post|dev)\d+)*";
    let pattern = format!(r"^(?<name>.+?)(?:{platform})?[-_]v?(?<version>{version})(?:[-_.+]|$)");
    Regex::new(&pattern).expect("a valid pattern")
});

/// What a vendor's file name says.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Identity {
    /// The project, in lower case and with `-`.
    pub name: String,
    /// Empty if the name has none.
    pub version: String,
}

impl Identity {
    /// Reads names such as `a_b-1.2-py3-none-any.whl`, `a_1.2-3_amd64.deb` and `a-linux-x86_64-1.2_cuda12-archive.tar.xz`.
    pub fn of(file: &str) -> Self {
        let pattern = if file.ends_with(".deb") { &DEB } else { &OTHER };
        match pattern.captures(file) {
            Some(parts) => Self {
                name: package_name(&parts["name"]),
                version: parts["version"].to_owned(),
            },
            None => Self {
                name: package_name(file.split('.').next().unwrap_or(file)),
                version: String::new(),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn file_names_give_a_project_and_a_version() {
        for (file, name, version) in [
            ("a_b-1.2-py3-none-any.whl", "a-b", "1.2"),
            ("A-1.2rc1.tar.gz", "a", "1.2rc1"),
            ("liba8_1%3a8.9-3_amd64.deb", "liba8", "8.9"),
            ("a-linux-x86_64-1.2_cuda12-archive.tar.xz", "a", "1.2"),
            ("latest.tar.gz", "latest", ""),
        ] {
            let expected = Identity {
                name: name.into(),
                version: version.into(),
            };
            assert_eq!(Identity::of(file), expected);
        }
    }
}
