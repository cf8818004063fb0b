//! The names of a channel's files, and which of them are public.
//!
//! A key is a file's path from the channel's root, such as `linux-64/repodata.json`.

use rattler_conda_types::Subdir;

/// A subdir's index.
pub const REPODATA: &str = "repodata.json";
/// The same, compressed.
pub const REPODATA_ZST: &str = "repodata.json.zst";
/// Names the shard of each package name in a subdir.
pub const SHARD_INDEX: &str = "repodata_shards.msgpack.zst";
/// The page for people at the channel's root.
pub const FRONT_PAGE: &str = "index.html";
/// An empty file with this suffix after a package's key hides the package from solves.
pub const YANKED: &str = ".yanked";
/// After a package's key, the file with its attestations. A further dot and that file's sha256 name a copy that never changes.
pub const SIGS: &str = ".sigs";
/// After a package's key, the place where a server takes its corrections.
pub const CORRECTIONS: &str = ".corrections";
/// Where a server takes a promotion into the channel.
pub const PROMOTE: &str = "promote";
/// Where a server takes attestations for packages that it has.
pub const ATTEST: &str = "attest";
/// Where a server takes a list of packages to remove.
pub const REMOVE: &str = "remove";
/// Where a server takes a list of packages to bring back from the trash.
pub const RESTORE: &str = "restore";
/// Where a server takes the request to empty the trash.
pub const EMPTY_TRASH: &str = "empty-trash";
/// Where a server lists the trash, whose files it never serves.
pub const TRASH: &str = "trash.json";
/// Where a server gives the history, which is no public file.
pub const HISTORY: &str = "history.json";

/// Repodata without corrections, and with the yanked packages.
pub const UNPATCHED: &str = "repodata_from_packages.json";
pub const RUN_EXPORTS: &str = "run_exports.json";
pub const CONTENTS: &str = "contents.json.zst";
pub const PATCHES: &str = "patch_instructions.json";
pub const CHANNELDATA: &str = "channeldata.json";
pub const PAGES: &str = "packages";
/// repack's own files. Never served.
pub(crate) const BOOKKEEPING: &str = ".repack";

pub const SHARD_SUFFIX: &str = ".msgpack.zst";

/// The last part of a key or a URL.
pub fn file_name(key: &str) -> &str {
    key.rsplit('/').next().unwrap_or(key)
}

/// The name in a package's key or file name. It may have dashes, and the version and the build string have none.
pub fn package_name(key: &str) -> &str {
    file_name(key).rsplitn(3, '-').nth(2).unwrap_or_default()
}

/// The `[SUBDIR/]FILE` at the end of a path.
pub fn last_two_parts(path: &str) -> &str {
    match path.rmatch_indices('/').nth(1) {
        Some((slash, _)) => &path[slash + 1..],
        None => path,
    }
}

/// Whether `[SUBDIR/]FILE` can mean the package at `key`.
pub fn is_named(key: &str, name: &str) -> bool {
    key == name || file_name(key) == name
}

/// Whether a package can lie at `key`.
pub fn is_package_key(key: &str) -> bool {
    key.split_once('/')
        .is_some_and(|(subdir, file)| is_subdir(subdir) && is_package(file))
}

pub fn is_subdir(name: &str) -> bool {
    Subdir::all().any(|subdir| subdir.as_str() == name)
}

/// Whether the name is not hidden, and needs no escaping in a URL or in JSON.
fn is_plain(name: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-+!=".contains(c);
    !name.starts_with('.') && name.chars().all(is_allowed)
}

pub fn has_package_suffix(name: &str) -> bool {
    !name.starts_with('.') && (name.ends_with(".conda") || name.ends_with(".tar.bz2"))
}

pub fn is_package(name: &str) -> bool {
    is_plain(name) && has_package_suffix(name)
}

/// The key of the package's sidecar, or of the one with that sha256.
pub fn sidecar_key(package: &str, sha256: Option<&str>) -> String {
    match sha256 {
        Some(sha256) => format!("{package}{SIGS}.{sha256}"),
        None => format!("{package}{SIGS}"),
    }
}

/// The reverse of [`sidecar_key`], for a key or a file name.
pub fn parse_sidecar(key: &str) -> Option<(&str, Option<&str>)> {
    let (package, rest) = key.rsplit_once(SIGS)?;
    let sha256 = rest.strip_prefix('.').filter(|digits| is_sha256(digits));
    (is_package(file_name(package)) && (rest.is_empty() || sha256.is_some()))
        .then_some((package, sha256))
}

fn is_sha256(digits: &str) -> bool {
    digits.len() == 64 && digits.bytes().all(|digit| digit.is_ascii_hexdigit())
}

pub(crate) fn shard_key(subdir: &str, sha256: &str) -> String {
    format!("{subdir}/shards/{sha256}{SHARD_SUFFIX}")
}

pub(crate) fn is_shard_key(key: &str) -> bool {
    let sha256 = key
        .split_once("/shards/")
        .and_then(|(_, file)| file.strip_suffix(SHARD_SUFFIX));
    sha256.is_some_and(is_sha256)
}

/// How a public file is labelled over HTTP, whether repack or a CDN serves it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Labels {
    /// The `Content-Type` header.
    pub content_type: &'static str,
    /// The `Cache-Control` header.
    pub cache_control: &'static str,
}

/// Everything but a file that is named by its hash can change, and a new package must be seen at once. mamba heeds only `max-age`.
const REVALIDATE: &str = "no-cache, max-age=0";

const HTML: Labels = Labels {
    content_type: "text/html; charset=utf-8",
    cache_control: REVALIDATE,
};
const TEXT: Labels = Labels {
    content_type: "text/plain; charset=utf-8",
    cache_control: REVALIDATE,
};
const JSON: Labels = Labels {
    content_type: "application/json",
    cache_control: REVALIDATE,
};
const BINARY: Labels = Labels {
    content_type: "application/octet-stream",
    cache_control: REVALIDATE,
};
const SHARD: Labels = Labels {
    content_type: "application/octet-stream",
    cache_control: "max-age=31536000, immutable",
};

/// `None` for anything that is not part of the channel, and so must not be served.
pub fn labels(key: &str) -> Option<Labels> {
    let parts: Vec<_> = key.split('/').collect();
    match parts[..] {
        [FRONT_PAGE] => Some(HTML),
        [PAGES, page] if is_plain(page) && page.ends_with(".html") => Some(HTML),
        [PAGES, file]
            if is_plain(file) && file.starts_with("pylock.") && file.ends_with(".toml") =>
        {
            Some(TEXT)
        }
        [CHANNELDATA | "notices.json"] => Some(JSON),
        [subdir, ..] if !is_subdir(subdir) => None,
        [_, REPODATA | UNPATCHED | RUN_EXPORTS | PATCHES] => Some(JSON),
        [_, REPODATA_ZST | SHARD_INDEX | CONTENTS] => Some(BINARY),
        [_, file] if is_package(file) => Some(BINARY),
        [_, file] if let Some((_, sha256)) = parse_sidecar(file) => Some(Labels {
            cache_control: sha256.map_or(REVALIDATE, |_| SHARD.cache_control),
            ..JSON
        }),
        [_, "shards", shard] if is_plain(shard) && shard.ends_with(SHARD_SUFFIX) => Some(SHARD),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_files_of_a_channel_have_labels() {
        let cases = [
            ("index.html", Some(HTML)),
            ("packages/cudnn.html", Some(HTML)),
            ("packages/pylock.team-1-0-linux-64.toml", Some(TEXT)),
            ("channeldata.json", Some(JSON)),
            ("notices.json", Some(JSON)),
            ("noarch/repodata.json", Some(JSON)),
            ("linux-64/patch_instructions.json", Some(JSON)),
            ("linux-64/repodata.json.zst", Some(BINARY)),
            ("linux-64/repodata_shards.msgpack.zst", Some(BINARY)),
            ("win-64/a-1-0.tar.bz2", Some(BINARY)),
            ("linux-64/shards/0f.msgpack.zst", Some(SHARD)),
            ("", None),
            ("notes.txt", None),
            ("repodata.json", None),
            (".repack/state", None),
            ("packages/.hidden.html", None),
            ("packages/../index.html", None),
            ("linux-64", None),
            ("linux-64/repodata.json.bz2", None),
            ("linux-64/a-1-0.conda.yanked", None),
            ("linux-64/shards/notes.txt", None),
            ("linux-65/repodata.json", None),
        ];
        for (key, expected) in cases {
            assert_eq!(labels(key), expected, "{key}");
        }
    }

    #[test]
    fn a_package_key_is_a_known_subdir_and_a_plain_name() {
        let cases = [
            ("linux-64/a-1-0.conda", true),
            ("noarch/a-1!2.0+local-py_0.tar.bz2", true),
            ("a-1-0.conda", false),
            ("other/a-1-0.conda", false),
            ("linux-64/a-1-0.zip", false),
            ("linux-64/.a-1-0.conda", false),
            ("linux-64/a 1-0.conda", false),
            ("linux-64/a\"-1-0.conda", false),
            ("linux-64/../a-1-0.conda", false),
        ];
        for (key, expected) in cases {
            assert_eq!(is_package_key(key), expected, "{key}");
        }
    }
}
