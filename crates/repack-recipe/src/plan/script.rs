//! Scripts and their interpreters.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rattler_build_jinja::{Jinja, JinjaConfig, Variable};

#[derive(Debug, Clone, PartialEq)]
pub struct Script {
    pub language: Language,
    /// With Unix line ends. If it has a `template`, this shows the build's variables as `${NAME}`.
    pub text: String,
    /// The file that it was read from.
    pub file: Option<PathBuf>,
    /// A command that takes the script's file, in place of its language's own.
    pub interpreter: Option<String>,
    /// Where it runs, from the host prefix. By default in the work folder.
    pub folder: Option<PathBuf>,
    pub template: Option<Template>,
}

impl Script {
    pub fn new(language: Language, text: impl Into<String>) -> Self {
        Self {
            language,
            text: text.into(),
            file: None,
            interpreter: None,
            folder: None,
            template: None,
        }
    }

    /// The text to run, given the script's environment variables. An error is a message about the recipe.
    pub fn text_with(&self, variables: &BTreeMap<String, String>) -> Result<String, String> {
        match &self.template {
            Some(template) => template
                .render(variables)
                .map_err(|error| format!("Jinja: {error}")),
            None => Ok(self.text.clone()),
        }
    }
}

/// The Jinja of an inline script in `recipe.yaml`, which may use what is known only once the build runs.
#[derive(Clone)]
pub struct Template {
    /// Each is a template of its own.
    pub(crate) commands: Vec<String>,
    pub(crate) config: Arc<JinjaConfig>,
    /// The recipe's `context`.
    pub(crate) context: Vec<(String, Variable)>,
}

impl Template {
    pub(crate) fn render(
        &self,
        variables: &BTreeMap<String, String>,
    ) -> Result<String, minijinja::Error> {
        let mut jinja = Jinja::new(JinjaConfig::clone(&self.config));
        let globals = jinja.context_mut();
        for (name, value) in variables {
            // A variant's value keeps its type.
            globals.entry(name.clone()).or_insert(value.as_str().into());
        }
        for (name, value) in &self.context {
            globals.insert(name.clone(), value.clone().into());
        }
        let commands = self
            .commands
            .iter()
            .map(|command| jinja.render_str(command));
        Ok(commands.collect::<Result<Vec<_>, _>>()?.join("\n"))
    }
}

/// It leaves out the values that the template may never use.
impl PartialEq for Template {
    fn eq(&self, other: &Self) -> bool {
        self.commands == other.commands
    }
}

impl fmt::Debug for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.commands.fmt(f)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Language {
    /// With `errexit`.
    Bash,
    /// `cmd.exe`, which cannot run on Linux.
    Batch,
    Lua,
    Node,
    Nushell,
    Perl,
    PowerShell,
    Python,
    R,
    Ruby,
}

/// How a language is named and run.
#[derive(Debug)]
pub struct Interpreter {
    language: Language,
    /// What `interpreter` may call it in a `recipe.yaml`.
    names: &'static [&'static str],
    pub suffix: &'static str,
    /// It takes the script's file.
    pub command: &'static str,
    /// The package that has the command.
    pub package: &'static str,
}

const fn interpreter(
    language: Language,
    names: &'static [&'static str],
    suffix: &'static str,
    command: &'static str,
    package: &'static str,
) -> Interpreter {
    Interpreter {
        language,
        names,
        suffix,
        command,
        package,
    }
}

/// In the order of [`Language`].
const INTERPRETERS: [Interpreter; 10] = {
    use Language::*;
    [
        interpreter(Bash, &["bash"], "sh", "bash", "bash"),
        interpreter(Batch, &["cmd"], "bat", "cmd", "cmd"),
        interpreter(Lua, &["lua"], "lua", "lua", "lua"),
        interpreter(Node, &["nodejs", "node"], "js", "node", "nodejs"),
        interpreter(Nushell, &["nushell", "nu"], "nu", "nu", "nushell"),
        interpreter(Perl, &["perl"], "pl", "perl", "perl"),
        interpreter(PowerShell, &["powershell"], "ps1", "pwsh", "powershell"),
        interpreter(Python, &["python"], "py", "python", "python"),
        interpreter(R, &["rscript"], "r", "Rscript", "r-base"),
        interpreter(Ruby, &["ruby"], "rb", "ruby", "ruby"),
    ]
};

impl Language {
    pub fn interpreter(self) -> &'static Interpreter {
        &INTERPRETERS[self as usize]
    }

    /// By the name that `interpreter` has in a `recipe.yaml`.
    pub fn named(name: &str) -> Option<Self> {
        let known = INTERPRETERS
            .iter()
            .find(|known| known.names.contains(&name))?;
        Some(known.language)
    }

    pub fn name(self) -> &'static str {
        self.interpreter().names[0]
    }

    /// The statement that loads `module`.
    pub fn import(self, module: &str) -> String {
        match self {
            Self::Lua => format!("require \"{module}\""),
            Self::Perl => format!("use {module};"),
            Self::R => format!("library({module})"),
            Self::Ruby => format!("require '{module}'"),
            _ => format!("import {module}"),
        }
    }

    /// By its suffix. Without one it is bash.
    pub fn of_file(path: &Path) -> Option<Self> {
        let suffix = path
            .extension()
            .map(|suffix| suffix.to_string_lossy().to_lowercase());
        match suffix.as_deref() {
            None | Some("bash") => Some(Self::Bash),
            Some("cmd") => Some(Self::Batch),
            Some(suffix) => Some(
                INTERPRETERS
                    .iter()
                    .find(|known| known.suffix == suffix)?
                    .language,
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_is_in_the_order_of_the_languages() {
        for known in &INTERPRETERS {
            assert_eq!(known.language.interpreter().suffix, known.suffix);
        }
    }
}
