//! What repack and its libraries tell `tracing`: our own warnings always, and the rest with `-v`.

use std::sync::OnceLock;
use std::time::Instant;

use console::style;
use repack_server::Log;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::fmt::FormatFields;
use tracing_subscriber::fmt::format::{DefaultFields, Writer};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::output;

const OWN_CRATES: &str = "repack";
/// All its crates. Other libraries are left out, since those that sign requests or speak HTTP log headers.
const LIBRARY: &str = "rattler";
/// It reads the files that hold credentials, and may quote one that does not parse.
const CREDENTIAL_STORE: &str = "rattler_networking::authentication_storage";

static SERVER_LOG: OnceLock<Log> = OnceLock::new();

pub fn start(is_verbose: bool) {
    let targets = match is_verbose {
        false => Targets::new().with_target(OWN_CRATES, Level::WARN),
        true => Targets::new()
            .with_target(OWN_CRATES, Level::DEBUG)
            .with_target(LIBRARY, Level::DEBUG)
            .with_target(CREDENTIAL_STORE, LevelFilter::OFF),
    };
    let lines = Lines {
        start: Instant::now(),
    };
    let subscriber = tracing_subscriber::registry().with(targets).with(lines);
    tracing::subscriber::set_global_default(subscriber).expect("it is started once");
}

/// A server's log has a format of its own, which other programs read.
pub fn continue_in(log: Log) {
    SERVER_LOG.get_or_init(|| log);
}

/// It shows no span, since a library's spans hold whole requests. `output` masks the secrets in what it does show.
struct Lines {
    start: Instant,
}

impl<S: Subscriber> Layer<S> for Lines {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut text = String::new();
        let _ = DefaultFields::new().format_fields(Writer::new(&mut text), event);
        let target = event.metadata().target();
        let is_note = target.starts_with(OWN_CRATES) && *event.metadata().level() <= Level::WARN;
        let origin = target.split("::").next().unwrap_or(target);
        match (SERVER_LOG.get(), is_note) {
            // Before JSON's escapes hide a secret from the mask.
            (Some(log), true) => log.warn(&output::for_message(text)),
            (Some(log), false) => log.debug(&output::for_message(format!("{origin}: {text}"))),
            (None, true) => output::note("", text),
            (None, false) => {
                let label = format!("{:>8.3}s {origin}: ", self.start.elapsed().as_secs_f64());
                output::labelled(style(label).for_stderr().dim(), text);
            }
        }
    }
}
