//! Whether a package's licence is a denied one. Many packages name theirs in words of their own.

use std::str::FromStr;

use globset::GlobBuilder;
use spdx::{Expression, ParseMode};

const OWN_PREFIX: &str = "licenseref-";
/// As old packages write them. Guessing at names is left out, since it takes `GPL` for version 2.
const MODE: ParseMode = ParseMode {
    allow_imprecise_license_names: false,
    allow_unknown: false,
    ..ParseMode::LAX
};
/// The longer names first.
const SPELT_OUT: [(&str, &str); 12] = [
    ("affero general public", "agpl"),
    ("affero gpl", "agpl"),
    ("library or lesser general public", "lgpl"),
    ("lesser general public", "lgpl"),
    ("library general public", "lgpl"),
    ("lesser gpl", "lgpl"),
    ("general public", "gpl"),
    ("gnu public", "gpl"),
    ("mozilla public", "mpl"),
    ("eclipse public", "epl"),
    ("server side public", "sspl"),
    ("business source", "busl"),
];
/// `GPL-3.0-only` and `GPL-3.0-or-later` thus count as one.
const FILLERS: [&str; 9] = [
    "gnu", "later", "licence", "license", "only", "or", "software", "v", "version",
];

/// `GNU General Public License v3` and `GPL-3.0-only` both give `gpl 3`.
fn words(text: &str) -> Vec<String> {
    let mut text = Vec::from_iter(text.to_lowercase().split_whitespace()).join(" ");
    for (long, short) in SPELT_OUT {
        text = text.replace(long, short);
    }
    let mut words = Vec::new();
    for word in text.split(|c: char| !c.is_ascii_alphanumeric() && c != '.') {
        let (name, number) = word.split_at(
            word.find(|c: char| c.is_ascii_digit())
                .unwrap_or(word.len()),
        );
        let name = name.trim_matches('.');
        let name = name
            .strip_suffix('v')
            .filter(|_| !number.is_empty())
            .unwrap_or(name);
        words.extend([name, number.trim_end_matches('.').trim_end_matches(".0")]);
    }
    words
        .into_iter()
        .filter(|word| !word.is_empty() && !FILLERS.contains(word))
        .map(str::to_owned)
        .collect()
}

fn is_number(word: &str) -> bool {
    word.starts_with(|c: char| c.is_ascii_digit())
}

/// An SPDX identifier, a `LicenseRef-`, or a pattern for some.
#[derive(Debug)]
pub(crate) struct DeniedLicense {
    pub text: String,
    glob: globset::GlobMatcher,
    /// The words of each licence that it stands for.
    names: Vec<Vec<String>>,
}

impl FromStr for DeniedLicense {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let unknown = || {
            format!(
                "`{text}` is no SPDX identifier; write one such as AGPL-3.0-only, or a pattern such as AGPL-*"
            )
        };
        let glob = GlobBuilder::new(text)
            .case_insensitive(true)
            .build()
            .map_err(|_| unknown())?
            .compile_matcher();
        let known = spdx::identifiers::LICENSES
            .iter()
            .filter(|license| glob.is_match(license.name));
        let mut names = Vec::from_iter(known.map(|license| words(license.name)));
        let lowercase = text.to_lowercase();
        let own = lowercase.strip_prefix(OWN_PREFIX);
        if names.is_empty() && own.is_none() {
            return Err(unknown());
        }
        // Free text has no `LicenseRef-`, and may name a version that never was.
        let family = own.or(lowercase.strip_suffix("-*"));
        names.extend(family.map(words).filter(|name| !name.is_empty()));
        Ok(Self {
            text: text.to_owned(),
            glob,
            names,
        })
    }
}

impl DeniedLicense {
    fn is(&self, identifier: &str) -> bool {
        // SPDX once had identifiers such as `GPL-3.0-with-GCC-exception`.
        let plain = identifier.split("-with-").next().unwrap_or(identifier);
        self.glob.is_match(identifier) || self.names.contains(&words(plain))
    }

    /// A name without a version, such as `GPL`, may mean any.
    fn is_named_in(&self, text: &str) -> bool {
        let said = words(text);
        let starts_with = |rest: &[String], name: &[String]| {
            let family = &name[..name
                .iter()
                .position(|word| is_number(word))
                .unwrap_or(name.len())];
            rest.starts_with(name)
                || (!family.is_empty()
                    && rest
                        .strip_prefix(family)
                        .is_some_and(|after| !after.first().is_some_and(|word| is_number(word))))
        };
        text.split([' ', ',', '(', ')'])
            .any(|word| self.glob.is_match(word))
            || (0..said.len()).any(|start| {
                self.names
                    .iter()
                    .any(|name| starts_with(&said[start..], name))
            })
    }
}

/// One of `denied` that whoever uses the package cannot avoid. `A OR B` leaves a choice.
pub(crate) fn unavoidable<'a>(
    license: &str,
    denied: &'a [DeniedLicense],
) -> Option<&'a DeniedLicense> {
    let Ok(expression) = Expression::parse_mode(license, MODE) else {
        return denied.iter().find(|denied| denied.is_named_in(license));
    };
    let mut found = None;
    let has_way_out = expression.evaluate(|term| {
        let identifier = term
            .license
            .id()
            .map_or_else(|| term.license.to_string(), |id| id.name.to_owned());
        let own = denied.iter().find(|denied| denied.is(&identifier));
        found = found.or(own);
        own.is_none()
    });
    found.filter(|_| !has_way_out)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_licence_is_known_however_it_is_written() {
        for (rule, denied, allowed) in [
            (
                "AGPL-3.0-only",
                "AGPL-3.0-only|AGPL-3.0-or-later|AGPL-3.0|agpl-3.0+|AGPLv3|AGPL|MIT AND AGPL-3.0-only|GNU Affero General Public License v3 or later (AGPLv3+)|GNU AFFERO GPL 3.0|Dual Licensed - GNU AFFERO GPL 3.0 or Artifex Commercial License",
                "MIT|GPL-3.0-only|MIT OR AGPL-3.0-only|AGPL-1.0-only|",
            ),
            (
                "gpl-3.0-only",
                "GPL-3.0-only WITH GCC-exception-3.1|GPL-3.0-with-GCC-exception|GNU Public License|GPL 3|GPL|GPL (>= 3)|GNU General Public License, version 3",
                "LGPL-3.0-only|GPL-2.0-only|GPLv2|GNU Lesser General Public License v3",
            ),
            (
                "GPL-*",
                "GPL-2.0-or-later|GPL2|GPL 2.1",
                "LGPL-2.1-only|Apache 2.0",
            ),
            ("MIT", "MIT|MIT License", "MIT-0|Limited"),
            (
                "LicenseRef-NVIDIA-*",
                "LicenseRef-NVIDIA-End-User-License-Agreement|BSD and LicenseRef-NVIDIA-X|NVIDIA Proprietary Software",
                "LicenseRef-Other",
            ),
        ] {
            let rules = [rule.parse().unwrap()];
            for (licenses, expected) in [(denied, true), (allowed, false)] {
                for license in licenses.split('|') {
                    assert_eq!(
                        unavoidable(license, &rules).is_some(),
                        expected,
                        "{license} under {rule}"
                    );
                }
            }
        }
        assert!("AGPL-3.0-onyl".parse::<DeniedLicense>().is_err());
    }
}
