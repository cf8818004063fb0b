//! From plans to tested packages in a channel.

// Until the commands use the phases.
#![allow(dead_code, unused_imports)]

mod budget;
mod cache;
mod dirs;
mod downloads;
mod error;
mod files;
mod findings;
mod job;
mod legacy;
mod manifest;
mod options;
mod package_files;
mod parallel;
mod phases;
mod pipeline;
mod proof;
mod schedule;
mod scratch;
mod script;
mod secrets;
mod services;
mod task;
mod variables;

pub use legacy::*;
