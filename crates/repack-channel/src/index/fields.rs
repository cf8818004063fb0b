//! JSON whose shape is a package's own.

use serde_json::{Map, Value};

/// Fields that we do not know pass through, in their order.
pub(crate) type Fields = Map<String, Value>;

/// Parses JSON that a record holds.
pub(crate) fn parse_fields(json: &str) -> Fields {
    serde_json::from_str(json).unwrap_or_default()
}
