//! A caching proxy for another channel.

mod index_file;
mod listing;
mod rewrite;
mod shelf;
mod upstream;

