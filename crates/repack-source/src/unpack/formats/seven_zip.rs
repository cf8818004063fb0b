//! 7z, which conda-build unpacks. Copied whole, it would make the script fail far from the cause.

use std::io;

use super::format::Format;

pub(super) const FORMAT: Format = Format {
    suffixes: &[".7z"],
    unpack: |_, _| {
        Err(io::Error::other(
            "7z is not supported; give the file another suffix with `fn`, and unpack it in the script",
        ))
    },
};
