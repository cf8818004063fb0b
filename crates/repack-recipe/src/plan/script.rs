//! Scripts and their interpreters.

/// A script's text.
#[derive(Debug, Clone)]
pub struct Script {
    /// What runs it.
    pub language: Language,
    /// With Unix line ends.
    pub text: String,
}

/// The interpreter of a script.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Language {
    /// bash, with `errexit`.
    Bash,
    /// The environment's `python`.
    Python,
    /// `cmd.exe`, which cannot run on Linux.
    Batch,
}
