//! S3, and the stores that speak its protocol.

mod bucket;
mod credentials;
mod if_match;
mod lease;
mod operator;
mod presign;
mod settings;
mod shared_file;
mod transport;
mod uploads;

pub(crate) use bucket::Bucket;
pub(crate) use lease::Lease;
pub use presign::S3Middleware;
