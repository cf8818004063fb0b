//! Known vulnerabilities of PyPI's projects, from records in OSV's format.

mod affected;
mod database;
mod files;
mod record;
mod severity;

pub use database::{Advisories, Advisory, Finding};
pub use severity::Severity;
