//! Line selectors: `# [linux and py > 310]`.

mod eval;
mod namespace;
mod parse;
mod slips;
mod value;

pub(crate) use namespace::Namespace;
pub(crate) use value::Value;

use crate::problem::{Result, closest};
use crate::text::{Lines, TextFile};
use parse::Expr;

/// Drops the lines whose selector is false and blanks whole-line comments.
pub(crate) fn filter(file: &TextFile, lines: &Lines, namespace: &Namespace) -> Result<Lines> {
    let mut kept = Lines::default();
    for line in lines.iter() {
        let SplitLine { content, selector } = split(&line.text);
        if let Some(selector) = selector
            && !holds(file, line.number, selector, namespace)?
        {
            continue;
        }
        kept.push(line.number, content);
    }
    Ok(kept)
}

fn holds(file: &TextFile, line: usize, selector: &str, namespace: &Namespace) -> Result<bool> {
    if let Some((word, meant)) = slips::mistyped_platform(selector) {
        let cause = format!("no platform is called `{word}`");
        return Err(file.problem(line, cause).remedy(format!("write `{meant}`")));
    }
    let mut unknown = Vec::new();
    let value = parse::parse(selector).and_then(|expr| eval::eval(&expr, namespace, &mut unknown));
    if let Ok(value) = &value
        && let Some((name, meant)) = deciding_slip(selector, value.is_true(), &unknown, namespace)
    {
        let cause =
            format!("unknown name `{name}` in a selector counts as False, which decides this line");
        let remedy = format!("did you mean `{meant}`? If not, define `{name}` in a variant file");
        return Err(file.problem(line, cause).remedy(remedy));
    }
    for name in &unknown {
        let cause = format!("unknown name `{name}` in a selector counts as False");
        let remedy = match closest(name, namespace.names()) {
            Some(known) => format!("did you mean `{known}`?"),
            None => format!("define `{name}` in a variant file"),
        };
        file.warn(file.problem(line, cause).remedy(remedy));
    }
    let cause = match value {
        Ok(value) => return Ok(value.is_true()),
        Err(cause) => format!("cannot evaluate the selector: {cause}"),
    };
    let remedy = match unknown.first() {
        Some(name) => format!("`{name}` is not defined: give it a value in a variant file (-m)"),
        None => {
            "a selector is a Python expression without brackets, such as `linux and int(py) > 310`"
                .into()
        }
    };
    Err(file.problem(line, cause).remedy(remedy))
}

/// A mistyped name among the `unknown`, and what it stands for, if the selector would otherwise not come out as `outcome`.
fn deciding_slip<'a>(
    selector: &str,
    outcome: bool,
    unknown: &'a [String],
    namespace: &Namespace,
) -> Option<(&'a str, String)> {
    let slips = Vec::from_iter(
        unknown
            .iter()
            .filter_map(|name| Some((name, slips::meant_by(name, namespace)?))),
    );
    let (first, (meant, _)) = slips.first()?;
    let mut corrected = namespace.clone();
    for (name, (_, value)) in &slips {
        corrected.set(name, value.clone());
    }
    let value = eval::eval(&parse::parse(selector).ok()?, &corrected, &mut Vec::new()).ok()?;
    (value.is_true() != outcome).then(|| (first.as_str(), meant.clone()))
}

#[derive(Debug, PartialEq)]
pub(crate) struct SplitLine<'a> {
    pub content: &'a str,
    /// Without its brackets.
    pub selector: Option<&'a str>,
}

/// Filtering and used-variable detection share this reading.
pub(crate) fn split(line: &str) -> SplitLine<'_> {
    let line = line.trim_end();
    let content = if line.trim_start().starts_with('#') {
        ""
    } else {
        line
    };
    split_off_selector(content).unwrap_or(SplitLine {
        content,
        selector: None,
    })
}

fn split_off_selector(line: &str) -> Option<SplitLine<'_>> {
    let (opened, trailing) = line.rsplit_once(']')?;
    let (before, selector) = opened.rsplit_once('[')?;
    if selector.is_empty() || selector.contains(']') {
        return None;
    }
    let content = match comment_start(line).filter(|start| *start < before.len()) {
        Some(start) if !trailing.contains(['(', ')']) => &line[..start],
        None if trailing.is_empty() && is_bare_selector(before, selector) => before,
        _ => return None,
    };
    Some(SplitLine {
        content: content.trim_end(),
        selector: Some(selector),
    })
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
