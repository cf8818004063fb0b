//! The phases of a job, each a function from one value to the next.

pub(crate) mod audit;
pub(crate) mod label;
pub(crate) mod lock;
pub(crate) mod pack;
pub(crate) mod publish;
pub(crate) mod stage;
pub(crate) mod test;
