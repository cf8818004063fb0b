//! Typed reading of a YAML map that notices the keys nobody asked for.

use std::cell::RefCell;
use std::fmt::Display;

use crate::glob::Globs;
use crate::problem::{Problem, Result, closest};
use crate::text::TextFile;
use crate::yaml::Node;

/// A package that is built without one of these lacks files or dependencies.
const VITAL_KEYS: [&str; 10] = [
    "requirements",
    "build",
    "host",
    "run",
    "source",
    "patches",
    "script",
    "files",
    "outputs",
    "entry_points",
];
const SHORT_KEY_BYTES: usize = 8;

pub(crate) struct Section<'a> {
    pub file: &'a TextFile,
    name: String,
    pub node: Node,
    asked: RefCell<Vec<&'static str>>,
}

impl<'a> Section<'a> {
    pub fn new(file: &'a TextFile, name: &str, node: &Node) -> Result<Self> {
        if !node.is_null() && !node.is_map() {
            let what = if name.is_empty() {
                "the file".into()
            } else {
                format!("`{name}`")
            };
            return Err(file
                .problem(node.line, format!("{what} must be a map"))
                .remedy("write indented `key: value` lines"));
        }
        Ok(Self {
            file,
            name: name.to_owned(),
            node: node.clone(),
            asked: RefCell::default(),
        })
    }

    fn path(&self, key: &str) -> String {
        if self.name.is_empty() {
            key.to_owned()
        } else {
            format!("{}/{key}", self.name)
        }
    }

    /// The value of `key` even if selectors left it empty.
    pub fn raw(&self, key: &'static str) -> Option<&Node> {
        self.asked.borrow_mut().push(key);
        self.node.get(key)
    }

    pub fn get(&self, key: &'static str) -> Option<&Node> {
        self.raw(key).filter(|node| !node.is_null())
    }

    pub fn section(&self, key: &'static str) -> Result<Self> {
        Self::new(
            self.file,
            &self.path(key),
            self.get(key).unwrap_or(&Node::empty_map(self.node.line)),
        )
    }

    /// The maps under `key`, which may be one map or a list of them.
    pub fn sections(&self, key: &'static str) -> Result<Vec<Self>> {
        self.items(key)
            .map(|item| Self::new(self.file, &self.path(key), item))
            .collect()
    }

    pub fn items(&self, key: &'static str) -> impl Iterator<Item = &Node> {
        self.get(key)
            .map(Node::items)
            .unwrap_or_default()
            .iter()
            .filter(|item| !item.is_null())
    }

    pub fn problem(&self, key: &str, cause: impl Display) -> Problem {
        let line = self.node.get(key).unwrap_or(&self.node).line;
        self.file
            .problem(line, format!("`{}` {cause}", self.path(key)))
    }

    pub fn text_of(&self, key: &str, node: &Node) -> Result<String> {
        node.text().map(str::to_owned).ok_or_else(|| {
            self.file
                .problem(node.line, format!("`{}` must be text here", self.path(key)))
                .remedy("quote a value that contains `: ` or starts with a bracket")
        })
    }

    pub fn text(&self, key: &'static str) -> Result<Option<String>> {
        self.get(key)
            .map(|node| self.text_of(key, node))
            .transpose()
    }

    pub fn required(&self, key: &'static str) -> Result<String> {
        self.text(key)?.ok_or_else(|| {
            self.problem(key, "is missing")
                .remedy("add it, or check that no selector drops its line")
        })
    }

    pub fn texts(&self, key: &'static str) -> Result<Vec<String>> {
        self.items(key)
            .map(|item| self.text_of(key, item))
            .collect()
    }

    pub fn boolean(&self, key: &'static str) -> Result<Option<bool>> {
        let Some(node) = self.get(key) else {
            return Ok(None);
        };
        match node.boolean() {
            Some(flag) => Ok(Some(flag)),
            None => Err(self
                .problem(key, "is not a boolean")
                .remedy("write `true` or `false`")),
        }
    }

    pub fn number(&self, key: &'static str) -> Result<Option<u64>> {
        let Some(text) = self.text(key)? else {
            return Ok(None);
        };
        match text.parse() {
            Ok(number) => Ok(Some(number)),
            Err(_) => Err(self
                .problem(key, "is not a whole number")
                .remedy("write 0, 1, 2…")),
        }
    }

    /// Patterns, or `true` for every file; `compile` gives the patterns' dialect.
    pub fn globs(
        &self,
        key: &'static str,
        compile: fn(&[String]) -> Result<Globs, globset::Error>,
    ) -> Result<Globs> {
        match self.get(key).and_then(Node::boolean) {
            Some(all) => Ok(Globs::all_or_none(all)),
            None => compile(&self.texts(key)?).map_err(|error| {
                self.problem(key, format!("has a bad pattern: {error}"))
                    .remedy("use `*`, `**`, `?` and `[…]`")
            }),
        }
    }

    /// Fails on keys whose absence from the build would give a wrong package.
    pub fn refuse(&self, keys: &[&'static str], remedy: &str) -> Result<()> {
        for key in keys {
            if self
                .get(key)
                .is_some_and(|node| node.boolean() != Some(false))
            {
                return Err(self.problem(key, "is not supported").remedy(remedy));
            }
        }
        Ok(())
    }

    /// The keys that were asked for are the known ones, so a misspelling is sought among them.
    fn unread(&self) -> Vec<Problem> {
        let asked = self.asked.borrow();
        let mut problems = Vec::new();
        for (key, _) in self.node.entries() {
            if asked.contains(&key.as_str()) {
                continue;
            }
            let remedy = match closest(key, asked.iter().copied()) {
                Some(known) => format!("did you mean `{known}`?"),
                None => "remove it; docs/recipes.md lists the keys that repack reads".into(),
            };
            problems.push(
                self.problem(key, "is not a key that repack supports")
                    .remedy(remedy),
            );
        }
        problems
    }

    /// Fails on a misspelling that would cost the package something that it needs.
    pub fn warn_unread(&self) -> Result<()> {
        let asked = self.asked.borrow();
        for (key, value) in self.node.entries() {
            let is_meant = |known: &&&str| {
                let slips = if known.len() > SHORT_KEY_BYTES { 2 } else { 1 };
                asked.contains(known)
                    && self.node.get(known).is_none()
                    && strsim::damerau_levenshtein(key, known) <= slips
            };
            if !value.is_null()
                && !asked.contains(&key.as_str())
                && let Some(known) = VITAL_KEYS.iter().find(is_meant)
            {
                return Err(self
                    .problem(key, "is not a key that repack supports")
                    .remedy(format!("did you mean `{known}`?")));
            }
        }
        for problem in self.unread() {
            self.file.warn(problem);
        }
        Ok(())
    }

    pub fn deny_unread(&self) -> Result<()> {
        match self.unread().into_iter().next() {
            Some(problem) => Err(problem),
            None => Ok(()),
        }
    }
}
