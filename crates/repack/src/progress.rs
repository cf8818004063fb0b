//! A progress bar for each activity on a terminal, and plain lines elsewhere.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use repack_build::{Activity, Reporter};

use crate::output;

const SPINNER: &str = "{prefix:.green.bold} {spinner} {wide_msg}";
const BAR: &str =
    "{prefix:.green.bold} [{bar:25}] {decimal_bytes}/{decimal_total_bytes} {wide_msg}";

#[derive(Default)]
pub struct Progress {
    /// Starts each line, to tell this job's from those of the jobs beside it.
    pub label: String,
}

struct Bar(ProgressBar);

struct Lines {
    label: String,
}

fn style(template: &str) -> ProgressStyle {
    let style = ProgressStyle::with_template(template).unwrap_or(ProgressStyle::default_spinner());
    style.progress_chars("=> ")
}

impl Reporter for Progress {
    fn begin(&self, phase: &'static str, subject: &str) -> Box<dyn Activity> {
        let heading = format!("{}{phase:>9}", self.label);
        let Some(bars) = output::progress_bars() else {
            output::message(format!("{heading} {subject}"));
            return Box::new(Lines {
                label: self.label.clone(),
            });
        };
        let bar = ProgressBar::no_length()
            .with_style(style(SPINNER))
            .with_prefix(heading)
            .with_message(output::for_message(subject));
        let bar = bars.add(bar);
        bar.enable_steady_tick(Duration::from_millis(100));
        Box::new(Bar(bar))
    }

    fn warning(&self, text: &str) {
        output::warning(format!("{}{text}", self.label));
    }

    fn notice(&self, text: &str) {
        output::note(&self.label, text);
    }
}

impl Activity for Bar {
    fn progress(&self, done: u64, total: Option<u64>) {
        if let (None, Some(total)) = (self.0.length(), total) {
            self.0.set_length(total);
            self.0.set_style(style(BAR));
        }
        self.0.set_position(done);
    }

    fn script_line(&self, line: &str) {
        self.0.set_message(output::for_message(line));
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}

impl Activity for Lines {
    fn progress(&self, _: u64, _: Option<u64>) {}

    fn script_line(&self, line: &str) {
        // The trace of each command stays in the log, and in the message if the script fails.
        if !line.starts_with('+') {
            output::message(format!("{}{:>9} {line}", self.label, "|"));
        }
    }
}
