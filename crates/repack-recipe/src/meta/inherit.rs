//! What an output's sections take from those at the top level.

use crate::problem::Result;
use crate::section::Section;
use crate::yaml::{Node, Value};

/// The keys of `build` that only the output named like the recipe takes.
const PARENTS_ONLY: [&str; 5] = [
    "run_exports",
    "entry_points",
    "noarch",
    "noarch_python",
    "python_version_independent",
];
/// The keys of `build` that an output may write beside its name.
const SHORTHANDS: [&str; 7] = [
    "entry_points",
    "features",
    "noarch",
    "noarch_python",
    "python_version_independent",
    "string",
    "track_features",
];

/// The section `key` of the output `entry`.
///
/// The parent, which is the output named like the recipe, merges its section with the top level's
/// by key. Another output has its own section or, for `build` and `about`, else the top level's.
pub(super) fn section<'a>(
    root: &Section<'a>,
    entry: &Section,
    key: &'static str,
    is_parent: bool,
) -> Result<Section<'a>> {
    let own = own_node(entry, key)?;
    let top = root.section(key)?.node;
    let is_inherited = |name: &str| {
        if is_parent {
            own.as_ref().is_none_or(|own| own.get(name).is_none())
        } else {
            own.is_none() && matches!(key, "build" | "about") && !PARENTS_ONLY.contains(&name)
        }
    };
    let mut entries = top.entries().to_vec();
    // The top-level script runs once, for all outputs.
    entries.retain(|(name, _)| name != "script" && is_inherited(name));
    if key == "build" {
        for name in SHORTHANDS {
            // conda-build drops the others where the output has a `build`, so they stay unread and get a warning.
            if (own.is_none() || name == "noarch")
                && let Some(node) = entry.get(name)
            {
                entries.retain(|(known, _)| known != name);
                entries.push((name.to_owned(), node.clone()));
            }
        }
    }
    let mut line = top.line;
    if let Some(own) = &own {
        entries.extend_from_slice(own.entries());
        line = own.line;
    }
    Section::new(
        root.file,
        key,
        &Node {
            line,
            value: Value::Map(entries),
        },
    )
}

fn own_node(entry: &Section, key: &'static str) -> Result<Option<Node>> {
    let Some(node) = entry.raw(key) else {
        return Ok(None);
    };
    // A plain list of requirements stands for both `host` and `run`.
    if key == "requirements" && matches!(node.value, Value::List(_)) {
        let lists = vec![("host".into(), node.clone()), ("run".into(), node.clone())];
        return Ok(Some(Node {
            line: node.line,
            value: Value::Map(lists),
        }));
    }
    Ok(Some(entry.section(key)?.node))
}
