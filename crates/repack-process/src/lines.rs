//! Cutting a stream of output into lines of bounded length.

const MAX_LINE_BYTES: usize = 1 << 16;

#[derive(Default)]
pub(crate) struct Lines {
    unfinished: Vec<u8>,
}

impl Lines {
    /// The lines that `bytes` complete.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<String> {
        let mut lines = Vec::new();
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.unfinished.extend(piece);
            if piece.ends_with(b"\n") {
                lines.push(self.take(self.unfinished.len()));
            } else if self.unfinished.len() >= MAX_LINE_BYTES {
                // Secrets are masked a line at a time, so the cut avoids the middle of a word.
                let space = self.unfinished.iter().rposition(u8::is_ascii_whitespace);
                lines.push(self.take(space.map_or(self.unfinished.len(), |at| at + 1)));
            }
        }
        lines
    }

    /// The last line, if it had no line end.
    pub fn finish(mut self) -> Option<String> {
        (!self.unfinished.is_empty()).then(|| self.take(self.unfinished.len()))
    }

    fn take(&mut self, length: usize) -> String {
        let line: Vec<u8> = self.unfinished.drain(..length).collect();
        String::from_utf8_lossy(&line).trim_end().to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_whole_however_they_arrive() {
        let mut lines = Lines::default();
        assert_eq!(lines.push(b"one\r\ntw"), ["one"]);
        assert_eq!(lines.push(b"o\n\nthree"), ["two", ""]);
        assert_eq!(lines.finish().as_deref(), Some("three"));
    }

    #[test]
    fn an_endless_line_is_cut_between_words() {
        let mut lines = Lines::default();
        let start = "x".repeat(MAX_LINE_BYTES - 2);
        assert_eq!(lines.push(format!("{start} sec").as_bytes()), [start]);
        assert_eq!(lines.push(b"ret\n"), ["secret"]);
    }
}
