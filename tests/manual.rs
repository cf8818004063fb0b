//! The manual's links, and the errors that it quotes.

use std::path::{Path, PathBuf};

use regex::Regex;

use crate::support::project;

pub fn pages() -> Vec<PathBuf> {
    let files = ["", "docs"]
        .into_iter()
        .flat_map(|folder| std::fs::read_dir(project(folder)).unwrap());
    files
        .map(|file| file.unwrap().path())
        .filter(|path| path.extension().is_some_and(|extension| extension == "md"))
        .collect()
}

/// As GitHub makes them from the headings.
fn anchors(page: &Path) -> Vec<String> {
    let text = std::fs::read_to_string(page).unwrap();
    let headings = text.lines().filter_map(|line| line.strip_prefix('#'));
    let anchor = |heading: &str| {
        let words = heading
            .trim_start_matches(['#', ' '])
            .to_lowercase()
            .replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    headings.map(anchor).collect()
}

#[test]
fn every_link_leads_somewhere() {
    let link = Regex::new(r"\]\(([^)#:]*)(?:#([^)]*))?\)").unwrap();
    let mut broken = Vec::new();
    for page in pages() {
        for found in link.captures_iter(&std::fs::read_to_string(&page).unwrap()) {
            let target = if found[1].is_empty() {
                page.clone()
            } else {
                page.with_file_name(&found[1])
            };
            if !target.exists()
                || found.get(2).is_some_and(|anchor| {
                    !anchors(&target)
                        .iter()
                        .any(|known| known == anchor.as_str())
                })
            {
                broken.push(format!("{}: {}", page.display(), &found[0]));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}

#[test]
fn the_common_errors_are_in_repacks_own_words() {
    let files = walkdir::WalkDir::new(project("crates"))
        .into_iter()
        .flatten();
    let source =
        String::from_iter(files.filter_map(|file| std::fs::read_to_string(file.path()).ok()));
    let page = std::fs::read_to_string(project("docs/errors.md")).unwrap();
    let tables = page
        .split("\n\n")
        .filter(|table| table.starts_with("| The message has"));
    let quoted = Vec::from_iter(
        tables
            .flat_map(str::lines)
            .filter_map(|row| row.split('|').nth(1)?.split('`').nth(1)),
    );
    assert!(quoted.len() > 10);
    for words in quoted {
        assert!(source.contains(words), "{words}");
    }
}
