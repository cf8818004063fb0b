//! Names that were likely meant to be others. conda-build takes them for false, and so may drop a line.

use rattler_conda_types::Subdir;

use super::namespace::{Namespace, is_platform_name};
use super::value::Value;

/// What other tools call the systems and the machines.
const ALIASES: [(&str, &str); 7] = [
    ("amd64", "x86_64"),
    ("x64", "x86_64"),
    ("64", "x86_64"),
    ("windows", "win"),
    ("macos", "osx"),
    ("darwin", "osx"),
    ("posix", "unix"),
];
/// Shorter names are all close to each other.
const MIN_LETTERS: usize = 4;

fn plain(name: &str) -> String {
    name.to_lowercase().replace('_', "")
}

fn platform_name(word: &str) -> Option<&str> {
    let alias = ALIASES.iter().find(|(alias, _)| *alias == word);
    Some(alias.map_or(word, |(_, name)| name)).filter(|name| is_platform_name(name))
}

/// One slip of the fingers apart. `cuda11` is not `cuda12`.
fn is_close(name: &str, known: &str) -> bool {
    let digits = |word: &str| String::from_iter(word.chars().filter(char::is_ascii_digit));
    name.len().max(known.len()) >= MIN_LETTERS
        && digits(name) == digits(known)
        && strsim::damerau_levenshtein(name, known) == 1
}

/// What an unknown `name` stands for, as a selector would say it, and its value.
pub(super) fn meant_by(name: &str, namespace: &Namespace) -> Option<(String, Value)> {
    let lower = name.to_lowercase();
    let known = platform_name(&lower)
        .or_else(|| {
            namespace
                .own_names()
                .find(|known| plain(known) == plain(name))
        })
        .or_else(|| namespace.own_names().find(|known| is_close(&lower, known)));
    if let Some(known) = known {
        return Some((known.to_owned(), namespace.get(known)?));
    }
    // A subdir, such as `linux_aarch64`.
    let (system, machine) = lower.split_once('_')?;
    let parts = [platform_name(system)?, platform_name(machine)?];
    let holds = parts
        .iter()
        .all(|part| namespace.get(part).is_some_and(|value| value.is_true()));
    Some((parts.join(" and "), Value::Bool(holds)))
}

/// A quoted word in a selector about platforms that is none, and the platform that it nearly spells.
pub(super) fn mistyped_platform(selector: &str) -> Option<(&str, Subdir)> {
    // A part of a name is fine for `in` and `startswith`.
    if !selector.contains("_platform") || !(selector.contains("==") || selector.contains("!=")) {
        return None;
    }
    let letters = |word: &str| plain(word).replace('-', "");
    let quoted = selector.split(['"', '\'']).skip(1).step_by(2);
    quoted
        .filter(|word| Subdir::all().all(|subdir| subdir.as_str() != *word))
        .find_map(|word| {
            let meant = Subdir::all().find(|subdir| letters(subdir.as_str()) == letters(word))?;
            Some((word, meant))
        })
}
