//! What the user asks for, on the command line and in requirements files.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use pep508_rs::Requirement;
use percent_encoding::percent_decode_str;
use regex::{Captures, Regex};
use repack_http::redact;
use repack_text::decode_text;
use url::Url;

use crate::choice::PinnedHashes;
use crate::error::{Result, refused};
use crate::indexes::Indexes;
use crate::tags::WheelName;

const MAX_FILE_DEPTH: usize = 20;

static VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\{([A-Z0-9_]+)\}").expect("a valid pattern"));
static COMMENT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(^|\s)#.*").expect("a valid pattern"));
/// A wheel's path or URL with no name before it, and the extras and marker after it.
static BARE_WHEEL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(?<place>(?:\w+://)[^\s]*\.whl(?:#[\w=]+)?|[^@]*\.whl)(?<extras>\[[^\]]*\])?(?<marker>\s*;.*)?$").expect("a valid pattern")
});

#[derive(Debug, Default)]
pub struct Requirements {
    pub(crate) wanted: Vec<Requirement>,
    pub(crate) constraints: Vec<Requirement>,
    pub(crate) pinned_sha256: PinnedHashes,
    /// The arguments and the files' names, without credentials.
    pub(crate) asked: Vec<String>,
    /// What the files say.
    pub indexes: Indexes,
}

#[derive(Clone, Copy)]
struct File<'a> {
    path: &'a Path,
    /// Whether it only limits versions, and asks for nothing.
    has_constraints: bool,
    depth: usize,
}

impl Requirements {
    pub fn read(
        arguments: &[String],
        files: &[PathBuf],
        environ: &BTreeMap<String, String>,
    ) -> Result<Self> {
        let mut requirements = Self::default();
        for argument in arguments {
            if argument.ends_with(".txt") && Path::new(argument).is_file() {
                return Err(refused(
                    format!("{argument} is a file, not a requirement"),
                    "give it with -r",
                ));
            }
            requirements
                .wanted
                .push(parse(argument.trim(), "an argument")?);
            requirements.asked.push(redact(argument.trim()));
        }
        for path in files {
            let file = File {
                path,
                has_constraints: false,
                depth: 0,
            };
            requirements.read_file(file, environ)?;
            requirements.asked.push(format!("-r {}", path.display()));
        }
        Ok(requirements)
    }

    fn read_file(&mut self, file: File, environ: &BTreeMap<String, String>) -> Result<()> {
        let name = file.path.display();
        if file.depth > MAX_FILE_DEPTH {
            return Err(refused(
                format!("{name} includes itself"),
                "remove one `-r` line",
            ));
        }
        let suffix = file.path.extension().unwrap_or_default();
        if ["py", "cfg", "toml", "yml", "yaml"]
            .iter()
            .any(|known| suffix == *known)
        {
            let remedy = "list the requirements in a text file, or give a lock file that is called pylock.toml or pylock.NAME.toml, alone";
            return Err(refused(
                format!("{name} is not a requirements file"),
                remedy,
            ));
        }
        // Only a comment can hold other letters than ASCII's, so its encoding does not matter.
        let text = decode_text(&fs_err::read(file.path)?).unwrap_or_else(|error| error.lossy);
        for (number, line) in logical_lines(&text) {
            let expand = |found: &Captures| {
                environ
                    .get(&found[1])
                    .cloned()
                    .unwrap_or(found[0].to_owned())
            };
            let line = VARIABLE.replace_all(&line, expand);
            let place = format!("{name}:{number}");
            if line.starts_with('-') {
                self.read_options(&line, &place, file, environ)?;
                continue;
            }
            let mut parts = line.split(" --");
            let requirement = parse(parts.next().unwrap_or_default().trim(), &place)?;
            for hex in sha256_pins(parts, &place)? {
                let pinned = self.pinned_sha256.entry(requirement.name.clone());
                pinned.or_default().insert(hex);
            }
            if file.has_constraints {
                self.constraints.push(requirement);
            } else {
                self.wanted.push(requirement);
            }
        }
        Ok(())
    }

    fn read_options(
        &mut self,
        line: &str,
        place: &str,
        file: File,
        environ: &BTreeMap<String, String>,
    ) -> Result<()> {
        let beside = |path: &str| file.path.with_file_name("").join(path);
        let mut words = shlex::Shlex::new(line);
        while let Some(word) = words.next() {
            let (option, attached) = split_option(&word);
            let mut value = || {
                let value = attached.map(str::to_owned).or_else(|| words.next());
                value.ok_or_else(|| refused(format!("{place}: `{option}` has no value"), "add one"))
            };
            match option {
                "-r" | "--requirement" | "-c" | "--constraint" => {
                    let nested = File {
                        path: &beside(&value()?),
                        has_constraints: file.has_constraints
                            || matches!(option, "-c" | "--constraint"),
                        depth: file.depth + 1,
                    };
                    self.read_file(nested, environ)?;
                }
                "-i" | "--index-url" => self.indexes.index_url = Some(value()?),
                "--extra-index-url" => self.indexes.extra_index_urls.push(value()?),
                "-f" | "--find-links" => {
                    let links = value()?;
                    let local = Some(beside(&links)).filter(|path| path.exists());
                    self.indexes
                        .find_links
                        .push(local.map_or(links, |path| path.display().to_string()));
                }
                "--trusted-host" => self.indexes.access.trusted_hosts.push(value()?),
                "--no-index" => self.indexes.no_index = true,
                "--pre" => self.indexes.allows_prereleases = true,
                "--only-binary" => drop(value()?),
                "--prefer-binary" | "--require-hashes" => {}
                _ => {
                    let cause = format!("{place}: `{option}` is not supported");
                    return Err(refused(
                        cause,
                        "remove it; repack takes only wheels, and builds nothing",
                    ));
                }
            }
        }
        Ok(())
    }
}

/// `options` follow a requirement, each without its `--`. Only a sha256 is checked, so other hashes alone are refused.
fn sha256_pins<'a>(options: impl Iterator<Item = &'a str>, place: &str) -> Result<Vec<String>> {
    let mut pins = Vec::new();
    let mut has_hash = false;
    for option in options {
        has_hash |= option.starts_with("hash");
        if let Some((_, hex)) = option.split_once("sha256:") {
            pins.push(hex.trim().to_lowercase());
        }
    }
    if has_hash && pins.is_empty() {
        return Err(refused(
            format!("{place}: no `--hash` is a sha256, and repack checks no other"),
            "add `--hash=sha256:...`",
        ));
    }
    Ok(pins)
}

/// `--name=value` and `-rvalue` hold their values.
fn split_option(word: &str) -> (&str, Option<&str>) {
    if word.starts_with("--") {
        return word
            .split_once('=')
            .map_or((word, None), |(option, value)| (option, Some(value)));
    }
    match word.split_at_checked(2) {
        Some((option, value)) if !value.is_empty() => (option, Some(value)),
        _ => (word, None),
    }
}

/// The lines that are not empty, each with the number of the first of those that a `\` joins.
fn logical_lines(text: &str) -> Vec<(usize, String)> {
    let mut lines: Vec<(usize, String)> = Vec::new();
    let mut continues = false;
    let text = text.replace("\r\n", "\n");
    for (line, number) in text.split(['\n', '\r']).zip(1..) {
        let line = COMMENT.replace(line, "").replace('\t', " ");
        let content = line.trim_end().trim_end_matches('\\');
        match lines.last_mut() {
            Some((_, earlier)) if continues => earlier.push_str(content),
            _ => lines.push((number, content.trim_start().to_owned())),
        }
        continues = line.trim_end().ends_with('\\');
    }
    lines.retain(|(_, line)| !line.trim().is_empty());
    lines
}

fn parse(text: &str, place: &str) -> Result<Requirement> {
    let named = BARE_WHEEL.captures(text).map(|found| {
        with_name(&found).ok_or_else(|| {
            refused(
                format!("{place}: `{}` is not named like a wheel", redact(text)),
                "keep the file's original name, such as six-1.17.0-py3-none-any.whl",
            )
        })
    });
    let named = named.transpose()?;
    Requirement::parse(named.as_deref().unwrap_or(text), std::env::current_dir()?).map_err(|error| {
        refused(
            format!("{place}: `{}` is not a requirement: {}", redact(text), error.message),
            "write it as for pip, such as `torch==2.11.0` or `jax[cuda13]`, or give a wheel's path",
        )
    })
}

/// `NAME[EXTRAS] @ URL` for a bare wheel.
fn with_name(found: &Captures) -> Option<String> {
    let place = &found["place"];
    let url = if place.contains("://") {
        Url::parse(place).ok()?
    } else {
        Url::from_file_path(std::path::absolute(place).ok()?).ok()?
    };
    let project = WheelName::parse(&file_name_in(&url))?.project;
    let part = |name| found.name(name).map_or("", |part| part.as_str());
    Some(format!(
        "{project}{} @ {url} {}",
        part("extras"),
        part("marker")
    ))
}

pub(crate) fn file_name_in(url: &Url) -> String {
    let name = url.path().rsplit('/').next().unwrap_or_default();
    percent_decode_str(name).decode_utf8_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_go_and_continued_lines_join() {
        let text = "# a\ra==1 \\\r\n    --hash=sha256:00  # via b\r\n\r\n  c @ https://h/c.whl#sha256=11\r\n";
        let expected = [
            (2, "a==1     --hash=sha256:00"),
            (5, "c @ https://h/c.whl#sha256=11"),
        ];
        assert_eq!(
            logical_lines(text),
            expected.map(|(number, line)| (number, line.to_owned()))
        );
    }

    #[test]
    fn a_bare_wheel_is_named_by_its_file() {
        for text in [
            "my wheels/A_b-1+x-py3-none-any.whl[gpu]",
            "https://u:p@host/A_b-1%2Bx-py3-none-any.whl[gpu] ; os_name == 'posix'",
        ] {
            let requirement = parse(text, "").unwrap();
            assert_eq!(requirement.name.as_ref(), "a-b");
            assert_eq!(requirement.extras, ["gpu".parse().unwrap()]);
        }
    }

    #[test]
    fn a_hash_that_would_go_unchecked_is_refused() {
        let pins = |options: &str| sha256_pins(options.split(" --"), "");
        assert!(pins("config-settings=a").unwrap().is_empty());
        assert_eq!(pins("hash=sha512:00 --hash sha256:AB ").unwrap(), ["ab"]);
        assert!(pins("hash=sha512:00").is_err());
    }
}
