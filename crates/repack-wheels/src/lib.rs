//! The front end that makes plans from wheels.

#![allow(dead_code, reason = "the command comes later")]

mod choice;
mod error;
mod fates;
mod import;
mod indexes;
mod listing;
mod lock;
mod metadata;
mod modules;
mod needs;
mod plan;
mod project;
mod reach;
mod requirements;
mod resolve;
mod tags;
mod target;
mod test;
mod upstream;
mod version;
