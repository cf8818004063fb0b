//! Stopping the uploads in progress. The parts of one that is cut are stored, and billed, until it is aborted.

use std::io;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::error::Result;

/// A request that starts an upload must end, or there would be no id to abort it by.
const REQUEST_GRACE: Duration = Duration::from_secs(1);
const ABORT_GRACE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Uploads {
    is_stopped: watch::Sender<bool>,
}

/// Held until an upload has been completed or aborted.
pub(super) struct Upload {
    is_stopped: watch::Receiver<bool>,
}

impl Uploads {
    pub fn begin(&self) -> Upload {
        Upload {
            is_stopped: self.is_stopped.subscribe(),
        }
    }

    /// Makes every step of an upload fail from now on, and waits until those in progress have cleaned up.
    pub async fn stop(&self) {
        self.is_stopped.send_replace(true);
        let _ = timeout(ABORT_GRACE, self.is_stopped.closed()).await;
    }
}

impl Upload {
    /// Fails if the uploads are stopped before `step` ends.
    pub async fn step<T>(&mut self, step: impl Future<Output = T>) -> Result<T> {
        let interrupted = || io::Error::new(io::ErrorKind::Interrupted, "the upload was stopped");
        if *self.is_stopped.borrow() {
            return Err(interrupted().into());
        }
        let stopped = async {
            let _ = self.is_stopped.wait_for(|is_stopped| *is_stopped).await;
            sleep(REQUEST_GRACE).await;
        };
        tokio::select! {
            outcome = step => Ok(outcome),
            () = stopped => Err(interrupted().into()),
        }
    }
}
