//! Data goes to standard output, messages to standard error.

use std::fmt::Display;
use std::io::{self, Write};

use console::style;

/// Packages and scripts supply much of the text, and must not control the terminal.
pub fn printable(text: impl Display) -> String {
    text.to_string().replace(
        |c: char| c.is_control() && c != '\n' && c != '\t',
        "\u{fffd}",
    )
}

pub fn data(text: impl Display) -> io::Result<()> {
    writeln!(io::stdout(), "{}", printable(text))
}

pub fn json(value: &impl serde::Serialize) -> io::Result<()> {
    writeln!(io::stdout(), "{}", serde_json::to_string_pretty(value)?)
}

/// Aligns the tab-separated cells of each row.
pub fn table(rows: impl IntoIterator<Item = String>) -> io::Result<()> {
    let mut table = tabwriter::TabWriter::new(io::stdout());
    rows.into_iter()
        .try_for_each(|row| writeln!(table, "{}", printable(row)))?;
    table.flush()
}

/// A closed standard error is no reason to fail a job.
pub fn labelled(label: impl Display, text: impl Display) {
    let _ = io::stderr()
        .write_all(format!("{label}{}\n", repack_http::redact(&printable(text))).as_bytes());
}

pub fn message(text: impl Display) {
    labelled("", text);
}

pub fn warning(text: impl Display) {
    labelled(style("warning: ").for_stderr().yellow().bold(), text);
}

pub fn error(error: &anyhow::Error) {
    let text = repack_http::describe(error.as_ref());
    let is_full = text.contains("No space left") && !text.contains("help:");
    let remedy = if is_full {
        "\n  help: free some space, run `repack cache prune`, or move the cache with REPACK_CACHE_DIR"
    } else {
        ""
    };
    labelled(style("error: ").for_stderr().red().bold(), text + remedy);
}

pub fn size(bytes: u64) -> String {
    bytesize::ByteSize(bytes).display().si().to_string()
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn joined(items: impl IntoIterator<Item = impl Display>, separator: &str) -> String {
    items
        .into_iter()
        .map(|item| item.to_string())
        .collect::<Vec<_>>()
        .join(separator)
}
