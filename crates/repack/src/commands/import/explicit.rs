//! The environment that was tested, as `conda list --explicit --sha256` prints it.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context as _, Result};
use rattler_conda_types::{PackageRecord, RepoDataRecord, Subdir};
use repack_channel::{Channel, Entry};
use url::Url;

/// The test had the import's packages in a scratch folder, so the list names their copies in `channel`.
pub fn list(environment: &[RepoDataRecord], platform: Subdir, channel: &Path) -> Result<String> {
    let entries = Channel::open(channel)?.reader().entries()?;
    let published = BTreeMap::from_iter(entries.iter().map(|entry| (entry.key.as_str(), entry)));
    let folder = fs_err::canonicalize(channel)?;
    let mut text = format!("# platform: {platform}\n@EXPLICIT\n");
    for record in PackageRecord::sort_topologically(environment.to_vec()) {
        let key = format!("{}/{}", record.package_record.subdir, record.identifier);
        let (url, package) = match published.get(key.as_str()) {
            Some(Entry { record, .. }) => {
                let url = Url::from_file_path(folder.join(&key)).ok();
                (url.context("the channel's path is no URL")?.into(), record)
            }
            None => (
                repack_http::public_url(record.url.as_str()),
                &record.package_record,
            ),
        };
        let digest = package
            .sha256
            .map(|sha256| format!("#{}", hex::encode(sha256)));
        text += &format!("{url}{}\n", digest.unwrap_or_default());
    }
    Ok(text)
}
