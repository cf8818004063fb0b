//! Runs the `repack` binary as its users do.

mod binaries;
mod build;
mod catalog;
mod channel;
mod clients;
mod compression;
mod conformance;
mod faults;
mod locked;
mod outputs;
mod parallel;
mod parsers;
mod processes;
mod properties;
mod provenance;
mod rebuild;
mod recipes;
mod released;
mod reuse;
mod s3;
mod scaffold;
mod serve;
mod slow;
mod snapshots;
mod sources;
mod support;
