//! Which paths a package may use.

use crate::error::Error;

/// Linux's `PATH_MAX`.
pub(super) const MAX_PATH_BYTES: usize = 4096;
/// Installers keep every ancestor of every path in memory.
const MAX_DEPTH: usize = 128;

pub(super) fn refuse(path: &str, cause: &str) -> Error {
    let shown: String = path.chars().take(300).collect();
    Error::Unsafe(format!("its entry `{}` {cause}", shown.escape_debug()))
}

/// Without empty parts and `.`, so that one place has one name.
fn normalized(path: &str) -> String {
    let parts = path.split('/').filter(|part| !matches!(*part, "" | "."));
    parts.collect::<Vec<_>>().join("/")
}

/// The normalized path, if it is relative and never climbs.
///
/// A backslash counts as a separator, as it does on Windows.
pub(crate) fn inside(path: &str) -> Result<String, Error> {
    let parts = || path.split(['/', '\\']);
    if path.len() > MAX_PATH_BYTES || parts().count() > MAX_DEPTH {
        let cause = format!("is over the limit of {MAX_PATH_BYTES} bytes or {MAX_DEPTH} levels");
        return Err(refuse(path, &cause));
    }
    let has_drive = matches!(path.as_bytes(), [_, b':', b'/' | b'\\', ..]);
    if has_drive || path.starts_with(['/', '\\']) || parts().any(|part| part == "..") {
        return Err(refuse(path, "leaves the prefix"));
    }
    if path.contains('\0') {
        return Err(refuse(path, "has a NUL in its name"));
    }
    Ok(normalized(path))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_relative_and_never_climbs() {
        for (path, expected) in [
            ("lib/a.so", Some("lib/a.so")),
            ("./lib//./a..so/", Some("lib/a..so")),
            ("share/a\\b", Some("share/a\\b")),
            ("man/A::B.3", Some("man/A::B.3")),
            ("../a", None),
            ("lib/../a", None),
            ("lib\\..\\..\\a", None),
            ("/a", None),
            ("\\a", None),
            ("C:/a", None),
            ("a\0", None),
            (&"a/".repeat(200), None),
        ] {
            assert_eq!(inside(path).ok().as_deref(), expected, "{path}");
        }
    }
}
