//! The `Range` header.

use std::ops::Range;

/// The part of a file that a request gets.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Selection {
    Whole,
    Part(Range<u64>),
    Unsatisfiable,
}

impl Selection {
    /// A server may ignore a header that is malformed or has several ranges, and this one does.
    pub fn parse(header: &str, size: u64) -> Self {
        match single_range(header, size) {
            None => Self::Whole,
            Some(range) if range.is_empty() => Self::Unsatisfiable,
            Some(range) => Self::Part(range),
        }
    }
}

/// The range cut to the file's size, which may leave it empty.
fn single_range(header: &str, size: u64) -> Option<Range<u64>> {
    let (first, last) = header.strip_prefix("bytes=")?.trim().split_once('-')?;
    if first.is_empty() {
        let length = last.parse().ok()?;
        return Some(size.saturating_sub(length)..size);
    }
    let first: u64 = first.parse().ok()?;
    if last.is_empty() {
        return Some(first..size);
    }
    let last: u64 = last.parse().ok()?;
    if last < first {
        return None;
    }
    Some(first..last.saturating_add(1).min(size))
}

#[cfg(test)]
mod tests {
    use super::Selection::{self, Part, Unsatisfiable, Whole};

    #[test]
    fn a_range_is_cut_to_the_file_or_ignored() {
        let cases = [
            ("bytes=2-5", 10, Part(2..6)),
            ("bytes=0-0", 10, Part(0..1)),
            ("bytes=9-", 10, Part(9..10)),
            ("bytes=-4", 10, Part(6..10)),
            ("bytes=-99", 10, Part(0..10)),
            ("bytes=5-18446744073709551615", 10, Part(5..10)),
            ("bytes=10-", 10, Unsatisfiable),
            ("bytes=11-12", 10, Unsatisfiable),
            ("bytes=-0", 10, Unsatisfiable),
            ("bytes=0-", 0, Unsatisfiable),
            ("bytes=5-2", 10, Whole),
            ("bytes=0-1,4-5", 10, Whole),
            ("bytes=-", 10, Whole),
            ("bytes=0-18446744073709551616", 10, Whole),
            ("lines=2-5", 10, Whole),
        ];
        for (header, size, expected) in cases {
            assert_eq!(Selection::parse(header, size), expected, "{header}");
        }
    }
}
