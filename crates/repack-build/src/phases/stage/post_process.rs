//! `post_process` of `recipe.yaml`: replacing text in an output's files.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::path::Path;

use repack_recipe::Output;

use crate::error::{Error, Result};
use crate::files;

pub(super) fn apply(
    output: &Output,
    paths: &BTreeSet<String>,
    root: &Path,
    recipe: &Path,
) -> Result<()> {
    for replacement in &output.replacements {
        for path in paths.iter().filter(|path| replacement.files.matches(path)) {
            let file = root.join(path);
            if file.is_symlink() {
                continue;
            }
            let text = String::from_utf8(fs_err::read(&file)?).map_err(|_| {
                Error::at(recipe, "post_process", format!("{path} is not UTF-8 text"))
                    .with_hint("narrow the `files` of that entry")
            })?;
            if let Cow::Owned(replaced) = replacement.pattern.replace_all(&text, &replacement.text)
            {
                files::rewrite(root, path, replaced)?;
            }
        }
    }
    Ok(())
}
