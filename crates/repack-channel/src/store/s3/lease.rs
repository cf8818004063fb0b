//! Taking turns at a bucket's index. It only saves requests: the conditional writes are what keeps the index right.

use std::time::{Duration, Instant};

use crate::error::{Error, Result};
use crate::store::{Expect, Stamp, Store};

const KEY: &str = ".repack/lease";
/// A holder that takes longer may have been killed. If it was not, the two race, which is safe.
const PATIENCE: Duration = Duration::from_secs(10);
const FIRST_WAIT: Duration = Duration::from_millis(200);
const LONGEST_WAIT: Duration = Duration::from_secs(3);

/// Dropping it lets the next writer go on.
pub(crate) struct Lease<'a> {
    store: &'a dyn Store,
}

struct Holder {
    stamp: Stamp,
    first_seen: Instant,
}

impl<'a> Lease<'a> {
    pub fn take(store: &'a dyn Store) -> Result<Self> {
        let mut holder: Option<Holder> = None;
        let mut wait = FIRST_WAIT;
        loop {
            let is_overdue = |holder: &Holder| holder.first_seen.elapsed() > PATIENCE;
            if holder.as_ref().is_none_or(is_overdue) {
                // A stamp depends on the contents, and must tell one holder from the next.
                let contents = random()?.to_string();
                let expect = Expect::seen(holder.as_ref().map(|holder| &holder.stamp));
                match store.write(KEY, contents.as_bytes(), expect) {
                    Ok(_) => return Ok(Self { store }),
                    Err(Error::Raced(_)) => {}
                    // Some stores answer a condition on an object that has just gone with "not found".
                    Err(_) if holder.is_some() && store.stamp(KEY)?.is_none() => {}
                    Err(error) => return Err(error),
                }
            }
            // The wait is random, so that the writers do not all return at once.
            std::thread::sleep(wait.mul_f64(0.5 + f64::from(random()? % 1000) / 1000.0));
            wait = (wait * 2).min(LONGEST_WAIT);
            holder = store.stamp(KEY)?.map(|stamp| match holder {
                Some(same) if same.stamp == stamp => same,
                _ => Holder {
                    stamp,
                    first_seen: Instant::now(),
                },
            });
        }
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        // If it stays, the next writer only waits.
        let _ = self.store.delete(KEY);
    }
}

fn random() -> std::io::Result<u32> {
    getrandom::u32().map_err(std::io::Error::other)
}
