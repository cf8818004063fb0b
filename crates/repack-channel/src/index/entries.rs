//! Reading the entries of a `repodata.json`, wherever it has them.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::header::{Header, Relations};

#[derive(Deserialize)]
#[serde(bound = "Entry: Deserialize<'de>")]
pub(crate) struct Repodata<Entry> {
    info: Option<Info>,
    #[serde(default)]
    packages: BTreeMap<String, Entry>,
    #[serde(default, rename = "packages.conda")]
    conda_packages: BTreeMap<String, Entry>,
    /// By extension, and then by file name without it.
    #[serde(default)]
    v3: BTreeMap<String, BTreeMap<String, Entry>>,
}

#[derive(Default, Deserialize)]
struct Info {
    base_url: Option<String>,
    channel_relations: Option<Relations>,
}

impl<Entry> Repodata<Entry> {
    pub fn take_header(&mut self) -> Header {
        let info = self.info.take().unwrap_or_default();
        let Relations { base, overrides } = info.channel_relations.unwrap_or_default();
        Header {
            base_url: info.base_url,
            base,
            overrides,
        }
    }

    /// By file name.
    pub fn into_entries(self) -> BTreeMap<String, Entry> {
        let mut entries = self.packages;
        entries.extend(self.conda_packages);
        for (extension, by_stem) in self.v3 {
            entries.extend(
                by_stem
                    .into_iter()
                    .map(|(stem, entry)| (format!("{stem}.{extension}"), entry)),
            );
        }
        entries
    }
}
