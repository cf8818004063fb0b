//! From plans to tested packages in a channel.

// Until the commands use the phases.
#![allow(dead_code, unused_imports)]

mod legacy;

pub use legacy::*;
