//! File patterns in the two dialects that recipes use.

use std::fmt;

use globset::{Glob, GlobMatcher};

/// A list of patterns over `/`-separated relative paths.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Globs {
    all: bool,
    include: Vec<Pattern>,
    exclude: Vec<Pattern>,
}

#[derive(Clone)]
struct Pattern {
    text: String,
    matcher: Matcher,
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for Pattern {}

#[derive(Clone)]
enum Matcher {
    Tree(Vec<Part>),
    Flat(GlobMatcher),
}

#[derive(Clone)]
enum Part {
    Literal(String),
    Wild {
        glob: GlobMatcher,
        matches_hidden: bool,
    },
    AnyFolders,
}

impl Globs {
    /// Every path, or none.
    pub fn all_or_none(all: bool) -> Self {
        Self {
            all,
            ..Self::default()
        }
    }

    /// As a shell expands them: `*` stops at `/` and skips dotfiles, and a folder brings its contents.
    pub fn tree(patterns: &[String]) -> Result<Self, globset::Error> {
        Self::compile(patterns, |text| {
            let mut names: Vec<_> = text.split(['/', '\\']).collect();
            names.retain(|name| !matches!(*name, "" | "."));
            // Each `**` in a row would multiply the time that a match takes.
            names.dedup_by(|a, b| *a == "**" && *b == "**");
            let parts: Result<_, _> = names.into_iter().map(Part::parse).collect();
            Ok(Matcher::Tree(parts?))
        })
    }

    /// As Python's `fnmatch` reads them: `*` also matches `/`.
    pub fn flat(patterns: &[String]) -> Result<Self, globset::Error> {
        Self::compile(patterns, |text| {
            let glob = globset::GlobBuilder::new(&text.replace('\\', "/"))
                .empty_alternates(true)
                .build()?;
            Ok(Matcher::Flat(glob.compile_matcher()))
        })
    }

    fn compile(
        patterns: &[String],
        compile: impl Fn(&str) -> Result<Matcher, globset::Error>,
    ) -> Result<Self, globset::Error> {
        let mut globs = Self::default();
        for text in patterns {
            globs.include.push(Pattern {
                text: text.clone(),
                matcher: compile(text)?,
            });
        }
        Ok(globs)
    }

    /// Patterns that another parser has compiled, each with the text that messages show.
    pub(crate) fn compiled<'a>(patterns: impl IntoIterator<Item = (&'a str, &'a Glob)>) -> Self {
        let mut globs = Self::default();
        for (text, glob) in patterns {
            globs.include.push(Pattern {
                text: text.to_owned(),
                matcher: Matcher::Flat(glob.compile_matcher()),
            });
        }
        globs
    }

    /// Leaves out the paths that `exclude` includes.
    pub fn without(mut self, exclude: Self) -> Self {
        self.exclude.extend(exclude.include);
        self
    }

    pub(crate) fn or(mut self, other: Self) -> Self {
        self.all |= other.all;
        self.include.extend(other.include);
        self
    }

    /// Whether no path can match.
    pub fn is_empty(&self) -> bool {
        !self.all && self.include.is_empty()
    }

    /// Whether `path` is included and not excluded.
    pub fn matches(&self, path: &str) -> bool {
        let any = |patterns: &[Pattern]| patterns.iter().any(|pattern| pattern.matches(path));
        (self.all || any(&self.include)) && !any(&self.exclude)
    }

    /// The patterns that match none of `paths`.
    pub fn unmatched<S: AsRef<str>>(&self, paths: &[S]) -> Vec<&str> {
        let unmatched = self
            .include
            .iter()
            .filter(|pattern| !paths.iter().any(|path| pattern.matches(path.as_ref())));
        unmatched.map(|pattern| pattern.text.as_str()).collect()
    }

    /// A matching `path` without the folders that its pattern spells out.
    pub fn below_base<'a>(&self, path: &'a str) -> Option<&'a str> {
        let pattern = self
            .include
            .iter()
            .find(|pattern| pattern.matches(path))
            .filter(|_| self.matches(path))?;
        let Matcher::Tree(parts) = &pattern.matcher else {
            return Some(path);
        };
        let literal = parts
            .iter()
            .take_while(|part| matches!(part, Part::Literal(_)))
            .count();
        path.splitn(literal + 1, '/').last()
    }
}

impl Part {
    fn parse(name: &str) -> Result<Self, globset::Error> {
        if name == "**" {
            Ok(Self::AnyFolders)
        } else if name.contains(['*', '?', '[']) {
            Ok(Self::Wild {
                glob: Glob::new(&name.replace("**", "*"))?.compile_matcher(),
                matches_hidden: name.starts_with('.'),
            })
        } else {
            Ok(Self::Literal(name.to_owned()))
        }
    }
}

impl Pattern {
    fn matches(&self, path: &str) -> bool {
        match &self.matcher {
            Matcher::Flat(glob) => glob.is_match(path),
            Matcher::Tree(parts) => matches_start(parts, &path.split('/').collect::<Vec<_>>()),
        }
    }
}

/// Whether `parts` match the path `names`, or a folder above it.
fn matches_start(parts: &[Part], names: &[&str]) -> bool {
    let Some((part, later_parts)) = parts.split_first() else {
        return true;
    };
    let Some((name, later_names)) = names.split_first() else {
        return false;
    };
    let hidden = name.starts_with('.');
    match part {
        Part::Literal(text) => text == name && matches_start(later_parts, later_names),
        Part::Wild {
            glob,
            matches_hidden,
        } => {
            (*matches_hidden || !hidden)
                && glob.is_match(name)
                && matches_start(later_parts, later_names)
        }
        Part::AnyFolders => {
            matches_start(later_parts, names) || (!hidden && matches_start(parts, later_names))
        }
    }
}

impl fmt::Debug for Globs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let texts = |patterns: &[Pattern]| {
            patterns
                .iter()
                .map(|pattern| pattern.text.clone())
                .collect::<Vec<_>>()
        };
        (self.all, texts(&self.include), texts(&self.exclude)).fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tree_patterns_follow_the_shell() {
        for (pattern, path, below_base) in [
            ("lib/*.so", "lib/a.so", Some("a.so")),
            ("lib/*.so", "lib/sub/a.so", None),
            ("bin/*", "bin/.hidden", None),
            ("bin/.*", "bin/.hidden", Some(".hidden")),
            ("bin/*", "bin/crt/link.stub", Some("crt/link.stub")),
            ("include", "include/sub/.a.h", Some("sub/.a.h")),
            ("a/**/*.h", "a/x.h", Some("x.h")),
            ("a/**/*.h", "a/b/c/x.h", Some("b/c/x.h")),
            ("Library\\bin\\x.dll", "Library/bin/x.dll", Some("x.dll")),
            ("lib", "lib64/a", None),
        ] {
            assert_eq!(
                Globs::tree(&[pattern.into()]).unwrap().below_base(path),
                below_base,
                "{pattern} on {path}"
            );
        }
    }
}
