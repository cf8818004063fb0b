//! The decoder for `compress`, whose files end in `.Z`.

use std::io::{self, BufRead, Read};

const CLEAR: usize = 256;
const FIRST_WIDTH: u32 = 9;

/// A word is an earlier word and one more byte.
#[derive(Clone, Copy)]
struct Word {
    start: Option<u16>,
    last: u8,
}

pub(super) struct Decoder<R> {
    input: R,
    max_width: u32,
    can_clear: bool,
    words: Vec<Word>,
    previous: Option<u16>,
    width: u32,
    /// Codes come in groups of eight, and the rest of a group is padding once the width changes.
    codes: Vec<u16>,
    /// Backwards.
    pending: Vec<u8>,
}

fn damaged() -> io::Error {
    io::Error::other("its `compress` data is damaged")
}

impl<R: BufRead> Decoder<R> {
    pub fn new(mut input: R) -> io::Result<Self> {
        let mut header = [0; 3];
        input.read_exact(&mut header)?;
        let max_width = u32::from(header[2] & 0x1f);
        if !(FIRST_WIDTH..=16).contains(&max_width) {
            return Err(damaged());
        }
        let can_clear = header[2] & 0x80 != 0;
        // The code that clears takes the place of a word.
        let count = CLEAR + usize::from(can_clear);
        let single = |byte| Word {
            start: None,
            last: byte as u8,
        };
        Ok(Self {
            input,
            max_width,
            can_clear,
            words: (0..count).map(single).collect(),
            previous: None,
            width: FIRST_WIDTH,
            codes: Vec::new(),
            pending: Vec::new(),
        })
    }

    fn next_code(&mut self) -> io::Result<Option<u16>> {
        if self.words.len() >= 1 << self.width && self.width < self.max_width {
            self.width += 1;
            self.codes.clear();
        }
        if self.codes.is_empty() {
            let mut group = [0; 16];
            let mut bytes = (&mut self.input).take(self.width.into());
            let length = io::copy(&mut bytes, &mut &mut group[..])? as u32;
            let bits = u128::from_le_bytes(group);
            for index in (0..length * 8 / self.width).rev() {
                let code = (bits >> (index * self.width)) & ((1 << self.width) - 1);
                self.codes.push(code as u16);
            }
        }
        Ok(self.codes.pop())
    }

    /// Adds the word to `pending`, and gives its first byte.
    fn spell(&mut self, code: u16) -> u8 {
        let mut word = self.words[usize::from(code)];
        loop {
            self.pending.push(word.last);
            match word.start {
                Some(start) => word = self.words[usize::from(start)],
                None => return word.last,
            }
        }
    }

    fn decode(&mut self, code: u16) -> io::Result<()> {
        if self.can_clear && usize::from(code) == CLEAR {
            self.words.truncate(CLEAR + 1);
            self.previous = None;
            self.width = FIRST_WIDTH;
            self.codes.clear();
            return Ok(());
        }
        let first = if usize::from(code) < self.words.len() {
            self.spell(code)
        } else if let Some(previous) = self.previous
            && usize::from(code) == self.words.len()
        {
            // The word that this very code defines: the previous one, and its own first byte.
            let first = self.spell(previous);
            self.pending.insert(0, first);
            first
        } else {
            return Err(damaged());
        };
        if self.previous.is_some() && self.words.len() < 1 << self.max_width {
            self.words.push(Word {
                start: self.previous,
                last: first,
            });
        }
        self.previous = Some(code);
        Ok(())
    }
}

impl<R: BufRead> Read for Decoder<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut length = 0;
        while length < buffer.len() {
            if let Some(byte) = self.pending.pop() {
                buffer[length] = byte;
                length += 1;
            } else if let Some(code) = self.next_code()? {
                self.decode(code)?;
            } else {
                break;
            }
        }
        Ok(length)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_is_a_known_word_or_the_next_one() {
        for (codes, expected) in [
            (&[97, 98, 257, 259][..], Some("abababa")),
            (&[97, 256, 0, 0, 0, 0, 0, 0, 98, 257], Some("abbb")),
            (&[97, 300], None),
        ] {
            let mut bits = 0u128;
            for (index, code) in codes.iter().enumerate() {
                bits |= code << (9 * index);
            }
            let packed = &bits.to_le_bytes()[..(9 * codes.len()).div_ceil(8)];
            let file = [&[0x1f, 0x9d, 0x90], packed].concat();
            let text = io::read_to_string(Decoder::new(&file[..]).unwrap());
            assert_eq!(text.ok().as_deref(), expected, "{codes:?}");
        }
    }
}
