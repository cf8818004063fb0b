//! A bound on the length of Jinja expressions, which minijinja compiles by recursion.

use crate::problem::Result;
use crate::text::TextFile;

const MAX_OPERATORS: usize = 500;

/// Names the line of an expression that could overflow the stack.
pub(crate) fn check_expressions(file: &TextFile) -> Result<()> {
    let Some(offset) = first_long_tag(&file.text) else {
        return Ok(());
    };
    let line = file.text[..offset].matches('\n').count() + 1;
    let cause = format!("this expression is over the limit of {MAX_OPERATORS} operators");
    Err(file.problem(line, cause).remedy("split it into several"))
}

fn first_long_tag(text: &str) -> Option<usize> {
    let mut position = 0;
    while let Some(found) = text[position..].find('{') {
        let start = position + found;
        position = start + 1;
        let closing = match text.as_bytes().get(position) {
            Some(b'{') => "}}",
            Some(b'%') => "%}",
            _ => continue,
        };
        let length = text[position..].find(closing)?;
        if longest_chain(&text[position..position + length]) > MAX_OPERATORS {
            return Some(start);
        }
        position += length;
    }
    None
}

/// The most operators between two commas, since the items of a list do not nest.
fn longest_chain(tag: &str) -> usize {
    let mut longest = 0;
    let mut chain = 0;
    let mut quote = None;
    for byte in tag.bytes() {
        match byte {
            _ if quote == Some(byte) => quote = None,
            _ if quote.is_some() => {}
            b'"' | b'\'' => quote = Some(byte),
            b',' => chain = 0,
            b'+' | b'-' | b'*' | b'/' | b'%' | b'~' | b'|' | b'.' | b'[' | b'(' => chain += 1,
            _ => {}
        }
        longest = longest.max(chain);
    }
    longest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_long_chain_inside_a_tag_counts() {
        for (start, piece, end, expected) in [
            ("a: {{ ", "1+", "1 }}", Some(3)),
            ("{{ a }}{% set b = a", "|trim", " %}", Some(7)),
            ("{% set a = [", "1.0,", "] %}", None),
            ("{{ '", "a-", "' }}", None),
            ("{{ a }}", "a-", "{{ b }}", None),
        ] {
            let text = format!("{start}{}{end}", piece.repeat(600));
            assert_eq!(first_long_tag(&text), expected, "{start}{piece}{end}");
        }
    }
}
