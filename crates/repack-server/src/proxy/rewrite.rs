//! Making what a shard index says of other places true at the proxy, which is all that its clients can reach.

use std::io::{self, Read, Write};

use rmpv::Value;

use super::shards::MAX_SHARD_BYTES;
use crate::repodata::{RELATIONS, Relate};

/// Where the proxy has the shards.
const OWN_SHARDS: &str = "./shards/";

pub(super) fn shard_index(
    msgpack: impl Read,
    mut out: &mut dyn Write,
    relate: Relate,
) -> io::Result<()> {
    let mut index = rmpv::decode::read_value(&mut msgpack.take(MAX_SHARD_BYTES))?;
    if let Some(Value::Map(info)) = field(&mut index, "info") {
        info.retain_mut(|(key, value)| {
            match (key.as_str(), &mut *value) {
                (Some("base_url"), _) => *value = "".into(),
                (Some("shards_base_url"), _) => *value = OWN_SHARDS.into(),
                (Some(RELATIONS), Value::Map(relations)) => {
                    relations.retain_mut(|(kind, path)| {
                        let names = kind.as_str().zip(path.as_str());
                        let own = names.and_then(|(kind, path)| relate(kind, path));
                        own.map(|own| *path = own.into()).is_some()
                    });
                    return !relations.is_empty();
                }
                _ => {}
            }
            true
        });
    }
    Ok(rmpv::encode::write_value(&mut out, &index)?)
}

fn field<'a>(map: &'a mut Value, name: &str) -> Option<&'a mut Value> {
    let Value::Map(fields) = map else { return None };
    let (_, value) = fields
        .iter_mut()
        .find(|(key, _)| key.as_str() == Some(name))?;
    Some(value)
}
