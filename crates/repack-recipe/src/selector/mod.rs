//! Line selectors: `# [linux and py > 310]`.

mod eval;
mod namespace;
mod parse;
mod value;

pub(crate) use namespace::Namespace;
pub(crate) use value::Value;

use crate::problem::{Result, closest};
use crate::text::{Lines, TextFile};
use parse::Expr;

/// Drops the lines whose selector is false and blanks whole-line comments.
pub(crate) fn filter(file: &TextFile, lines: &Lines, namespace: &Namespace) -> Result<Lines> {
    let mut kept = Vec::with_capacity(lines.0.len());
    for (number, line) in &lines.0 {
        let (content, selector) = split(line);
        if selector.map_or(Ok(true), |selector| {
            holds(file, *number, selector, namespace)
        })? {
            kept.push((*number, content.to_owned()));
        }
    }
    Ok(Lines(kept))
}

fn holds(file: &TextFile, line: usize, selector: &str, namespace: &Namespace) -> Result<bool> {
    let mut unknown = Vec::new();
    let value = parse::parse(selector).and_then(|expr| eval::eval(&expr, namespace, &mut unknown));
    for name in &unknown {
        let remedy = closest(name, namespace.names())
            .map_or(format!("define `{name}` in a variant file"), |known| {
                format!("did you mean `{known}`?")
            });
        file.warn(
            file.problem(
                line,
                format!("unknown name `{name}` in a selector counts as False"),
            )
            .remedy(remedy),
        );
    }
    value.map(|value| value.is_true()).map_err(|cause| {
        let remedy = unknown.first().map_or(
            "a selector is a Python expression without brackets, such as `linux and int(py) > 310`"
                .into(),
            |name| format!("`{name}` is not defined: give it a value in a variant file (-m)"),
        );
        file.problem(line, format!("cannot evaluate the selector: {cause}"))
            .remedy(remedy)
    })
}

/// A line's content and its selector. Filtering and used-variable detection share this reading.
pub(crate) fn split(line: &str) -> (&str, Option<&str>) {
    let line = line.trim_end();
    if line.trim_start().starts_with('#') {
        return ("", None);
    }
    let brackets = line
        .rfind(']')
        .and_then(|close| Some((line[..close].rfind('[')?, close)));
    let Some((open, close)) = brackets else {
        return (line, None);
    };
    let (selector, trailing) = (&line[open + 1..close], &line[close + 1..]);
    if selector.is_empty() || selector.contains(']') {
        return (line, None);
    }
    match comment_start(line).filter(|start| *start < open) {
        Some(start) if !trailing.contains(['(', ')']) => (line[..start].trim_end(), Some(selector)),
        None if trailing.is_empty() && is_bare_selector(&line[..open], selector) => {
            (line[..open].trim_end(), Some(selector))
        }
        _ => (line, None),
    }
}

/// The first `#` that is outside quotes and starts a comment.
fn comment_start(line: &str) -> Option<usize> {
    let bytes = line.as_bytes();
    let mut at = 0;
    while at < bytes.len() {
        let previous = at.checked_sub(1).map_or(b' ', |before| bytes[before]);
        match bytes[at] {
            b'\\' => at += 1,
            // An apostrophe inside a word, or one that is never closed, quotes nothing.
            quote @ (b'"' | b'\'') if !previous.is_ascii_alphanumeric() => {
                let closing = (at + 1..bytes.len()).find(|&end| {
                    bytes[end] == quote && (quote == b'\'' || bytes[end - 1] != b'\\')
                });
                at = closing.unwrap_or(at);
            }
            b'#' if previous.is_ascii_whitespace()
                || line[at + 1..].trim_start().starts_with('[') =>
            {
                return Some(at);
            }
            _ => {}
        }
        at += 1;
    }
    None
}

/// Without a `#`, brackets may as well be a slice, a shell test or a YAML list.
fn is_bare_selector(before: &str, selector: &str) -> bool {
    let Ok(expr) = parse::parse(selector) else {
        return false;
    };
    let could_be_a_list =
        before.trim_end().ends_with([':', '-', '=', ',']) || before.trim().is_empty();
    let names = expr.names();
    before.ends_with(char::is_whitespace)
        && !matches!(expr, Expr::Tuple(_))
        && !names.is_empty()
        && (!could_be_a_list || names.iter().all(|name| namespace::is_platform_name(name)))
}

#[cfg(test)]
mod tests;
