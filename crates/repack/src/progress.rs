//! A progress bar on a terminal and plain lines elsewhere, with the time that each phase takes.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use repack_build::Reporter;

use crate::output;

#[derive(Default)]
pub struct Progress(Mutex<Clock>);

#[derive(Default)]
struct Clock {
    current: Option<(&'static str, Instant)>,
    spent: Vec<(&'static str, Duration)>,
    /// Only on a terminal.
    bar: Option<ProgressBar>,
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template)
        .unwrap_or(ProgressStyle::default_spinner())
        .progress_chars("=> ")
}

impl Clock {
    fn stop(&mut self) {
        self.bar.take().inspect(|bar| bar.finish_and_clear());
        let Some((name, start)) = self.current.take() else {
            return;
        };
        match self.spent.iter_mut().find(|(known, _)| *known == name) {
            Some((_, total)) => *total += start.elapsed(),
            None => self.spent.push((name, start.elapsed())),
        }
    }
}

impl Progress {
    fn clock(&self) -> std::sync::MutexGuard<'_, Clock> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Clears the bar, and gives the time of each phase since the last call.
    pub fn finish(&self) -> Vec<(&'static str, Duration)> {
        let mut clock = self.clock();
        clock.stop();
        std::mem::take(&mut clock.spent)
    }
}

impl Reporter for Progress {
    fn phase(&self, name: &'static str, subject: &str) {
        let mut clock = self.clock();
        clock.stop();
        clock.current = Some((name, Instant::now()));
        let bar = ProgressBar::no_length()
            .with_style(style("{prefix:>9.green.bold} {spinner} {wide_msg}"))
            .with_prefix(name)
            .with_message(output::printable(subject));
        if bar.is_hidden() {
            return output::message(format!("{name:>9} {subject}"));
        }
        bar.enable_steady_tick(Duration::from_millis(100));
        clock.bar = Some(bar);
    }

    fn progress(&self, done: u64, total: Option<u64>) {
        let Some(bar) = &self.clock().bar else { return };
        if let (None, Some(total)) = (bar.length(), total) {
            bar.set_length(total);
            bar.set_style(style("{prefix:>9.green.bold} [{bar:25}] {decimal_bytes}/{decimal_total_bytes} {wide_msg}"));
        }
        bar.set_position(done);
    }

    fn script_line(&self, line: &str) {
        match &self.clock().bar {
            Some(bar) => bar.set_message(output::printable(line)),
            // The trace of each command stays in the log, and in the message if the script fails.
            None if line.starts_with('+') => {}
            None => output::message(format!("{:>9} {line}", "|")),
        }
    }

    fn notice(&self, text: &str) {
        let print = || output::labelled(console::style("note: ").for_stderr().bold(), text);
        self.clock()
            .bar
            .as_ref()
            .map_or_else(print, |bar| bar.suspend(print));
    }
}
