//! `PackedOutput ► PackedOutput`: giving slim packages names of their own.
//!
//! Only its files show whether an output has GPU code. So a plan is solved, staged and packed under its ordinary
//! names, and then the packages that differ from the ordinary ones are written again under slim names.

mod build_string;
mod labels;
