#[path = "../../tests/parsers.rs"]
pub mod parsers;
