//! The first line of a script, which names its interpreter.

use std::io::{self, BufRead, Read};
use std::path::Path;

use rattler_conda_types::Subdir;

const MAX_LINE_BYTES: u64 = 1024;

pub(super) struct Shebang {
    pub interpreter: String,
    /// With the space before them.
    pub options: String,
}

impl Shebang {
    /// `None` for a file that is no script.
    pub fn of(file: &Path) -> io::Result<Option<Self>> {
        let mut line = Vec::new();
        io::BufReader::new(fs_err::File::open(file)?.take(MAX_LINE_BYTES))
            .read_until(b'\n', &mut line)?;
        Ok(line.strip_prefix(b"#!").map(|command| {
            let command = String::from_utf8_lossy(command);
            let command = command.trim();
            let (interpreter, options) =
                command.split_at(command.find(char::is_whitespace).unwrap_or(command.len()));
            Self {
                interpreter: interpreter.to_owned(),
                options: options.to_owned(),
            }
        }))
    }
}

/// The script in `file`, for the Python of `prefix`. Like pip and conda-build, it drops the old line's options.
pub(super) fn with_python_of(prefix: &Path, platform: Subdir, file: &Path) -> io::Result<Vec<u8>> {
    let python = if platform.is_windows() {
        "python.exe"
    } else {
        "bin/python"
    };
    with_command(&format!("{}/{python}", prefix.display()), file)
}

/// The script in `file`, with `command` in place of its first line.
pub(super) fn with_command(command: &str, file: &Path) -> io::Result<Vec<u8>> {
    let mut old = io::BufReader::new(fs_err::File::open(file)?);
    old.skip_until(b'\n')?;
    let mut script = format!("#!{command}\n").into_bytes();
    old.read_to_end(&mut script)?;
    Ok(script)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_whole_first_line_is_replaced_however_long_it_is() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let padding = " ".repeat(2 * MAX_LINE_BYTES as usize);
        fs_err::write(&file, format!("#! /a/python -E{padding}-s\r\nrest")).unwrap();
        let shebang = Shebang::of(file.path()).unwrap().unwrap();
        assert_eq!(shebang.interpreter, "/a/python");
        let script = with_python_of("/p".as_ref(), Subdir::Linux64, file.path()).unwrap();
        assert_eq!(script, b"#!/p/bin/python\nrest");
    }
}
