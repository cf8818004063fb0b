//! Which of a recipe's values are secret, and where each is masked.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use repack_http::{MIN_DISTINCT_BYTES, Secrets};
use repack_recipe::{Origin, Plan, Step, jinja_text};

use crate::files;

const SECRET_WORDS: [&str; 5] = ["KEY", "AUTH", "CREDENTIAL", "PASSWD", "PAT"];
/// These also count at the end of a longer word, as in `GHTOKEN`.
const SECRET_ENDINGS: [&str; 5] = ["TOKEN", "SECRET", "PASSWORD", "APIKEY", "ACCESSKEY"];
/// As the last word, these name something about a secret, as in `TOKEN_FILE` or `AUTH_VERSION`.
const PLAIN_ENDINGS: [&str; 4] = ["_VERSION", "_PATH", "_DIR", "_FILE"];
/// No word or version is this long.
const UNMISTAKABLE_BYTES: usize = 16;

/// How sure it is that a script's variable is secret.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Secrecy {
    /// It is listed under `secrets`.
    Declared,
    /// The caller supplies it, under a name that says so. `meta.yaml` has no other way to declare one.
    Named,
    /// It has such a name, but the recipe states its value, which may be an ordinary word.
    Stated,
    /// The caller supplies it under another name, so only the caller knows.
    Unknown,
    Public,
}

/// One variable that has a value, and that `script_env`, `secrets` or Jinja names.
#[derive(Clone)]
pub(crate) struct ScriptVariable {
    pub name: String,
    pub value: String,
    pub secrecy: Secrecy,
}

impl Secrecy {
    fn of(name: &str, is_declared: bool, is_stated: bool) -> Self {
        let is_secret_word = |word: &str| {
            let word = word.strip_suffix('S').unwrap_or(word);
            SECRET_WORDS.contains(&word)
                || SECRET_ENDINGS.iter().any(|ending| word.ends_with(ending))
        };
        match (
            name.to_uppercase().split('_').any(is_secret_word),
            is_stated,
        ) {
            _ if is_declared => Self::Declared,
            (true, false) => Self::Named,
            (true, true) => Self::Stated,
            (false, false) => Self::Unknown,
            (false, true) => Self::Public,
        }
    }
}

/// The variables that `step` passes to its scripts.
pub(crate) fn script_variables(
    step: &Step,
    environ: &BTreeMap<String, String>,
) -> Vec<ScriptVariable> {
    let mut entries = step.script_env.clone();
    // A test may declare secrets that the build script does not have.
    for name in &step.secrets {
        if !entries.iter().any(|(known, _)| known == name) {
            entries.push((name.clone(), None));
        }
    }
    let mut variables = Vec::new();
    for (name, stated) in entries {
        let secrecy = Secrecy::of(&name, step.secrets.contains(&name), stated.is_some());
        if let Some(value) = stated.or(environ.get(&name).cloned()) {
            variables.push(ScriptVariable {
                name,
                value,
                secrecy,
            });
        }
    }
    variables
}

/// The caller's variables that a recipe's Jinja may have read, and whose names say that they are secret.
fn read_by_jinja(recipe: &str, environ: &BTreeMap<String, String>) -> Vec<ScriptVariable> {
    let mut variables = Vec::new();
    for (name, value) in environ {
        if Secrecy::of(name, false, false) != Secrecy::Named || !mentions(recipe, name) {
            continue;
        }
        let upper = name.to_uppercase();
        let is_plain = PLAIN_ENDINGS.iter().any(|ending| upper.ends_with(ending));
        variables.push(ScriptVariable {
            name: name.clone(),
            value: value.clone(),
            secrecy: if is_plain {
                Secrecy::Unknown
            } else {
                Secrecy::Named
            },
        });
    }
    variables
}

/// Whether `recipe` has `name` as a whole word, and not only as the shell's `$NAME`.
fn mentions(recipe: &str, name: &str) -> bool {
    let is_in_word = |c: char| c.is_alphanumeric() || c == '_';
    recipe.match_indices(name).any(|(start, _)| {
        let before = &recipe[..start];
        let after = &recipe[start + name.len()..];
        let is_for_shell = before.ends_with('$') || before.ends_with("${");
        !is_for_shell && !before.ends_with(is_in_word) && !after.starts_with(is_in_word)
    })
}

/// Whether `value` is written in any test of `plan`, whatever its kind.
fn is_in_tests(plan: &Plan, value: &str) -> bool {
    let quoted = format!("{value:?}");
    let escaped = &quoted[1..quoted.len() - 1];
    let mut outputs = plan.outputs.iter();
    outputs.any(|output| format!("{:?}", output.test).contains(escaped))
}

/// Puts `secrets` back into the tests under `info`, an unpacked copy.
///
/// Setting the variables would not do: Jinja also writes between single quotes, into Python and into `env`.
pub(crate) fn restore_in_tests(info: &Path, secrets: &[ScriptVariable]) -> io::Result<()> {
    for secret in secrets {
        let reference = format!("${{{}}}", secret.name);
        for path in files::list(info)? {
            let file = info.join(&path);
            if (path.starts_with("test/") || path.starts_with("tests/"))
                && let Ok(text) = fs_err::read_to_string(&file)
                && text.contains(&reference)
            {
                fs_err::write(&file, text.replace(&reference, &secret.value))?;
            }
        }
    }
    Ok(())
}

/// The secrets of one plan.
#[derive(Clone, Default)]
pub struct PlanSecrets {
    /// For what scripts print.
    pub(crate) in_logs: Secrets,
    /// For a package's metadata, and for messages. A variable's value becomes `${NAME}`, so a test that uses it still runs.
    pub in_metadata: Secrets,
    /// Those that no packaged file may hold.
    pub(crate) in_files: Vec<ScriptVariable>,
    /// Those that Jinja wrote into a test, and that no `script_env` passes to it.
    pub(crate) in_tests: Vec<ScriptVariable>,
}

impl PlanSecrets {
    /// `known` are the credentials that the user gave repack itself.
    pub fn new(plan: &Plan, environ: &BTreeMap<String, String>, known: &Secrets) -> Self {
        let mut credentials = known.clone();
        for source in plan.steps().flat_map(|step| &step.sources) {
            match &source.origin {
                Origin::Urls(urls) | Origin::Wheel { places: urls, .. } => {
                    urls.iter().for_each(|url| credentials.add_url(url))
                }
                Origin::Git { url, .. } => credentials.add_url(url),
                Origin::Path(_) => {}
            }
        }
        let mut secrets = Self {
            in_logs: credentials.clone(),
            in_metadata: credentials,
            in_files: Vec::new(),
            in_tests: Vec::new(),
        };
        for variable in plan
            .steps()
            .flat_map(|step| script_variables(step, environ))
        {
            secrets.add(variable);
        }
        // Jinja can write a value straight into a script, with no `script_env` entry.
        if plan.format.is_some() {
            for variable in read_by_jinja(&jinja_text(&plan.recipe), environ) {
                let mut known = secrets.in_files.iter();
                if known.any(|known| known.name == variable.name && known.value == variable.value) {
                    continue;
                }
                if variable.secrecy == Secrecy::Named
                    && variable.value.len() >= MIN_DISTINCT_BYTES
                    && is_in_tests(plan, &variable.value)
                {
                    secrets.in_tests.push(variable.clone());
                }
                secrets.add(variable);
            }
        }
        secrets
    }

    fn add(&mut self, variable: ScriptVariable) {
        let ScriptVariable {
            name,
            value,
            secrecy,
        } = &variable;
        let reference = format!("${{{name}}}");
        // A value as short as `false` is a switch, unless the recipe says otherwise.
        let is_distinct = value.len() >= MIN_DISTINCT_BYTES;
        match secrecy {
            Secrecy::Public => {}
            Secrecy::Named | Secrecy::Stated | Secrecy::Unknown if !is_distinct => {}
            Secrecy::Unknown => self.in_logs.add(value, &reference),
            Secrecy::Stated if value.len() < UNMISTAKABLE_BYTES => {
                self.in_logs.add(value, "***");
                for assignment in ["=", ": ", ": \"", ": '"] {
                    self.in_metadata.add(
                        &format!("{name}{assignment}{value}"),
                        &format!("{name}{assignment}{reference}"),
                    );
                }
            }
            Secrecy::Declared | Secrecy::Named | Secrecy::Stated => {
                self.in_logs.add(value, "***");
                self.in_metadata.add(value, &reference);
                if is_distinct {
                    self.in_files.push(variable);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use rattler_conda_types::Subdir;
    use repack_recipe::Format;

    use super::*;

    #[test]
    fn a_secret_that_only_jinja_reads_is_masked_and_other_values_stay() {
        let folder = tempfile::tempdir().unwrap();
        let plan = Plan {
            recipe: folder.path().join("meta.yaml"),
            format: Some(Format::CondaBuild),
            name: "a".into(),
            target: Subdir::Linux64,
            selection: BTreeMap::new(),
            alternative: BTreeMap::new(),
            stages: Vec::new(),
            outputs: Vec::new(),
        };
        let recipe = "script: login {{ environ['VENDOR_TOKEN'] }} {{ environ['FLAVOR'] }} \
                      {{ AUTH_VERSION }} {{ KEY_FILE }} $DB_PASSWORD ${DB_PASSWORD}";
        fs_err::write(&plan.recipe, recipe).unwrap();
        for (name, in_log, is_secret) in [
            ("VENDOR_TOKEN", "***", true),
            ("FLAVOR", "hunter2", false),
            ("AUTH_VERSION", "${AUTH_VERSION}", false),
            ("KEY_FILE", "${KEY_FILE}", false),
            ("TOKEN", "hunter2", false),
            ("DB_PASSWORD", "hunter2", false),
        ] {
            let environ = BTreeMap::from([(name.to_owned(), "hunter2".to_owned())]);
            let secrets = PlanSecrets::new(&plan, &environ, &Secrets::new());
            assert_eq!(secrets.in_logs.mask_log("hunter2"), in_log, "{name}");
            let is_masked = secrets.in_metadata.mask("hunter2") != "hunter2";
            assert_eq!(is_masked, is_secret, "{name}");
            assert_eq!(secrets.in_files.len(), usize::from(is_secret), "{name}");
        }
    }

    #[test]
    fn a_name_suggests_a_secret_only_by_whole_words() {
        for (name, expected) in [
            ("NGC_API_KEY", Secrecy::Named),
            ("vendor_tokens", Secrecy::Named),
            ("GHTOKEN", Secrecy::Named),
            ("MONKEY", Secrecy::Unknown),
            ("AUTHOR", Secrecy::Unknown),
            ("CUDA_PATH", Secrecy::Unknown),
        ] {
            assert_eq!(Secrecy::of(name, false, false), expected, "{name}");
        }
    }

    #[test]
    fn a_package_is_rewritten_only_for_what_is_surely_secret() {
        let text = "NAME=release release";
        for (secrecy, in_log, in_metadata) in [
            (Secrecy::Declared, "NAME=*** ***", "NAME=${NAME} ${NAME}"),
            (Secrecy::Named, "NAME=*** ***", "NAME=${NAME} ${NAME}"),
            (Secrecy::Stated, "NAME=*** ***", "NAME=${NAME} release"),
            (Secrecy::Unknown, "NAME=${NAME} ${NAME}", text),
            (Secrecy::Public, text, text),
        ] {
            let mut secrets = PlanSecrets::default();
            secrets.add(ScriptVariable {
                name: "NAME".into(),
                value: "release".into(),
                secrecy,
            });
            assert_eq!(secrets.in_logs.mask_log(text), in_log, "{secrecy:?}");
            assert_eq!(secrets.in_metadata.mask(text), in_metadata, "{secrecy:?}");
        }
    }
}
