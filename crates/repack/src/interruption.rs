//! Cleaning up after Ctrl-C or SIGTERM.

use std::io;
use std::sync::{Arc, Mutex, PoisonError};

use tokio::runtime::Handle;
use tokio::signal::unix::{SignalKind, signal};

use crate::output;

/// What a shell reports for a process that Ctrl-C ended.
const INTERRUPTED: i32 = 130;

type CleanUp = Box<dyn Fn() + Send>;

pub struct Interruption {
    runtime: Handle,
    /// Held from an interruption until the process exits.
    clean_ups: Arc<Mutex<Vec<CleanUp>>>,
}

impl Interruption {
    pub fn new(runtime: Handle) -> Self {
        Self {
            runtime,
            clean_ups: Arc::default(),
        }
    }

    /// After an interruption this never returns, and the clean-up ends the process.
    pub fn stop_if_begun(&self) {
        drop(self.clean_ups.lock());
    }

    /// From here on, Ctrl-C runs `clean_up`, then those that were given earlier, and ends the process.
    pub fn add_clean_up(&self, clean_up: impl Fn() + Send + 'static) -> io::Result<()> {
        let mut clean_ups = self
            .clean_ups
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        if clean_ups.is_empty() {
            let stop = stop_signal()?;
            let shared = self.clean_ups.clone();
            self.runtime.spawn(async {
                stop.await;
                std::thread::spawn(move || clean_up_and_exit(&shared));
            });
        }
        clean_ups.push(Box::new(clean_up));
        Ok(())
    }
}

/// Completes when the user or the system asks the process to stop.
pub fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

fn clean_up_and_exit(clean_ups: &Mutex<Vec<CleanUp>>) {
    let clean_ups = clean_ups.lock().unwrap_or_else(PoisonError::into_inner);
    for clean_up in clean_ups.iter().rev() {
        clean_up();
    }
    output::hide_progress();
    output::message("interrupted");
    std::process::exit(INTERRUPTED);
}
