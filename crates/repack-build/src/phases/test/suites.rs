//! The tests in a package's `info/`, as conda-build and rattler-build store them.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use repack_recipe::{Language, PythonTest, StoredScript, StoredTest, spec_name};
use serde::de::DeserializeOwned;

pub(super) enum Suite {
    Script(ScriptSuite),
    /// The tests of the package with this spec.
    Downstream(String),
    /// It needs a tool that repack cannot run.
    Unknown,
}

pub(super) struct ScriptSuite {
    pub language: Language,
    pub text: String,
    pub variables: BTreeMap<String, String>,
    /// Where it runs. A relative path starts from the test's prefix.
    pub folder: PathBuf,
    pub requires: Vec<String>,
    /// Packages for a second environment.
    pub tools: Vec<String>,
}

impl ScriptSuite {
    fn new(language: Language, text: String, folder: &Path) -> Self {
        Self {
            language,
            text,
            variables: BTreeMap::new(),
            folder: folder.to_owned(),
            requires: Vec::new(),
            tools: Vec::new(),
        }
    }

    fn of_imports(language: Language, modules: &[String], folder: &Path) -> Self {
        let statements: Vec<_> = modules
            .iter()
            .map(|module| language.import(module))
            .collect();
        Self::new(language, statements.join("\n"), folder).with_interpreter(language)
    }

    fn with_interpreter(mut self, language: Language) -> Self {
        let package = language.interpreter().package;
        let mut names = self
            .requires
            .iter()
            .chain(&self.tools)
            .filter_map(|spec| spec_name(spec));
        if language != Language::Bash && !names.any(|name| name.as_normalized() == package) {
            self.requires.push(package.to_owned());
        }
        self
    }
}

/// `package` is a folder with the package's `info`.
pub(super) fn read(package: &Path) -> io::Result<Vec<Suite>> {
    let mut suites = Vec::from_iter(conda_build_suite(&package.join("info/test"))?);
    let stored: Vec<serde_yaml::Value> = parse(&package.join("info/tests/tests.yaml"))?;
    for (number, entry) in stored.into_iter().enumerate() {
        let folder = package.join(format!("info/tests/{number}"));
        fs_err::create_dir_all(&folder)?;
        // An entry of a shape that is not known here is a test that cannot be run.
        let test = serde_yaml::from_value(entry).unwrap_or_default();
        suites.extend(stored_suites(test, &folder));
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

fn conda_build_suite(folder: &Path) -> io::Result<Option<Suite>> {
    let mut suite = ScriptSuite::new(Language::Bash, String::new(), folder);
    suite.requires = parse(&folder.join("test_time_dependencies.json"))?;
    for language in [
        Language::Python,
        Language::Perl,
        Language::Lua,
        Language::R,
        Language::Ruby,
        Language::Node,
        Language::Nushell,
        Language::PowerShell,
        Language::Bash,
    ] {
        let interpreter = language.interpreter();
        let file = format!("run_test.{}", interpreter.suffix);
        if folder.join(&file).is_file() {
            let command = if language == Language::Bash {
                "bash -ex"
            } else {
                interpreter.command
            };
            suite.text += &format!("{command} {file}\n");
            suite = suite.with_interpreter(language);
        }
    }
    if suite.text.is_empty() && folder.join("run_test.bat").is_file() {
        return Ok(Some(Suite::Unknown));
    }
    // Even with nothing to run, its requirements must install.
    let has_work = !suite.text.is_empty() || !suite.requires.is_empty();
    Ok(has_work.then_some(Suite::Script(suite)))
}

fn stored_suites(test: StoredTest, folder: &Path) -> Vec<Suite> {
    let imports = |language, modules: &[String]| {
        Suite::Script(ScriptSuite::of_imports(language, modules, folder))
    };
    if let Some(python) = &test.python {
        return python_suites(python, folder);
    }
    let suite = if let Some(perl) = &test.perl {
        imports(Language::Perl, &perl.uses)
    } else if let Some(r) = &test.r {
        imports(Language::R, &r.libraries)
    } else if let Some(ruby) = &test.ruby {
        imports(Language::Ruby, &ruby.requires)
    } else if let Some(spec) = test.downstream {
        Suite::Downstream(spec)
    } else {
        script_suite(test, folder).map_or(Suite::Unknown, Suite::Script)
    };
    vec![suite]
}

fn python_suites(test: &PythonTest, folder: &Path) -> Vec<Suite> {
    let pythons = match &test.python_version {
        Some(versions) => versions
            .items()
            .iter()
            .map(|version| python_spec(version))
            .collect(),
        None => vec!["python".to_owned()],
    };
    let mut suites = Vec::new();
    for python in pythons {
        let mut requires = vec![python];
        let mut scripts = vec![ScriptSuite::of_imports(
            Language::Python,
            &test.imports,
            folder,
        )];
        if test.pip_check != Some(false) {
            requires.push("pip".into());
            scripts.push(ScriptSuite::new(Language::Bash, "pip check".into(), folder));
        }
        for script in scripts {
            suites.push(Suite::Script(ScriptSuite {
                requires: requires.clone(),
                ..script
            }));
        }
    }
    suites
}

/// A bare `3.12` means any release of it.
fn python_spec(version: &str) -> String {
    if version.starts_with(|first: char| first.is_ascii_digit()) {
        format!("python={version}")
    } else {
        format!("python {version}")
    }
}

fn script_suite(test: StoredTest, folder: &Path) -> Option<ScriptSuite> {
    let script = test.script.map(StoredScript::into_detailed)?;
    let language = script
        .interpreter
        .as_deref()
        .map_or(Some(Language::Bash), Language::named)?;
    let mut text = script.content?.items().join("\n");
    match language {
        Language::Bash => text.insert_str(0, "set -x; "),
        Language::Batch => return None,
        _ => {}
    }
    // rattler-build packs a test's files with the package's own.
    let in_prefix = script.cwd.filter(|cwd| !cwd.starts_with("info/"));
    let suite = ScriptSuite {
        variables: script.env,
        requires: test.requirements.run,
        tools: test.requirements.build,
        ..ScriptSuite::new(language, text, in_prefix.as_ref().map_or(folder, Path::new))
    };
    Some(suite.with_interpreter(language))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_entry_becomes_scripts_with_their_requirements() {
        for (entry, expected) in [
            ("script: [one, two]", &["set -x; one\ntwo []"][..]),
            (
                "script: {content: one, interpreter: nu}",
                &["one [nushell]"],
            ),
            (
                "{script: {content: one, interpreter: nu}, requirements: {build: [nushell]}}",
                &["one []"],
            ),
            (
                "python: {imports: [a.b], pip_check: false}",
                &["import a.b [python]"],
            ),
            (
                "python: {imports: [a], python_version: ['3.9']}",
                &["import a [python=3.9, pip]", "pip check [python=3.9, pip]"],
            ),
            ("perl: {uses: [JSON]}", &["use JSON; [perl]"]),
            ("downstream: other", &["tests of other"]),
            ("script: {content: one, interpreter: cmd}", &["unknown"]),
            ("cobol: {}", &["unknown"]),
        ] {
            let describe = |suite: &Suite| match suite {
                Suite::Script(script) => {
                    format!("{} [{}]", script.text, script.requires.join(", "))
                }
                Suite::Downstream(spec) => format!("tests of {spec}"),
                Suite::Unknown => "unknown".into(),
            };
            let suites = stored_suites(serde_yaml::from_str(entry).unwrap(), Path::new("/"));
            assert_eq!(
                suites.iter().map(describe).collect::<Vec<_>>(),
                expected,
                "{entry}"
            );
        }
    }
}
