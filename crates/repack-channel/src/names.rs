//! The names of a channel's files, and which of them are public.

use rattler_conda_types::Subdir;

pub(crate) const REPODATA: &str = "repodata.json";
pub(crate) const REPODATA_ZST: &str = "repodata.json.zst";
pub(crate) const UNPATCHED: &str = "repodata_from_packages.json";
pub(crate) const RUN_EXPORTS: &str = "run_exports.json";
pub(crate) const SHARD_INDEX: &str = "repodata_shards.msgpack.zst";
pub(crate) const PATCHES: &str = "patch_instructions.json";
pub(crate) const CHANNELDATA: &str = "channeldata.json";
pub(crate) const PAGE: &str = "index.html";
pub(crate) const PAGES: &str = "packages";
pub(crate) const YANKED: &str = ".yanked";
/// repack's own files. Never served.
pub(crate) const BOOKKEEPING: &str = ".repack";

pub(crate) fn is_subdir(name: &str) -> bool {
    Subdir::all().any(|subdir| subdir.as_str() == name)
}

fn is_plain(name: &str) -> bool {
    !name.starts_with('.')
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "._-+!=".contains(c))
}

pub(crate) fn has_package_suffix(name: &str) -> bool {
    !name.starts_with('.') && (name.ends_with(".conda") || name.ends_with(".tar.bz2"))
}

pub(crate) fn is_package(name: &str) -> bool {
    is_plain(name) && has_package_suffix(name)
}

pub(crate) fn shard_key(subdir: &str, sha256: &str) -> String {
    format!("{subdir}/shards/{sha256}.msgpack.zst")
}

/// How a public file is labelled over HTTP, whether repack or a CDN serves it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Labels {
    pub content_type: &'static str,
    pub cache_control: &'static str,
}

/// `None` for anything that is not part of the channel.
pub(crate) fn labels(key: &str) -> Option<Labels> {
    // Everything but a shard can change, and a new package must be seen at once. mamba heeds only `max-age`.
    let changing = |content_type| {
        Some(Labels {
            content_type,
            cache_control: "no-cache, max-age=0",
        })
    };
    match key.split('/').collect::<Vec<_>>()[..] {
        [PAGE] => changing("text/html; charset=utf-8"),
        [PAGES, page] if is_plain(page) && page.ends_with(".html") => {
            changing("text/html; charset=utf-8")
        }
        [CHANNELDATA | "notices.json"] => changing("application/json"),
        [subdir, ..] if !is_subdir(subdir) => None,
        [_, REPODATA | UNPATCHED | RUN_EXPORTS | PATCHES] => changing("application/json"),
        [_, file] if [REPODATA_ZST, SHARD_INDEX].contains(&file) || is_package(file) => {
            changing("application/octet-stream")
        }
        [_, "shards", shard] if is_plain(shard) && shard.ends_with(".msgpack.zst") => {
            Some(Labels {
                content_type: "application/octet-stream",
                cache_control: "max-age=31536000, immutable",
            })
        }
        _ => None,
    }
}
