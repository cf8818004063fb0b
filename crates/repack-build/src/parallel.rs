//! Blocking work on threads of its own. rayon's are for computing, and must not wait for a process or a lock.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

/// The result of a thread, whose panic goes on in the caller.
pub(crate) fn joined<T>(outcome: std::thread::Result<T>) -> T {
    outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Calls `work` on up to `width` items at a time, and keeps their order.
///
/// After a failure no further item starts, and the error is that of the earliest item that failed.
pub fn map<T: Send, R: Send, E: Send>(
    items: impl IntoIterator<Item = T>,
    width: usize,
    work: impl Fn(T) -> Result<R, E> + Sync,
) -> Result<Vec<R>, E> {
    let items: Vec<T> = items.into_iter().collect();
    let width = width.min(items.len());
    let queue = Mutex::new(items.into_iter().enumerate());
    let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
    let has_failed = AtomicBool::new(false);
    let worker = || {
        let mut outcomes = Vec::new();
        while !has_failed.load(Ordering::Relaxed)
            && let Some((position, item)) = next()
        {
            let outcome = work(item);
            has_failed.fetch_or(outcome.is_err(), Ordering::Relaxed);
            outcomes.push((position, outcome));
        }
        outcomes
    };
    let mut outcomes = std::thread::scope(|scope| {
        let others: Vec<_> = (1..width).map(|_| scope.spawn(worker)).collect();
        let mut outcomes = worker();
        for other in others {
            outcomes.extend(joined(other.join()));
        }
        outcomes
    });
    outcomes.sort_by_key(|(position, _)| *position);
    outcomes.into_iter().map(|(_, outcome)| outcome).collect()
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;
    use crate::error::Error;

    #[test]
    fn items_run_side_by_side_and_keep_their_order() {
        let all_started = Barrier::new(3);
        let double = |number: u32| {
            all_started.wait();
            Ok::<_, Error>(2 * number)
        };
        assert_eq!(map([1, 2, 3], 3, double).unwrap(), [2, 4, 6]);
    }

    #[test]
    fn nothing_starts_after_a_failure() {
        let fail = |number: u32| {
            assert_eq!(number, 1);
            Err::<(), _>(Error::Cancelled)
        };
        assert!(matches!(map([1, 2], 1, fail), Err(Error::Cancelled)));
    }
}
