//! What a wheel says of itself.

use std::io;
use std::path::Path;

use repack_audit::Contents;
use repack_text::decode_text;
use repack_wheels::License;

use crate::draft::package_name;

/// The commonest values of the free-text `License` field that are SPDX's too, or nearly.
const SPDX_NAMES: [(&str, &str); 6] = [
    ("apache-2.0", "Apache-2.0"),
    ("apache-license-2.0", "Apache-2.0"),
    ("bsd-2-clause", "BSD-2-Clause"),
    ("bsd-3-clause", "BSD-3-Clause"),
    ("mit", "MIT"),
    ("mit-license", "MIT"),
];

/// The text of a wheel's `METADATA`, which is empty for other archives.
pub(crate) fn read(unpacked: &Path, contents: &Contents) -> io::Result<String> {
    let Some(path) = own_metadata(contents) else {
        return Ok(String::new());
    };
    let bytes = fs_err::read(unpacked.join(path))?;
    Ok(decode_text(&bytes).unwrap_or_else(|error| error.lossy))
}

/// Only a folder at the top describes the archive. Deeper ones belong to projects that it bundles.
fn own_metadata(contents: &Contents) -> Option<&String> {
    contents.paths.iter().find(|path| {
        let stem = path.strip_suffix(".dist-info/METADATA");
        stem.is_some_and(|stem| !stem.contains('/'))
    })
}

/// A licence without a name is called after the `package`.
pub(crate) fn spdx_expression(license: Option<&License>, package: &str) -> String {
    let title = match license {
        Some(License::Expression(expression)) => return expression.clone(),
        Some(License::Title(title)) => title.as_str(),
        None => package,
    };
    let title = package_name(title.trim_start_matches("LicenseRef-"));
    match SPDX_NAMES.iter().find(|(written, _)| *written == title) {
        Some((_, name)) => name.to_string(),
        None => format!("LicenseRef-{title}"),
    }
}

#[cfg(test)]
mod tests {
    use repack_wheels::Description;

    use super::*;

    #[test]
    fn any_licence_becomes_an_spdx_expression() {
        let whole_text = format!("License: Copyright\n        {}\n", "word ".repeat(30));
        for (metadata, expected) in [
            ("License-Expression: MIT OR 0BSD\n", "MIT OR 0BSD"),
            ("License: Apache License 2.0\n", "Apache-2.0"),
            ("License: LicenseRef-Tiny-EULA\n", "LicenseRef-tiny-eula"),
            (
                "Classifier: License :: OSI Approved :: MIT License\n",
                "MIT",
            ),
            ("License: UNKNOWN\n", "LicenseRef-a"),
            (whole_text.as_str(), "LicenseRef-a"),
            ("", "LicenseRef-a"),
        ] {
            let license = Description::parse(metadata).unwrap().license;
            assert_eq!(spdx_expression(license.as_ref(), "a"), expected);
        }
    }

    #[test]
    fn a_bundled_project_does_not_describe_the_archive() {
        let own = "a_b-1.dist-info/METADATA";
        let mut contents = Contents::default();
        contents.paths.insert("a/six-1.dist-info/METADATA".into());
        assert_eq!(own_metadata(&contents), None);
        contents.paths.insert(own.into());
        assert_eq!(own_metadata(&contents).unwrap(), own);
    }
}
