//! The files beside `meta.yaml` that change what it renders to.

use crate::problem::Result;
use crate::selector::{self, Namespace};
use crate::text::TextFile;
use crate::yaml::{self, Node, Value};

/// In the order in which they apply.
const OVERLAYS: [(&str, Lists); 2] = [
    ("recipe_append.yaml", Lists::Extend),
    ("recipe_clobber.yaml", Lists::Replace),
];

/// What an overlay's list does to the recipe's.
#[derive(Clone, Copy, PartialEq)]
enum Lists {
    Extend,
    Replace,
}

/// They have selectors, and no Jinja.
pub(super) fn apply(root: &mut Node, file: &TextFile, namespace: &Namespace) -> Result<()> {
    for (name, lists) in OVERLAYS {
        let path = file.folder().join(name);
        if !path.is_file() {
            continue;
        }
        let selected = selector::filter(file, &file.attach(&path)?, namespace)?;
        let overlay = yaml::parse(file, &selected)?;
        if overlay.is_map() {
            merge(root, overlay, lists);
        } else if !overlay.is_null() {
            let problem = file.problem(overlay.line, "the file must be a map");
            return Err(problem.remedy("write the sections as in meta.yaml"));
        }
    }
    add_listed_requirements(root, file)
}

/// A recipe with no run requirements takes them from `requirements.txt`.
fn add_listed_requirements(root: &mut Node, file: &TextFile) -> Result<()> {
    let path = file.folder().join("requirements.txt");
    let written = root.get("requirements").and_then(|lists| lists.get("run"));
    if !path.is_file() || written.is_some_and(|run| run.items().iter().any(|item| !item.is_null()))
    {
        return Ok(());
    }
    let mut specs = Vec::new();
    for line in file.attach(&path)?.iter() {
        let text = line
            .text
            .split('#')
            .next()
            .unwrap_or_default()
            .trim()
            .to_owned();
        if !text.is_empty() {
            specs.push(Node {
                line: line.number,
                value: Value::Text { text, quoted: true },
            });
        }
    }
    let under = |key: &str, node| Node {
        line: 1,
        value: Value::Map(vec![(key.to_owned(), node)]),
    };
    let run = Node {
        line: 1,
        value: Value::List(specs),
    };
    merge(
        root,
        under("requirements", under("run", run)),
        Lists::Replace,
    );
    Ok(())
}

fn merge(base: &mut Node, overlay: Node, lists: Lists) {
    match (&mut base.value, overlay.value) {
        (Value::Map(known), Value::Map(entries)) => {
            for (key, node) in entries {
                match known.iter_mut().find(|(name, _)| *name == key) {
                    // Selectors have left nothing to append.
                    Some((_, old))
                        if node.is_null() && old.text().is_none() && lists == Lists::Extend => {}
                    Some((_, old)) => merge(old, node, lists),
                    None => known.push((key, node)),
                }
            }
        }
        (Value::List(known), Value::List(items)) if lists == Lists::Extend => known.extend(items),
        (_, value) => {
            *base = Node {
                line: overlay.line,
                value,
            }
        }
    }
}
