//! Errors and warnings that point at a line.

use std::fmt;
use std::path::{Path, PathBuf};

/// An error or a warning about a recipe or a variant file.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Problem {
    /// Boxed, since nearly every function in the crate returns one.
    details: Box<Details>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Details {
    file: PathBuf,
    excerpt: Option<Excerpt>,
    cause: String,
    remedy: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Excerpt {
    line: usize,
    text: String,
}

pub(crate) type Result<T, E = Problem> = std::result::Result<T, E>;

impl Problem {
    pub(crate) fn new(file: &Path, cause: impl fmt::Display) -> Self {
        let details = Details {
            file: file.to_owned(),
            excerpt: None,
            cause: cause.to_string(),
            remedy: None,
        };
        Self {
            details: Box::new(details),
        }
    }

    pub(crate) fn at(mut self, line: usize, text: &str) -> Self {
        let text = text.chars().take(200).collect();
        self.details.excerpt = Some(Excerpt { line, text });
        self
    }

    pub(crate) fn remedy(mut self, remedy: impl fmt::Display) -> Self {
        self.details.remedy = Some(remedy.to_string());
        self
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let file = self.details.file.display();
        let cause = &self.details.cause;
        match &self.details.excerpt {
            Some(Excerpt { line, text }) => write!(f, "{file}:{line}: {cause}\n  {line} | {text}"),
            None => write!(f, "{file}: {cause}"),
        }
    }
}

impl repack_error::Hint for Problem {
    fn hint(&self) -> Option<String> {
        self.details.remedy.clone()
    }
}

impl std::error::Error for Problem {}

/// The known word that `word` most likely misspells.
pub(crate) fn closest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let scored = known
        .into_iter()
        .map(|name| (strsim::damerau_levenshtein(word, name), name));
    scored
        .filter(|(distance, _)| (1..=2).contains(distance))
        .min()
        .map(|(_, name)| name)
}
