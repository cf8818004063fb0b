//! Whether a recipe's Jinja reads its sources, which it can only once they are at hand.

use std::sync::LazyLock;

use regex::Regex;

use super::document::{is_skipped, stand_ins, tolerant_document};
use super::jinja::{PackageVariables, Template};
use super::source;
use crate::context::Context;
use crate::folder::RecipeFolder;
use crate::mentions::with_templates;
use crate::plan::{Origin, Source};
use crate::problem::Result;
use crate::variant::Variant;

const GIT_VARIABLES: [&str; 6] = [
    "GIT_BUILD_STR",
    "GIT_DESCRIBE_HASH",
    "GIT_DESCRIBE_NUMBER",
    "GIT_DESCRIBE_TAG",
    "GIT_DESCRIBE_TAG_PEP440",
    "GIT_FULL_HASH",
];

static GIT_IN_JINJA: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!(r"\{{[{{%][^}}]*({})", GIT_VARIABLES.join("|"))).expect("a valid pattern")
});

/// The sources that Jinja reads, or none. A draft in which nothing is undefined finds them.
pub(super) fn wanted(
    context: &Context,
    template: &Template,
    variant: &Variant,
) -> Result<Vec<Source>> {
    let text = with_templates(&template.lines.joined(), &RecipeFolder::of(context.file));
    let asks_git = GIT_IN_JINJA.is_match(&text);
    if !asks_git && !text.contains("load_file_") {
        return Ok(Vec::new());
    }
    let mut stand_ins = stand_ins();
    stand_ins.extend(PackageVariables::from(
        GIT_VARIABLES.map(|name| (name.to_owned(), "0".to_owned())),
    ));
    let draft = tolerant_document(template, context.request.environ, stand_ins)?;
    if is_skipped(&draft) == Ok(true) {
        return Ok(Vec::new());
    }
    let sources = source::read(&draft, variant)?;
    let may_be_repository = sources.first().is_some_and(|first| match &first.origin {
        Origin::Git { .. } => true,
        Origin::Path(path) => path.join(".git").exists(),
        Origin::Urls(_) | Origin::Wheel { .. } => false,
    });
    if template.missed_sources() || (asks_git && may_be_repository) {
        Ok(sources)
    } else {
        Ok(Vec::new())
    }
}
