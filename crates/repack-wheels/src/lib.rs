//! The front end that makes plans from wheels.

#![allow(dead_code, reason = "the command comes later")]

mod error;
mod indexes;
mod listing;
mod metadata;
mod modules;
mod needs;
mod requirements;
mod tags;
mod target;
mod version;
