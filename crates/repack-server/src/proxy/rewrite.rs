//! Taking the other hosts out of an index, since the proxy is all that its clients can reach.

use std::collections::BTreeMap;
use std::io::{self, Read};

use rmpv::Value;
use serde_json::value::{RawValue, to_raw_value};

/// Where the proxy has the shards.
const OWN_SHARDS: &str = "./shards/";

/// Repodata without its `base_url`. It is held whole, which only an upstream with one costs.
pub(super) fn repodata(mut json: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    json.read_to_end(&mut bytes)?;
    let mut parts: BTreeMap<String, &RawValue> = serde_json::from_slice(&bytes)?;
    let mut info: BTreeMap<String, &RawValue> =
        serde_json::from_str(parts.get("info").map_or("{}", |info| info.get()))?;
    info.remove("base_url");
    let (info, version) = (to_raw_value(&info)?, to_raw_value(&1)?);
    parts.insert("info".into(), &info);
    parts.insert("repodata_version".into(), &version);
    Ok(serde_json::to_vec(&parts)?)
}

/// A shard index that names only the proxy, and the `shards_base_url` that it had.
pub(super) fn shard_index(mut msgpack: impl Read) -> io::Result<(Vec<u8>, String)> {
    let mut index = rmpv::decode::read_value(&mut msgpack)?;
    let incomplete = || io::Error::other("it has no `info.shards_base_url`");
    let info = field(&mut index, "info").ok_or_else(incomplete)?;
    if let Some(base_url) = field(info, "base_url") {
        *base_url = "".into();
    }
    let shards = field(info, "shards_base_url").ok_or_else(incomplete)?;
    let theirs = std::mem::replace(shards, OWN_SHARDS.into());
    let mut bytes = Vec::new();
    rmpv::encode::write_value(&mut bytes, &index)?;
    Ok((bytes, theirs.as_str().ok_or_else(incomplete)?.to_owned()))
}

fn field<'a>(map: &'a mut Value, name: &str) -> Option<&'a mut Value> {
    let Value::Map(fields) = map else { return None };
    let (_, value) = fields
        .iter_mut()
        .find(|(key, _)| key.as_str() == Some(name))?;
    Some(value)
}
