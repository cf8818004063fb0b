//! Which variant keys a piece of a recipe uses.
//!
//! The test is textual, with conda-build's blind spots and false alarms, since the build hash has
//! to come out the same.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::dependency::{Dependency, Requirements};
use crate::plan::{Language, Script};
use crate::selector;
use crate::text::{Lines, TextFile};
use crate::variant::Variant;

pub(super) struct Scanner<'a> {
    pub file: &'a TextFile,
    /// The lines that selectors kept, before Jinja.
    pub selected: &'a Lines,
    pub variant: &'a Variant,
    pub ignore_build_only: &'a [String],
}

impl Scanner<'_> {
    /// The lines from `first` up to the next that is indented no further. Jinja and comments go on.
    pub fn block(&self, first: usize) -> Range<usize> {
        let mut lines = self.file.text.lines().zip(1..).skip(first - 1);
        let indent = |line: &str| line.len() - line.trim_start().len();
        let head = lines.next().map_or("", |(line, _)| line);
        let is_item = |line: &str| line.trim_start().starts_with('-');
        let ends = |line: &str| {
            let is_yaml = line
                .trim_start()
                .starts_with(|c: char| c.is_alphanumeric() || c == '-');
            is_yaml
                && (indent(line) < indent(head)
                    || (indent(line) == indent(head) && (is_item(head) || !is_item(line))))
        };
        first
            ..lines
                .find(|(line, _)| ends(line))
                .map_or(usize::MAX, |(_, number)| number)
    }

    /// The keys used on the lines that are `inside`.
    pub fn keys(
        &self,
        inside: impl Fn(usize) -> bool,
        requirements: &Requirements,
        script: Option<&Script>,
    ) -> BTreeSet<String> {
        // A selector counts even on a line that it drops.
        let mut selectors = Vec::new();
        for (line, number) in self.file.text.lines().zip(1..) {
            if inside(number) {
                selectors.extend(selector::split(line).selector);
            }
        }
        let kept = self.selected.iter().filter(|line| inside(line.number));
        let lines: Vec<_> = kept.map(|line| line.text.as_str()).collect();
        let requirement_lines = requirements_section(&lines);

        let mut used = BTreeSet::new();
        for key in self.variant.keys() {
            let in_recipe = if requirement_lines.iter().any(|line| line_uses(line, key)) {
                !self.is_irrelevant(key, requirements)
            } else {
                lines.iter().any(|line| line_uses(line, key))
                    || selectors
                        .iter()
                        .any(|selector| selector_uses(selector, key))
            };
            if in_recipe || script.is_some_and(|script| script_uses(script, key)) {
                used.insert(key.clone());
            }
        }
        if ["c_compiler", "cxx_compiler", "c_stdlib"]
            .iter()
            .any(|key| used.contains(*key))
        {
            used.insert("CONDA_BUILD_SYSROOT".into());
        }
        used
    }

    /// A run-only dependency does not change the build, nor does a build-only interpreter.
    pub fn is_irrelevant(&self, key: &str, requirements: &Requirements) -> bool {
        let lists = |dependencies: &[Dependency]| {
            dependencies
                .iter()
                .any(|dependency| dependency.name().replace('-', "_") == key)
        };
        // conda-build compares run requirements as they are written: `c-compiler` is not `c_compiler` there.
        let is_run = requirements
            .run
            .iter()
            .any(|dependency| dependency.text() == Some(key));
        match (
            lists(&requirements.build),
            lists(&requirements.host),
            is_run,
        ) {
            (false, false, true) => true,
            (true, false, false) => self.ignore_build_only.iter().any(|ignored| ignored == key),
            _ => false,
        }
    }
}

/// From the first `requirements:` up to the next top-level key.
fn requirements_section<'a>(lines: &'a [&'a str]) -> &'a [&'a str] {
    let Some(start) = lines.iter().position(|line| line.contains("requirements:")) else {
        return &[];
    };
    let end =
        (start + 1..lines.len()).find(|index| lines[*index].starts_with(char::is_alphanumeric));
    &lines[start..end.unwrap_or(lines.len())]
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// The text before and after each occurrence of `word`.
fn around<'a>(text: &'a str, word: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
    text.match_indices(word)
        .map(move |(at, _)| (&text[..at], &text[at + word.len()..]))
}

fn selector_uses(selector: &str, key: &str) -> bool {
    around(selector, key).any(|(before, after)| {
        !before.ends_with(is_word)
            && after
                .chars()
                .next()
                .is_none_or(|next| next.is_whitespace() || "=<>!".contains(next))
    })
}

fn line_uses(line: &str, key: &str) -> bool {
    let item = line.trim_start().strip_prefix("- ").map(str::trim);
    let is_bare_item =
        item.is_some_and(|item| item.len() == key.len() && item.replace('-', "_") == key);
    is_bare_item
        || (line.contains('{')
            && (calls_toolchain(line, key)
                || around(line, key).any(|(before, after)| jinja_uses(before, after))))
}

fn calls_toolchain(line: &str, key: &str) -> bool {
    if key.starts_with("cdt_") {
        return around(line, "cdt(").any(|(before, _)| before.trim_end().ends_with("{{"));
    }
    let Some((language, function)) = key.strip_suffix("_version").unwrap_or(key).rsplit_once('_')
    else {
        return false;
    };
    let quotes = ['\'', '"'];
    matches!(function, "compiler" | "stdlib")
        && around(line, function).any(|(before, after)| {
            let argument = after
                .strip_prefix('(')
                .and_then(|rest| rest.strip_prefix(quotes)?.strip_prefix(language));
            before.trim_end().ends_with('{')
                && argument.is_some_and(|rest| rest.starts_with(quotes))
        })
}

fn jinja_uses(before: &str, after: &str) -> bool {
    let ends_word = !after.starts_with(is_word);
    let opening = before
        .rsplit_once('{')
        .map(|(_, opening)| opening.trim_start());
    let opens_expression = opening.is_some_and(|opening| {
        let pin_call = opening
            .strip_prefix("pin_")
            .and_then(|call| call.split_once('('));
        opening.is_empty()
            || pin_call.is_some_and(|(_, argument)| matches!(argument.trim_start(), "'" | "\""))
    });
    if opens_expression && ends_word && after.get(1..).is_some_and(|rest| rest.contains("}}")) {
        return true;
    }
    let closes = after
        .split_once('%')
        .is_some_and(|(_, rest)| rest.starts_with('}'));
    closes
        && around(before, "{%")
            .map(|(_, statement)| statement.trim_start())
            .any(|statement| {
                statement.starts_with("if")
                    || statement.starts_with("elif")
                    || (statement.starts_with("for")
                        && statement.trim_end().ends_with("in")
                        && ends_word)
                    || (statement.starts_with("set")
                        && statement.contains('=')
                        && !before.ends_with(is_word)
                        && ends_word)
            })
}

fn script_uses(script: &Script, key: &str) -> bool {
    match script.language {
        Language::Batch => script.text.contains(&format!("%{key}%")),
        Language::Python => false,
        Language::Bash => script
            .text
            .lines()
            .filter_map(|line| line.split_once('$'))
            .any(|(_, expansion)| {
                let rest = expansion
                    .strip_prefix('{')
                    .unwrap_or(expansion)
                    .trim_start()
                    .strip_prefix(key);
                rest.is_some_and(|rest| {
                    rest.chars()
                        .next()
                        .is_none_or(|next| next.is_whitespace() || "|}".contains(next))
                })
            }),
    }
}
