//! Arithmetic on paths that are relative to a prefix. It never looks at this machine.

use std::collections::BTreeMap;

const MAX_LINK_HOPS: usize = 40;

/// What comes before the last slash; empty for a file at the top.
pub fn folder_of(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

/// What comes after the last slash.
pub fn name_of(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Whether `path` is named like a shared library.
pub fn has_library_name(path: &str) -> bool {
    path.ends_with(".so") || path.ends_with(".dll") || name_of(path).contains(".so.")
}

/// Whether `path` lies where shells and loaders look, so that it is there to be run or loaded.
pub(crate) fn is_on_search_path(path: &str) -> bool {
    matches!(folder_of(path), "bin" | "lib" | "Library/bin")
}

/// Whether an absolute path lies where distributions put their files, so that users may well have it.
pub fn is_in_system_folder(path: &str) -> bool {
    let top = path.split('/').nth(1).unwrap_or_default();
    path.starts_with('/') && matches!(top, "bin" | "sbin" | "usr" | "lib" | "lib64" | "etc")
}

/// Whether `path` lies among files that are linked against and never loaded.
pub fn is_only_for_linking(path: &str) -> bool {
    let mut folders = folder_of(path).split('/');
    folders.any(|folder| matches!(folder, "stubs" | "sysroot"))
}

/// The way from `folder` to `target`, both relative to one root.
pub fn relative_path(folder: &str, target: &str) -> String {
    let from = components(folder);
    let to = components(target);
    let shared = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
    let mut steps = vec![".."; from.len() - shared];
    steps.extend(&to[shared..]);
    if steps.is_empty() {
        ".".into()
    } else {
        steps.join("/")
    }
}

fn components(path: &str) -> Vec<&str> {
    path.split('/')
        .filter(|name| !matches!(*name, "" | "."))
        .collect()
}

/// A search-path entry as a path under the prefix, if it starts with `$ORIGIN`.
pub(crate) fn expand_origin(entry: &str, origin: &str) -> Option<String> {
    let rest = entry
        .strip_prefix("$ORIGIN")
        .or(entry.strip_prefix("${ORIGIN}"))?;
    (rest.is_empty() || rest.starts_with('/')).then(|| format!("{origin}{rest}"))
}

/// `path` with `..` and `links` resolved; `None` if it leaves the prefix or loops.
pub(crate) fn resolve(path: &str, links: &BTreeMap<String, String>) -> Option<String> {
    let mut waiting: Vec<&str> = path.rsplit('/').collect();
    let mut resolved = Vec::new();
    let mut hops = 0;
    while let Some(name) = waiting.pop() {
        match name {
            "" | "." => continue,
            ".." => {
                resolved.pop()?;
            }
            _ => resolved.push(name),
        }
        if let Some(target) = links.get(&resolved.join("/")) {
            hops += 1;
            if target.starts_with('/') || hops > MAX_LINK_HOPS {
                return None;
            }
            resolved.pop();
            waiting.extend(target.rsplit('/'));
        }
    }
    Some(resolved.join("/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_way_between_two_paths() {
        for (folder, target, expected) in [
            ("lib", "lib", "."),
            ("lib", "./lib/", "."),
            ("", "lib", "lib"),
            ("lib/deep", "", "../.."),
            ("bin", "lib/plugins", "../lib/plugins"),
            ("lib", "lib64", "../lib64"),
        ] {
            assert_eq!(
                relative_path(folder, target),
                expected,
                "{folder} to {target}"
            );
        }
    }

    #[test]
    fn a_library_is_known_by_the_suffix_of_its_own_name() {
        for (path, expected) in [
            ("lib/liba.so", true),
            ("lib/liba.so.1.2", true),
            ("Library/bin/a.dll", true),
            ("share/a.source", false),
            ("etc/ld.so.conf.d/a.conf", false),
        ] {
            assert_eq!(has_library_name(path), expected, "{path}");
        }
    }

    #[test]
    fn only_a_folders_whole_name_marks_it_as_for_linking() {
        for (path, expected) in [
            ("lib/stubs/libcuda.so", true),
            ("x86_64-conda-linux-gnu/sysroot/lib64/libc.so.6", true),
            ("site-packages/grpc_stubs/native.so", false),
            ("bin/stubs", false),
        ] {
            assert_eq!(is_only_for_linking(path), expected, "{path}");
        }
    }

    #[test]
    fn links_are_followed_only_inside_the_prefix() {
        let links = [
            ("lib64", "targets/x/lib"),
            ("host", "/usr"),
            ("loop", "loop"),
        ];
        let links = BTreeMap::from(links.map(|(link, target)| (link.into(), target.into())));
        for (path, expected) in [
            ("bin/../lib/./a", Some("lib/a")),
            ("lib64/a", Some("targets/x/lib/a")),
            ("lib64/../include", Some("targets/x/include")),
            ("lib/../..", None),
            ("host/lib", None),
            ("loop", None),
        ] {
            assert_eq!(resolve(path, &links).as_deref(), expected, "{path}");
        }
    }
}
