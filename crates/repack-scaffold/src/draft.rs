//! A recipe that repack proposes, and the quoting that keeps vendors' text from becoming part of it.

use std::collections::BTreeMap;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use serde::Serialize;

use crate::error::Error;

/// A proposed recipe.
#[derive(Debug)]
pub struct Draft {
    /// The package's name.
    pub name: String,
    pub version: String,
    /// By name.
    pub files: BTreeMap<String, String>,
    /// What could not be mapped. The recipe's first lines repeat it.
    pub notes: Vec<String>,
}

/// A YAML scalar in which neither Jinja nor a selector finds anything.
fn scalar(text: &str) -> String {
    let is_word = |c: char| c.is_ascii_alphanumeric() || " ._-/+*<>=,".contains(c);
    if text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && text.contains(['/', ' ', '-'])
        && text.chars().all(is_word)
        && !text.ends_with(' ')
    {
        return text.to_owned();
    }
    let mut escaped = String::new();
    for c in text.chars() {
        if c.is_control() || "\"\\{}[]#\u{2028}\u{2029}".contains(c) {
            escaped.push_str(&format!("\\u{:04x}", c as u32));
        } else {
            escaped.push(c);
        }
    }
    format!("\"{escaped}\"")
}

/// Text for a one-line comment. Jinja and selectors are read even there.
fn comment(text: &str) -> String {
    text.replace(['{', '['], "(")
        .replace(['}', ']'], ")")
        .replace(|c: char| c.is_control(), " ")
}

/// The templates write Jinja themselves, so their own tags are `<% %>` and `<< >>`.
pub(crate) fn fill(template: &str, values: &impl Serialize) -> Result<String, Error> {
    let syntax = SyntaxConfig::builder()
        .block_delimiters("<%", "%>")
        .variable_delimiters("<<", ">>")
        .comment_delimiters("<#", "#>")
        .trim_blocks(true)
        .keep_trailing_newline(true)
        .build()
        .map_err(std::io::Error::other)?;
    let mut environment = minijinja::Environment::new();
    environment.set_syntax(syntax);
    environment.add_filter("yaml", scalar);
    environment.add_filter("comment", comment);
    let text = environment.render_str(template, Serde(values));
    Ok(text.map_err(std::io::Error::other)?)
}

/// A valid package name that is as close to `text` as can be.
pub(crate) fn package_name(text: &str) -> String {
    text.to_lowercase()
        .replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-")
        .trim_matches(['-', '.'])
        .to_owned()
}
