//! A first guess at the variant keys that matter to a recipe, so that the others add no rows.

use std::collections::BTreeSet;
use std::path::Path;

use crate::folder::RecipeFolder;
use crate::text::TextFile;

/// The text that Jinja, selectors and the build hash can take a key from, with `-` as `_`.
pub(crate) struct Mentions {
    text: String,
}

impl Mentions {
    pub fn of(recipe: &TextFile, folder: &RecipeFolder) -> Self {
        let mut text = with_templates(&recipe.text, folder);
        for path in folder.top_level() {
            let is_script = path
                .extension()
                .is_some_and(|suffix| suffix == "sh" || suffix == "bat");
            let is_overlay = path.to_string_lossy().starts_with("recipe_");
            if (is_script || is_overlay)
                && let Some(script) = folder.read(&path)
            {
                text.push('\n');
                text.push_str(&script);
            }
        }
        Self {
            text: text.replace('-', "_"),
        }
    }

    /// Whether the text has the key, or a name or a call that stands for it.
    pub fn include(&self, key: &str) -> bool {
        self.text.contains(&key.replace('-', "_")) || self.imply(key)
    }

    /// Those of `keys` that stand in the text as whole words, or that something there stands for.
    pub fn named<'k>(&self, keys: impl Iterator<Item = &'k str>) -> BTreeSet<&'k str> {
        let words = BTreeSet::from_iter(
            self.text
                .split(|c: char| !c.is_alphanumeric() && c != '_' && c != '.'),
        );
        let words = BTreeSet::from_iter(
            words
                .into_iter()
                .flat_map(|word| word.split('.').chain([word])),
        );
        keys.filter(|key| words.contains(&*key.replace('-', "_")) || self.imply(key))
            .collect()
    }

    fn imply(&self, key: &str) -> bool {
        let has = |word: &str| self.text.contains(word);
        if let Some((language, _)) = key.split_once("_compiler").or(key.split_once("_stdlib")) {
            return has(&format!("'{language}'")) || has(&format!("\"{language}\""));
        }
        match key {
            "channel_targets" => true,
            "python" => has("py") || has("PY_VER") || has("CONDA_PY"),
            "numpy" => self
                .text
                .split(|c: char| !c.is_alphanumeric())
                .any(|word| word == "np"),
            _ => key.starts_with("cdt_") && has("cdt("),
        }
    }
}

/// All the text in the recipe's folder that Jinja may have read a variable in.
pub fn jinja_text(recipe: &Path) -> String {
    let Ok(recipe) = TextFile::read(recipe) else {
        return String::new();
    };
    let folder = RecipeFolder::of(&recipe);
    let mut text = with_templates(&recipe.text, &folder);
    for name in ["variants.yaml", "recipe_append.yaml", "recipe_clobber.yaml"] {
        text.push('\n');
        text.push_str(&folder.read(name.as_ref()).unwrap_or_default());
    }
    text
}

/// Whether the text has a Jinja statement that loads another file.
pub(crate) fn loads_template(text: &str) -> bool {
    text.split("{%").skip(1).any(|statement| {
        let statement = statement.trim_start_matches(['-', '+', ' ']);
        ["include", "import", "from", "extends"]
            .iter()
            .any(|keyword| statement.starts_with(keyword))
    })
}

/// The recipe, followed by the files that Jinja loads for it.
pub(crate) fn with_templates(recipe: &str, folder: &RecipeFolder) -> String {
    let mut all = String::new();
    let mut visited = BTreeSet::new();
    let mut pending = vec![recipe.to_owned()];
    while let Some(text) = pending.pop() {
        if loads_template(&text) {
            for path in folder.files() {
                if text.contains(&*path.to_string_lossy()) && visited.insert(path) {
                    pending.extend(folder.read(path));
                }
            }
        }
        all.push_str(&text);
        all.push('\n');
    }
    all
}
