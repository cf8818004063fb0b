//! What a fingerprint passes over.

use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Debug, Default)]
pub struct Tolerance {
    /// Whether the search path may differ, and with it the segments and the tables' order.
    pub search_path: bool,
    /// The addresses of GPU code, which is compared by other means. In ascending order.
    pub gpu_code: Vec<Range<u64>>,
    /// By file offset, the value that a rewritten pointer had before.
    pub pointers: BTreeMap<u64, u64>,
}

impl Tolerance {
    pub fn for_relocation() -> Self {
        Self {
            search_path: true,
            ..Self::default()
        }
    }
}

/// The parts of `whole` that lie in none of `holes`, which are ordered by their starts.
pub fn without(whole: Range<u64>, holes: &[Range<u64>]) -> Vec<Range<u64>> {
    let mut parts = Vec::new();
    let mut at = whole.start;
    for hole in holes.iter().filter(|hole| hole.start < whole.end) {
        if at < hole.start {
            parts.push(at..hole.start);
        }
        at = at.max(hole.end);
    }
    if at < whole.end {
        parts.push(at..whole.end);
    }
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn holes_may_overlap_each_other_and_the_ends() {
        assert_eq!(
            without(5..20, &[0..6, 8..12, 9..10, 30..40]),
            [6..8, 12..20]
        );
        assert_eq!(without(5..20, &[5..10, 10..25]), []);
    }
}
