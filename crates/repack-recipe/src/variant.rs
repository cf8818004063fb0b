//! One row of the variant matrix.

use std::collections::BTreeMap;

/// One value for each key.
pub(crate) type Variant = BTreeMap<String, String>;
