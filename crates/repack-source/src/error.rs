use std::io;

/// Why a source could not be fetched or unpacked.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// No place that has the file answered. Only this error lets a build move to an alternative.
    #[error("{}", .0.iter().map(|(place, cause)| format!("{place}: {cause}")).collect::<Vec<_>>().join("\n"))]
    Unreachable(Vec<(String, String)>),
    /// The file is not the one that the recipe names.
    #[error("{place} has the wrong {algorithm}\n  expected {expected}\n  actual   {actual}")]
    Mismatch {
        /// Where it came from.
        place: String,
        /// The digest's name.
        algorithm: String,
        /// The recipe's digest.
        expected: String,
        /// The file's digest.
        actual: String,
    },
    /// A download has no checksum.
    #[error("{0} has no checksum")]
    Unverified(String),
    /// An archive is damaged or unsafe.
    #[error("cannot unpack {name}: {cause}")]
    Archive {
        /// The archive's file name.
        name: String,
        /// What is wrong.
        cause: String,
    },
    /// A helper program failed.
    #[error("{action}:\n{output}")]
    Program {
        /// What could not be done.
        action: String,
        /// What the program said.
        output: String,
    },
    /// The disk failed.
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Error {
    pub(crate) fn program(action: String, output: &std::process::Output) -> Self {
        let text = [&output.stdout, &output.stderr]
            .map(|bytes| String::from_utf8_lossy(bytes))
            .concat();
        Self::Program {
            action,
            output: repack_http::redact(text.trim_end()),
        }
    }
}

impl repack_error::Hint for Error {
    fn hint(&self) -> Option<String> {
        match self {
Self::Mismatch { .. } => Some("nothing was unpacked; if the vendor replaced the file, check it and update the recipe".into()),
Self::Unverified(_) => Some("add its `sha256` (does a selector drop that line?), or pass --allow-unverified".into()),Self::Io(error) => error.hint(),
_ => None,
        }
    }
}
