//! The tests in a package's `info/`, as conda-build and rattler-build store them.

use std::io;
use std::path::{Path, PathBuf};

use serde_yaml::Value;

pub(super) struct Suite {
    pub folder: PathBuf,
    pub requires: Vec<String>,
    /// Bash. `None` for a test that needs another interpreter or another tool.
    pub script: Option<String>,
}

fn texts(value: &Value) -> Vec<String> {
    value
        .as_sequence()
        .map_or(std::slice::from_ref(value), Vec::as_slice)
        .iter()
        .filter_map(Value::as_str)
        .map(str::to_owned)
        .collect()
}

fn parse(file: &Path) -> io::Result<Value> {
    if !file.is_file() {
        return Ok(Value::Null);
    }
    serde_yaml::from_slice(&fs_err::read(file)?)
        .map_err(|error| io::Error::other(format!("{}: {error}", file.display())))
}

pub(super) fn read(info: &Path) -> io::Result<Vec<Suite>> {
    let mut suites = Vec::from_iter(conda_build(info.join("test"))?);
    for (index, test) in parse(&info.join("tests/tests.yaml"))?
        .as_sequence()
        .into_iter()
        .flatten()
        .enumerate()
    {
        let folder = info.join("tests").join(index.to_string());
        fs_err::create_dir_all(&folder)?;
        suites.push(rattler_build(test, folder));
    }
    Ok(suites)
}

fn conda_build(folder: PathBuf) -> io::Result<Option<Suite>> {
    let has = |name: &str| folder.join(name).is_file();
    let mut requires = texts(&parse(&folder.join("test_time_dependencies.json"))?);
    let runners = [
        ("run_test.py", "python", "python -s run_test.py"),
        ("run_test.pl", "perl", "perl run_test.pl"),
        ("run_test.sh", "", "bash -ex run_test.sh"),
    ];
    let present: Vec<_> = runners.into_iter().filter(|(file, ..)| has(file)).collect();
    requires.extend(
        present
            .iter()
            .filter(|(_, package, _)| !package.is_empty())
            .map(|(_, package, _)| package.to_string()),
    );
    let script = present
        .iter()
        .map(|(.., command)| command.to_string())
        .reduce(|first, next| first + "\n" + &next);
    Ok((script.is_some() || has("run_test.bat")).then_some(Suite {
        folder,
        requires,
        script,
    }))
}

fn rattler_build(test: &Value, folder: PathBuf) -> Suite {
    let (script, imports) = (&test["script"], texts(&test["python"]["imports"]));
    let mut requires = [
        texts(&test["requirements"]["run"]),
        texts(&test["requirements"]["build"]),
    ]
    .concat();
    let lines = if imports.is_empty() {
        [texts(script), texts(&script["content"])].concat()
    } else {
        requires.push("python".into());
        imports
            .iter()
            .filter_map(|module| {
                Some(format!(
                    "python -c {}",
                    shlex::try_quote(&format!("import {module}")).ok()?
                ))
            })
            .collect()
    };
    let is_plain_bash = script["interpreter"]
        .as_str()
        .is_none_or(|name| name == "bash")
        && script["env"].as_mapping().is_none_or(|env| env.is_empty());
    Suite {
        folder,
        requires,
        script: (is_plain_bash && !lines.is_empty())
            .then(|| format!("set -x\n{}", lines.join("\n"))),
    }
}
