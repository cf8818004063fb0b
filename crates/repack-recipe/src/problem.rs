use std::fmt;
use std::path::{Path, PathBuf};

/// An error or a warning about a recipe or a variant file.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Problem(Box<Details>);

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Details {
    file: PathBuf,
    line: Option<(usize, String)>,
    cause: String,
    remedy: Option<String>,
}

pub(crate) type Result<T, E = Problem> = std::result::Result<T, E>;

impl Problem {
    pub(crate) fn new(file: &Path, cause: impl fmt::Display) -> Self {
        let (file, cause) = (file.to_owned(), cause.to_string());
        Self(Box::new(Details {
            file,
            line: None,
            cause,
            remedy: None,
        }))
    }

    pub(crate) fn at(mut self, line: usize, excerpt: &str) -> Self {
        self.0.line = Some((line, excerpt.chars().take(200).collect()));
        self
    }

    pub(crate) fn remedy(mut self, remedy: impl fmt::Display) -> Self {
        self.0.remedy = Some(remedy.to_string());
        self
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Details {
            file, line, cause, ..
        } = &*self.0;
        match line {
            Some((line, text)) => {
                write!(f, "{}:{line}: {cause}\n  {line} | {text}", file.display())
            }
            None => write!(f, "{}: {cause}", file.display()),
        }
    }
}

impl repack_error::Hint for Problem {
    fn hint(&self) -> Option<String> {
        self.0.remedy.clone()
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
