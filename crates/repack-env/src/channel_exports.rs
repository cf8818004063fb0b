//! A channel's `run_exports.json`, whose word counts for more than a package's own (CEP 21).

use std::collections::HashMap;
use std::sync::Arc;

use rattler_conda_types::SubdirRunExportsJson;
use reqwest::{StatusCode, Url};
use reqwest_middleware::ClientWithMiddleware;
use tokio::sync::Mutex;

use crate::error::{Error, failed};

const FILE: &str = "run_exports.json";

type Listing = Option<Arc<SubdirRunExportsJson>>;

/// Fetches each remote subdir's once.
#[derive(Default)]
pub(crate) struct ChannelExports(Mutex<HashMap<Url, Listing>>);

impl ChannelExports {
    /// That of the subdir in which `package` lies. `None` if it has none.
    pub async fn beside(
        &self,
        package: &Url,
        client: &ClientWithMiddleware,
    ) -> Result<Listing, Error> {
        let url = package
            .join(FILE)
            .map_err(failed("cannot name a channel's run exports"))?;
        let action = format!("cannot read {url}");
        let parse = |bytes: Vec<u8>| {
            serde_json::from_slice(&bytes)
                .map(Arc::new)
                .map_err(failed(&action))
        };
        // Builds add to a folder meanwhile.
        if let Ok(path) = url.to_file_path() {
            let bytes = path.exists().then(|| fs_err::read(path)).transpose()?;
            return bytes.map(parse).transpose();
        }
        let mut known = self.0.lock().await;
        if !known.contains_key(&url) {
            let bytes = match fetch(&format!("{url}.zst"), client).await? {
                Some(compressed) => {
                    Some(zstd::decode_all(&compressed[..]).map_err(failed(&action))?)
                }
                None => fetch(url.as_str(), client).await?,
            };
            known.insert(url.clone(), bytes.map(parse).transpose()?);
        }
        Ok(known[&url].clone())
    }
}

async fn fetch(url: &str, client: &ClientWithMiddleware) -> Result<Option<Vec<u8>>, Error> {
    let action = format!("cannot read {url}");
    let response = client.get(url).send().await.map_err(failed(&action))?;
    // A bucket that may not be listed answers 403 for a file that it lacks.
    if [StatusCode::NOT_FOUND, StatusCode::FORBIDDEN].contains(&response.status()) {
        return Ok(None);
    }
    let response = response.error_for_status().map_err(failed(&action))?;
    Ok(Some(
        response.bytes().await.map_err(failed(&action))?.into(),
    ))
}
