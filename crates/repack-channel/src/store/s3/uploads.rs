//! Stopping the uploads in progress. The parts of one that is cut are stored, and billed, until it is aborted.

use std::io;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::timeout;

const ABORT_GRACE: Duration = Duration::from_secs(10);

/// Clones share their state.
#[derive(Clone, Default)]
pub(super) struct Uploads {
    is_stopped: watch::Sender<bool>,
}

/// Held until an upload has been completed or aborted.
pub(super) struct Upload {
    _counted: watch::Receiver<bool>,
}

fn stopped() -> io::Error {
    io::Error::new(io::ErrorKind::Interrupted, "the upload was stopped")
}

impl Uploads {
    pub fn begin(&self) -> io::Result<Upload> {
        let receiver = self.is_stopped.subscribe();
        if *receiver.borrow() {
            return Err(stopped());
        }
        Ok(Upload { _counted: receiver })
    }

    /// Ends a single request early. A writer of opendal's that is itself cancelled can no longer abort.
    pub async fn unless_stopped<T>(&self, request: impl Future<Output = T>) -> io::Result<T> {
        let mut receiver = self.is_stopped.subscribe();
        tokio::select! {
            biased;
            _ = receiver.wait_for(|is_stopped| *is_stopped) => Err(stopped()),
            outcome = request => Ok(outcome),
        }
    }

    /// Makes every upload fail from now on, and waits until those in progress have cleaned up.
    pub async fn stop(&self) {
        self.is_stopped.send_replace(true);
        let _ = timeout(ABORT_GRACE, self.is_stopped.closed()).await;
    }
}
