//! The tests in a package's `info/`, as conda-build and rattler-build store them.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

pub(super) struct Suite {
    pub folder: PathBuf,
    pub requires: Vec<String>,
    /// Bash. `None` for a test that needs another interpreter or another tool.
    pub script: Option<String>,
}

/// An entry of rattler-build's `tests.yaml`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct StoredTest {
    script: Option<StoredScript>,
    python: PythonTest,
    requirements: Requirements,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum StoredScript {
    Plain(Lines),
    Detailed {
        content: Option<Lines>,
        interpreter: Option<String>,
        #[serde(default)]
        env: BTreeMap<String, IgnoredAny>,
    },
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Lines {
    One(String),
    Many(Vec<String>),
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PythonTest {
    imports: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Requirements {
    run: Vec<String>,
    build: Vec<String>,
}

pub(super) fn read(info: &Path) -> io::Result<Vec<Suite>> {
    let mut suites = Vec::from_iter(conda_build_suite(info.join("test"))?);
    let stored: Vec<serde_yaml::Value> = parse(&info.join("tests/tests.yaml"))?;
    for (number, entry) in stored.into_iter().enumerate() {
        let folder = info.join("tests").join(number.to_string());
        fs_err::create_dir_all(&folder)?;
        // An entry of a shape that is not known here is a test that cannot be run.
        let test: StoredTest = serde_yaml::from_value(entry).unwrap_or_default();
        suites.push(test.into_suite(folder));
    }
    Ok(suites)
}

/// JSON is YAML too. A file that is absent is empty.
fn parse<T: DeserializeOwned + Default>(file: &Path) -> io::Result<T> {
    if !file.is_file() {
        return Ok(T::default());
    }
    let parsed: Option<T> = serde_yaml::from_slice(&fs_err::read(file)?)
        .map_err(|error| io::Error::other(format!("{}: {error}", file.display())))?;
    Ok(parsed.unwrap_or_default())
}

fn conda_build_suite(folder: PathBuf) -> io::Result<Option<Suite>> {
    let mut requires: Vec<String> = parse(&folder.join("test_time_dependencies.json"))?;
    let mut commands = Vec::new();
    for (file, interpreter, command) in [
        ("run_test.py", Some("python"), "python -s run_test.py"),
        ("run_test.pl", Some("perl"), "perl run_test.pl"),
        ("run_test.sh", None, "bash -ex run_test.sh"),
    ] {
        if folder.join(file).is_file() {
            requires.extend(interpreter.map(str::to_owned));
            commands.push(command);
        }
    }
    if commands.is_empty() && !folder.join("run_test.bat").is_file() {
        return Ok(None);
    }
    let script = (!commands.is_empty()).then(|| commands.join("\n"));
    Ok(Some(Suite {
        folder,
        requires,
        script,
    }))
}

impl StoredTest {
    fn into_suite(self, folder: PathBuf) -> Suite {
        let mut requires = [self.requirements.run, self.requirements.build].concat();
        let mut lines = self.script.map(StoredScript::into_bash).unwrap_or_default();
        if !self.python.imports.is_empty() {
            requires.push("python".into());
            let import = |module: &String| {
                Some(format!(
                    "python -c {}",
                    shlex::try_quote(&format!("import {module}")).ok()?
                ))
            };
            lines = self.python.imports.iter().filter_map(import).collect();
        }
        let script = (!lines.is_empty()).then(|| format!("set -x\n{}", lines.join("\n")));
        Suite {
            folder,
            requires,
            script,
        }
    }
}

impl StoredScript {
    /// Empty unless it is plain bash.
    fn into_bash(self) -> Vec<String> {
        let lines = match self {
            Self::Plain(lines) => Some(lines),
            Self::Detailed {
                content,
                interpreter,
                env,
            } => {
                content.filter(|_| env.is_empty() && interpreter.is_none_or(|name| name == "bash"))
            }
        };
        match lines {
            Some(Lines::One(line)) => vec![line],
            Some(Lines::Many(lines)) => lines,
            None => Vec::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_bash_and_imports_become_a_script() {
        for (entry, expected) in [
            ("script: one", Some("set -x\none")),
            ("script: [one, two]", Some("set -x\none\ntwo")),
            (
                "script: {content: [one], interpreter: bash}",
                Some("set -x\none"),
            ),
            (
                "python: {imports: [a.b], pip_check: true}",
                Some("set -x\npython -c 'import a.b'"),
            ),
            ("script: {content: one, interpreter: nu}", None),
            ("script: {content: one, env: {A: b}}", None),
            ("downstream: other", None),
        ] {
            let test: StoredTest = serde_yaml::from_str(entry).unwrap();
            assert_eq!(
                test.into_suite(PathBuf::new()).script.as_deref(),
                expected,
                "{entry}"
            );
        }
    }
}
