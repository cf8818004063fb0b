//! The threads and memory that all jobs of one command share.

use std::num::NonZeroUsize;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

pub struct Budget {
    total: Resources,
    state: Mutex<State>,
    released: Condvar,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Resources {
    threads: usize,
    memory: u64,
}

#[derive(Debug, Clone, Copy)]
struct State {
    used: Resources,
    claims: usize,
}

/// A part of the budget, returned when this is dropped. Nobody may wait for a second while holding one.
pub(crate) struct Allowance<'a> {
    budget: &'a Budget,
    amount: Resources,
}

/// An equal share of the threads, for as long as this lives.
pub(crate) struct Reservation<'a>(&'a Budget);

impl Budget {
    pub fn new(threads: NonZeroUsize, memory_bytes: u64) -> Self {
        let state = State {
            used: Resources {
                threads: 0,
                memory: 0,
            },
            claims: 0,
        };
        Self {
            total: Resources {
                threads: threads.get(),
                memory: memory_bytes,
            },
            state: Mutex::new(state),
            released: Condvar::new(),
        }
    }

    pub fn threads(&self) -> usize {
        self.total.threads
    }

    /// For work whose use of threads repack cannot see, such as a script's.
    pub(crate) fn threads_per_job(&self) -> usize {
        self.state().threads_per_job(self.total)
    }

    /// Counts one more plan among those that share the threads.
    pub(crate) fn claim(&self) -> Reservation<'_> {
        self.state().claims += 1;
        self.released.notify_all();
        Reservation(self)
    }

    /// Waits for a fair share, and takes up to `wanted` threads. `memory` tells what so many threads need.
    pub(crate) fn take(&self, wanted: usize, memory: impl Fn(usize) -> u64) -> Allowance<'_> {
        self.take_at_least(1, wanted, memory)
    }

    /// Like [`Self::take`], and waits for `least` threads even where a fair share is less.
    pub(crate) fn take_at_least(
        &self,
        least: usize,
        wanted: usize,
        memory: impl Fn(usize) -> u64,
    ) -> Allowance<'_> {
        let least = least.min(wanted).min(self.total.threads);
        let mut state = self.state();
        loop {
            if self.total.threads - state.used.threads >= least
                && let Some(amount) = state.grant(self.total, wanted, &memory)
            {
                state.used.threads += amount.threads;
                state.used.memory += amount.memory;
                return Allowance {
                    budget: self,
                    amount,
                };
            }
            state = self
                .released
                .wait(state)
                .unwrap_or_else(PoisonError::into_inner);
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn threads_per_job(&self, total: Resources) -> usize {
        (total.threads / self.claims.max(1)).max(1)
    }

    /// An encoder keeps the number of threads that it starts with, so it is better to wait than to start with too few.
    fn grant(
        &self,
        total: Resources,
        wanted: usize,
        memory: impl Fn(usize) -> u64,
    ) -> Option<Resources> {
        let wanted = wanted.max(1);
        let free_threads = total.threads - self.used.threads;
        if free_threads < wanted.min(self.threads_per_job(total)) {
            return None;
        }
        let free_memory = total.memory.saturating_sub(self.used.memory);
        let fitting = (1..=wanted.min(free_threads))
            .rev()
            .find(|threads| memory(*threads) <= free_memory);
        // Work that exceeds the whole budget runs alone.
        let threads = fitting.or((self.used.threads == 0).then_some(1))?;
        Some(Resources {
            threads,
            memory: memory(threads),
        })
    }
}

impl Allowance<'_> {
    pub fn threads(&self) -> usize {
        self.amount.threads
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.0.state().claims -= 1;
        self.0.released.notify_all();
    }
}

impl Drop for Allowance<'_> {
    fn drop(&mut self) {
        let mut state = self.budget.state();
        state.used.threads -= self.amount.threads;
        state.used.memory -= self.amount.memory;
        self.budget.released.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_gets_what_is_free_once_that_is_its_fair_share() {
        let total = Resources {
            threads: 16,
            memory: 1000,
        };
        for (case, claims, used_threads, used_memory, wanted, memory_per_thread, expected) in [
            ("alone", 1, 0, 0, 64, 10, Some(16)),
            ("small work", 1, 0, 0, 3, 10, Some(3)),
            ("more than the share is free", 4, 6, 60, 16, 10, Some(10)),
            ("less than the share is free", 4, 13, 130, 16, 10, None),
            (
                "small work needs no whole share",
                4,
                15,
                150,
                1,
                10,
                Some(1),
            ),
            ("no thread is free", 32, 16, 160, 1, 10, None),
            ("memory allows fewer threads", 1, 0, 0, 16, 300, Some(3)),
            ("no memory is free", 2, 1, 900, 4, 300, None),
            ("larger than the budget", 1, 0, 0, 4, 5000, Some(1)),
        ] {
            let state = State {
                used: Resources {
                    threads: used_threads,
                    memory: used_memory,
                },
                claims,
            };
            let granted = state.grant(total, wanted, |threads| threads as u64 * memory_per_thread);
            assert_eq!(granted.map(|amount| amount.threads), expected, "{case}");
        }
    }
}
