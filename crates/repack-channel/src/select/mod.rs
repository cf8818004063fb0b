//! Choosing packages from an index: those to promote, and those to prune. Nothing here reads or writes.

mod closure;
mod outside;
mod variant;


