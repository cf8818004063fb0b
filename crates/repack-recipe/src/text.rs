//! Input files, and text derived from them that remembers where each line came from.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::Read;
use std::path::{Path, PathBuf};

use repack_text::{NotText, decode_text};

use crate::problem::{Problem, Result};

const MAX_FILE_BYTES: u64 = 2 << 20;
/// More than any file can have.
const LINES_PER_FILE: usize = 2 * MAX_FILE_BYTES as usize;

/// A text file with Unix line ends.
pub(crate) struct TextFile {
    pub path: PathBuf,
    pub text: String,
    warnings: RefCell<BTreeSet<Problem>>,
    /// Files whose values are merged into this one's. Their line numbers go on from its own.
    attached: RefCell<Vec<TextFile>>,
}

impl TextFile {
    pub fn read(path: &Path) -> Result<Self> {
        let mut bytes = Vec::new();
        std::fs::File::open(path)
            .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|error| Problem::new(path, error).remedy("check the path"))?;
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return Err(Problem::new(path, "the file is over the limit of 2 MiB")
                .remedy("move data into a source"));
        }
        let text = decode_text(&bytes).map_err(|NotText { line, lossy }| {
            Problem::new(path, "the file is not UTF-8")
                .at(line, lossy.lines().nth(line - 1).unwrap_or_default())
                .remedy("save it as UTF-8")
        })?;
        Ok(Self::new(path, &text))
    }

    pub fn new(path: &Path, text: &str) -> Self {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        Self {
            path: path.to_owned(),
            text,
            warnings: RefCell::default(),
            attached: RefCell::default(),
        }
    }

    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new("."))
    }

    /// The lines of the file at `path`, numbered so that a problem with one of them names that file.
    pub fn attach(&self, path: &Path) -> Result<Lines> {
        let mut attached = self.attached.borrow_mut();
        let known = attached.iter().position(|file| file.path == path);
        let position = known.unwrap_or(attached.len());
        if known.is_none() {
            attached.push(Self::read(path)?);
        }
        let numbered = attached[position]
            .text
            .lines()
            .zip((position + 1) * LINES_PER_FILE + 1..);
        Ok(numbered
            .map(|(text, number)| Line::new(number, text))
            .collect())
    }

    pub fn problem(&self, line: usize, cause: impl Display) -> Problem {
        if let Some(position) = (line / LINES_PER_FILE).checked_sub(1) {
            return self.attached.borrow()[position].problem(line % LINES_PER_FILE, cause);
        }
        let excerpt = self
            .text
            .lines()
            .nth(line.saturating_sub(1))
            .unwrap_or_default();
        Problem::new(&self.path, cause).at(line, excerpt.trim_end())
    }

    /// The number of the first line that `is_wanted`, or else 1. For problems that carry no position.
    pub fn first_line(&self, is_wanted: impl Fn(&str) -> bool) -> usize {
        self.text.lines().position(is_wanted).unwrap_or(0) + 1
    }

    /// Every variant meets the same lines, so equal warnings are kept once.
    pub fn warn(&self, problem: Problem) {
        self.warnings.borrow_mut().insert(problem);
    }

    pub fn into_warnings(self) -> BTreeSet<Problem> {
        self.warnings.into_inner()
    }

    pub fn lines(&self) -> Lines {
        let numbered = self.text.lines().zip(1..);
        numbered
            .map(|(text, number)| Line::new(number, text))
            .collect()
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Line {
    /// In the original file, counting from one.
    pub number: usize,
    pub text: String,
}

impl Line {
    pub fn new(number: usize, text: &str) -> Self {
        Self {
            number,
            text: text.to_owned(),
        }
    }
}

/// Text that selectors or Jinja made from a file.
#[derive(Debug, Clone, Default)]
pub(crate) struct Lines {
    lines: Vec<Line>,
}

impl Lines {
    pub fn push(&mut self, number: usize, text: &str) {
        self.lines.push(Line::new(number, text));
    }

    pub fn iter(&self) -> std::slice::Iter<'_, Line> {
        self.lines.iter()
    }

    pub fn joined(&self) -> String {
        self.iter().flat_map(|line| [&line.text, "\n"]).collect()
    }

    /// The original number of this text's line `line`; both count from one.
    pub fn origin(&self, line: usize) -> usize {
        let line = self.lines.get(line.saturating_sub(1)).or(self.lines.last());
        line.map_or(1, |line| line.number)
    }
}

impl FromIterator<Line> for Lines {
    fn from_iter<I: IntoIterator<Item = Line>>(lines: I) -> Self {
        Self {
            lines: lines.into_iter().collect(),
        }
    }
}
