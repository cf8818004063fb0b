//! A last bound on evaluating a recipe.
//!
//! The parsers of Jinja, YAML and versions recurse, and an expression can ask for any amount of memory. Rust cannot
//! recover from either: it aborts. Nothing has been written by then, so the abort can become an ordinary failure.

use std::ffi::c_int;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Result, bail};
use repack_error::{Hinted, with_hint};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::output;

const MAX_MEMORY_GIB: u64 = 2;
const MAX_PROCESSOR_SECONDS: i64 = 60;
const SIGNALS: [c_int; 2] = [libc::SIGABRT, libc::SIGPROF];
const REMEDY: &str =
    "look for a very long or deeply nested expression, or one that repeats a text or a list";

struct AbortMessage {
    text: String,
    stderr: OwnedFd,
}

static ABORT_MESSAGE: Mutex<Option<AbortMessage>> = Mutex::new(None);

/// Runs `evaluate`, which must neither print nor start a process, and blames `recipe` if that goes wrong.
pub fn within_limits<T>(recipe: &Path, evaluate: impl FnOnce() -> T) -> Result<T> {
    let recipe = recipe.display();
    let cause = format!(
        "error: {recipe}: evaluating it goes past the limit of the stack, of {MAX_MEMORY_GIB} GiB of memory or of {MAX_PROCESSOR_SECONDS} s"
    );
    let limits = Limits::impose(with_hint(output::for_message(cause), Some(REMEDY.into())) + "\n")?;
    let outcome = catch_unwind(AssertUnwindSafe(evaluate));
    drop(limits);
    match outcome {
        Ok(value) => Ok(value),
        Err(panic) => {
            let words = panic.downcast_ref::<String>().map(String::as_str);
            let words = words.or(panic.downcast_ref::<&str>().copied());
            let cause = format!(
                "{recipe}: evaluating it failed: {}",
                words.unwrap_or_default()
            );
            bail!(Hinted::new(cause, REMEDY))
        }
    }
}

/// In force until it is dropped.
struct Limits {
    earlier_memory: Rlimit,
}

impl Limits {
    fn impose(text: String) -> io::Result<Self> {
        let nowhere = std::fs::File::options().write(true).open("/dev/null")?;
        let stderr = io::stderr().as_fd().try_clone_to_owned()?;
        *abort_message() = Some(AbortMessage { text, stderr });
        let limits = Self {
            earlier_memory: getrlimit(Resource::Data),
        };
        // Rust explains an abort in terms that mean nothing to a recipe's author.
        rustix::stdio::dup2_stderr(nowhere)?;
        let wanted = data_bytes() + (MAX_MEMORY_GIB << 30);
        let current = limits.earlier_memory.current.unwrap_or(wanted).min(wanted);
        setrlimit(
            Resource::Data,
            Rlimit {
                current: Some(current),
                ..limits.earlier_memory
            },
        )?;
        handle_signals(fail as extern "C" fn(c_int) as libc::sighandler_t);
        set_timer(MAX_PROCESSOR_SECONDS);
        Ok(limits)
    }
}

impl Drop for Limits {
    fn drop(&mut self) {
        set_timer(0);
        handle_signals(libc::SIG_DFL);
        // Both only restore what this process had.
        let _ = setrlimit(Resource::Data, self.earlier_memory);
        if let Some(words) = abort_message().take() {
            let _ = rustix::stdio::dup2_stderr(words.stderr);
        }
    }
}

fn abort_message() -> MutexGuard<'static, Option<AbortMessage>> {
    ABORT_MESSAGE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What counts towards the limit already. Each thread's stack does, and a large machine has many.
fn data_bytes() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let line = status.lines().find_map(|line| line.strip_prefix("VmData:"));
    let kibibytes = line.and_then(|line| line.split_whitespace().next()?.parse::<u64>().ok());
    kibibytes.unwrap_or(0) << 10
}

fn handle_signals(handler: libc::sighandler_t) {
    for signal in SIGNALS {
        // SAFETY: the handler is the default one or `fail`, and nothing else in this program uses these signals.
        unsafe { libc::signal(signal, handler) };
    }
}

/// Zero stops the timer, which counts processor time.
fn set_timer(seconds: i64) {
    let after = |tv_sec| libc::timeval { tv_sec, tv_usec: 0 };
    let timer = libc::itimerval {
        it_interval: after(0),
        it_value: after(seconds),
    };
    // SAFETY: the new value is valid, and the old one may be discarded.
    unsafe { libc::setitimer(libc::ITIMER_PROF, &timer, std::ptr::null_mut()) };
}

extern "C" fn fail(_signal: c_int) {
    if let Ok(words) = ABORT_MESSAGE.try_lock()
        && let Some(AbortMessage { text, stderr }) = &*words
    {
        // SAFETY: the descriptor and the text live as long as the lock is held.
        unsafe { libc::write(stderr.as_raw_fd(), text.as_ptr().cast(), text.len()) };
    }
    // SAFETY: unlike `exit`, it may be called in a signal handler.
    unsafe { libc::_exit(1) }
}
