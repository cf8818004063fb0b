//! `StagedOutput ► AuditedOutput`: relocation, the static checks and the final dependencies.

mod file_lints;
mod floors;
mod previous;
mod suppliers;
mod unclaimed;

pub(crate) use file_lints::replacement;
pub(crate) use unclaimed::unclaimed_libraries;
