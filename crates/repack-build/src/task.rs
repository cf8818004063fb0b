//! A job's tie to the outside: where it reports, and how it is stopped.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use crate::error::{Error, Result};

/// Told what a job is doing. Several of its activities may run at once.
pub trait Reporter: Send + Sync {
    fn begin(&self, phase: &'static str, subject: &str) -> Box<dyn Activity>;
    /// Something that the user should know.
    fn notice(&self, text: &str);
    /// Something that the user should mend.
    fn warning(&self, text: &str);
}

/// One piece of work, which ends when this is dropped.
pub trait Activity: Send + Sync {
    /// The bytes that it has got through, and their total if known.
    fn progress(&self, done: u64, total: Option<u64>);
    /// A line that a script printed.
    fn script_line(&self, line: &str);
}

/// Passes on only what the user should know or mend.
struct NoticesOnly(Arc<dyn Reporter>);

impl Reporter for NoticesOnly {
    fn begin(&self, _: &'static str, _: &str) -> Box<dyn Activity> {
        Box::new(())
    }

    fn notice(&self, text: &str) {
        self.0.notice(text);
    }

    fn warning(&self, text: &str) {
        self.0.warning(text);
    }
}

impl Activity for () {
    fn progress(&self, _: u64, _: Option<u64>) {}
    fn script_line(&self, _: &str) {}
}

/// How long a job has spent on one kind of activity.
#[derive(Debug, Clone, Copy)]
pub struct PhaseTime {
    pub phase: &'static str,
    pub spent: Duration,
}

#[derive(Clone)]
pub struct Task {
    runtime: Handle,
    reporter: Arc<dyn Reporter>,
    cancellation: CancellationToken,
    times: Arc<Mutex<Vec<PhaseTime>>>,
}

impl Task {
    /// `runtime` must be a multi-threaded one.
    pub fn new(runtime: Handle, reporter: Arc<dyn Reporter>) -> Self {
        Self {
            runtime,
            reporter,
            cancellation: CancellationToken::new(),
            times: Arc::default(),
        }
    }

    /// A part of this task, which can be cancelled alone.
    pub(crate) fn part(&self) -> Self {
        Self {
            cancellation: self.cancellation.child_token(),
            ..self.clone()
        }
    }

    /// A part with a report and times of its own.
    pub(crate) fn job(&self, reporter: Arc<dyn Reporter>) -> Self {
        Self {
            reporter,
            times: Arc::default(),
            ..self.part()
        }
    }

    /// A part whose activities are too short to be worth a line.
    pub fn quiet(&self) -> Self {
        self.job(Arc::new(NoticesOnly(self.reporter.clone())))
    }

    /// Makes every [`Task::wait`] of this task and of its parts fail, which ends their child processes.
    pub fn cancel(&self) {
        self.cancellation.cancel();
    }

    pub(crate) fn check_cancelled(&self) -> Result<()> {
        if self.cancellation.is_cancelled() {
            Err(Error::Cancelled)
        } else {
            Ok(())
        }
    }

    /// Blocks until `work` ends or the task is cancelled.
    pub fn wait<T, E: Into<Error>>(&self, work: impl Future<Output = Result<T, E>>) -> Result<T> {
        self.runtime.block_on(async {
            tokio::select! {
                biased;
                () = self.cancellation.cancelled() => Err(Error::Cancelled),
                outcome = work => outcome.map_err(Into::into),
            }
        })
    }

    #[must_use = "the phase ends when this is dropped"]
    pub fn begin(&self, phase: &'static str, subject: &str) -> Phase<'_> {
        Phase {
            task: self,
            phase,
            subject: subject.to_owned(),
            start: Instant::now(),
            activity: self.reporter.begin(phase, subject),
        }
    }

    pub fn notice(&self, text: &str) {
        self.reporter.notice(text);
    }

    pub fn warn_of(&self, warnings: &[String]) {
        for warning in warnings {
            self.reporter.warning(warning);
        }
    }

    /// In the order in which each phase first ended. Phases overlap, so their sum can exceed the job's time.
    pub(crate) fn times(&self) -> Vec<PhaseTime> {
        self.times
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }
}

/// An activity that is being timed.
pub struct Phase<'a> {
    task: &'a Task,
    phase: &'static str,
    subject: String,
    start: Instant,
    activity: Box<dyn Activity>,
}

impl Phase<'_> {
    pub fn progress(&self) -> impl Fn(u64, Option<u64>) + Sync {
        |done, total| self.activity.progress(done, total)
    }

    pub(crate) fn script_line(&self, line: &str) {
        self.activity.script_line(line);
    }
}

impl Drop for Phase<'_> {
    fn drop(&mut self) {
        let spent = self.start.elapsed();
        tracing::debug!(
            "{} {} took {} ms",
            self.phase,
            self.subject,
            spent.as_millis()
        );
        let mut times = self
            .task
            .times
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        match times.iter_mut().find(|time| time.phase == self.phase) {
            Some(time) => time.spent += spent,
            None => times.push(PhaseTime {
                phase: self.phase,
                spent,
            }),
        }
    }
}
