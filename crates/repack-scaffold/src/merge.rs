//! A three-way merge of a recipe's lines: what `new` wrote, the maintainer's edits, and what `new` writes now.
//!
//! diff3 gives up where two changes merely touch, as an added requirement beside a new floor does.

use std::ops::Range;

use diffy::{DiffOptions, Line};

pub(crate) struct Merged {
    pub text: String,
    /// The new lines that gave way to an edit, each with the number of the line that stands in their place.
    pub overruled: Vec<(usize, String)>,
}

/// `lines` in place of that range of the common text's.
#[derive(PartialEq)]
struct Change<'a> {
    range: Range<usize>,
    old: Vec<&'a str>,
    lines: Vec<&'a str>,
}

fn indentation(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

impl<'a> Change<'a> {
    fn at(position: usize) -> Self {
        Self {
            range: position..position,
            old: Vec::new(),
            lines: Vec::new(),
        }
    }

    fn all_lines(&self) -> impl Iterator<Item = &&'a str> {
        self.old.iter().chain(&self.lines)
    }

    fn is_of_comments(&self) -> bool {
        self.all_lines()
            .all(|line| line.trim_start().starts_with('#'))
    }

    fn is_line_for_line(&self) -> bool {
        let mut pairs = self.old.iter().zip(&self.lines);
        self.old.len() == self.lines.len()
            && pairs.all(|(old, new)| indentation(old) == indentation(new))
    }

    /// Whether a line beside it stays in the same list or map.
    fn keeps_structure(&self) -> bool {
        let depth = self.all_lines().next().map(|line| indentation(line));
        let is_item =
            |line: &&str| line.trim_start().starts_with("- ") && Some(indentation(line)) == depth;
        self.is_of_comments() || self.is_line_for_line() || self.all_lines().all(is_item)
    }

    fn touches(&self, other: &Self) -> bool {
        self.range.start <= other.range.end && other.range.start <= self.range.end
    }

    fn overlaps(&self, other: &Self) -> bool {
        self.range.start < other.range.end && other.range.start < self.range.end
    }

    /// The smallest parts that can be taken or left by themselves.
    fn parts(self) -> Vec<Self> {
        if self.is_line_for_line() {
            let pairs = self.range.zip(self.old.into_iter().zip(self.lines));
            let part = |(position, (old, new))| Self {
                range: position..position + 1,
                old: vec![old],
                lines: vec![new],
            };
            return pairs.map(part).collect();
        }
        // The notes at the top come and go, while the version's line under them changes.
        let comments = |lines: &[&str]| {
            lines
                .iter()
                .take_while(|line| line.starts_with('#'))
                .count()
        };
        let (old, rest_of_old) = self.old.split_at(comments(&self.old));
        let (new, rest_of_new) = self.lines.split_at(comments(&self.lines));
        if self.is_of_comments() || old.len() + new.len() == 0 {
            return vec![self];
        }
        let middle = self.range.start + old.len();
        let notes = Self {
            range: self.range.start..middle,
            old: old.to_vec(),
            lines: new.to_vec(),
        };
        let rest = Self {
            range: middle..self.range.end,
            old: rest_of_old.to_vec(),
            lines: rest_of_new.to_vec(),
        };
        [notes].into_iter().chain(rest.parts()).collect()
    }
}

fn changes<'a>(before: &'a str, after: &'a str) -> Vec<Change<'a>> {
    // With this much context, one hunk has every line.
    let patch = DiffOptions::new()
        .set_context_len(before.len())
        .create_patch(before, after);
    // The patch's own lines do not outlive it.
    let mut old_lines = before.split_inclusive('\n');
    let mut new_lines = after.split_inclusive('\n');
    let mut changes = Vec::new();
    let mut change = Change::at(0);
    for line in patch.hunks().iter().flat_map(|hunk| hunk.lines()) {
        match line {
            Line::Delete(_) => {
                change.range.end += 1;
                change.old.extend(old_lines.next());
            }
            Line::Insert(_) => change.lines.extend(new_lines.next()),
            Line::Context(_) => {
                old_lines.next();
                new_lines.next();
                let next = Change::at(change.range.end + 1);
                changes.extend(std::mem::replace(&mut change, next).parts());
            }
        }
    }
    changes.extend(change.parts());
    changes
}

/// Every line must have its end. Where both change one, the edit wins.
///
/// `None` if an edit is in or beside a part that is built another way now.
pub(crate) fn merge(before: &str, edited: &str, after: &str) -> Option<Merged> {
    let edits = changes(before, edited);
    let mut news = changes(before, after);
    news.retain(|new| !edits.contains(new));
    if news
        .iter()
        .any(|new| !new.keeps_structure() && edits.iter().any(|edit| edit.touches(new)))
    {
        return None;
    }
    let (blocked, free): (Vec<_>, Vec<_>) = news
        .iter()
        .partition(|new| edits.iter().any(|edit| edit.overlaps(new)));
    let mut applied = Vec::from_iter(free.into_iter().chain(&edits));
    applied.sort_by_key(|change| (change.range.start, change.range.end));

    let common = Vec::from_iter(before.split_inclusive('\n'));
    let mut lines: Vec<&str> = Vec::new();
    let mut overruled = Vec::new();
    let mut copied = 0;
    for change in applied {
        lines.extend(&common[copied..change.range.start]);
        for new in &blocked {
            if new.overlaps(change) && !new.is_of_comments() {
                overruled.push((lines.len() + 1, new.lines.concat()));
            }
        }
        lines.extend(&change.lines);
        copied = change.range.end;
    }
    lines.extend(&common[copied..]);
    Some(Merged {
        text: lines.concat(),
        overruled,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Lines are written with `|` between them.
    fn merged(before: &str, edited: &str, after: &str) -> Option<Merged> {
        let [before, edited, after] =
            [before, edited, after].map(|text| text.replace('|', "\n") + "\n");
        merge(&before, &edited, &after)
    }

    #[test]
    fn an_edit_beside_a_change_is_no_conflict() {
        for (before, edited, after, expected) in [
            (
                "# x|v: 1|c: 12",
                "v: 1|c: 12",
                "# x|v: 2|c: 13",
                "v: 2|c: 13",
            ),
            ("# x|v: 1", "v: 1", "# y|# z|v: 2", "v: 2"),
            (
                "r:|- g 1|a:",
                "r:|- g 1|- own|a:",
                "r:|- g 2|a:",
                "r:|- g 2|- own|a:",
            ),
            (
                "r:|- g|a:",
                "r:|- g|- own|a:",
                "r:|- g|- new|a:",
                "r:|- g|- new|- own|a:",
            ),
            ("s: 1|l: x", "s: 1|l: own", "s: 2|l: x", "s: 2|l: own"),
            ("v: 1|h: 1", "v: 2|h: 1", "v: 2|h: 2", "v: 2|h: 2"),
            ("v: 1", "v: 1", "v: 1", "v: 1"),
        ] {
            let merged = merged(before, edited, after).unwrap();
            assert_eq!(merged.text.trim_end().replace('\n', "|"), expected);
            assert_eq!(merged.overruled, []);
        }
    }

    #[test]
    fn an_edit_of_a_line_that_changes_is_kept_and_named() {
        let merged = merged("s: 1|l: x", "# own|s: 1|l: own", "s: 2|l: y").unwrap();
        assert_eq!(merged.text, "# own\ns: 2\nl: own\n");
        assert_eq!(merged.overruled, [(3, "l: y\n".to_owned())]);
    }

    #[test]
    fn an_edit_is_not_carried_into_another_structure() {
        assert!(merged("r:|- g", "r:|- g|- own", "o:|  r:|  - g").is_none());
    }
}
