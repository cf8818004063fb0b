//! The `test` section.

use super::requirements::DependencyReader;
use super::script;
use crate::glob::Globs;
use crate::plan::{Language, StoredTest, Test, TestEntry, TestFiles};
use crate::problem::Result;
use crate::section::Section;
use crate::validity::check_spec;

/// A package's name says in which language its plain `imports` are.
const NAME_PREFIXES: [(&str, Language); 3] = [
    ("lua-", Language::Lua),
    ("perl-", Language::Perl),
    ("r-", Language::R),
];

pub(super) fn read(section: &Section, name: &str, dependencies: &DependencyReader) -> Result<Test> {
    let test = Test {
        commands: section.texts("commands")?,
        imports: imports(section, name)?,
        scripts: script::named(section, "script")?.into_iter().collect(),
        files: TestFiles {
            from_recipe: section.globs("files", Globs::tree)?,
            from_work: section.globs("source_files", Globs::tree)?,
        },
        requires: dependencies.list(section, "requires")?,
        entries: downstreams(section)?,
        contents: Vec::new(),
        stack: None,
    };
    section.warn_unread()?;
    Ok(test)
}

fn imports(section: &Section, name: &str) -> Result<Vec<(Language, String)>> {
    let by_name = NAME_PREFIXES
        .iter()
        .find(|(prefix, _)| name.starts_with(prefix));
    let default = by_name.map_or(Language::Python, |(_, language)| *language);
    let mut imports = Vec::new();
    for item in section.items("imports") {
        if !item.is_map() {
            imports.push((default, section.text_of("imports", item)?));
            continue;
        }
        let group = Section::new(section.file, "test/imports", item)?;
        let language = match group.required("lang")?.to_lowercase().as_str() {
            "lua" => Language::Lua,
            "perl" => Language::Perl,
            "python" => Language::Python,
            "r" => Language::R,
            other => {
                return Err(group
                    .problem("lang", format!("is `{other}`"))
                    .remedy("write lua, perl, python or r"));
            }
        };
        imports.extend(
            group
                .texts("imports")?
                .into_iter()
                .map(|module| (language, module)),
        );
    }
    Ok(imports)
}

fn downstreams(section: &Section) -> Result<Vec<TestEntry>> {
    let mut entries = Vec::new();
    for spec in section.texts("downstreams")? {
        check_spec(&spec).map_err(|rule| {
            section
                .problem("downstreams", format!("has `{spec}`"))
                .remedy(rule)
        })?;
        let stored = StoredTest {
            downstream: Some(spec),
            ..StoredTest::default()
        };
        entries.push(TestEntry {
            stored,
            ..TestEntry::default()
        });
    }
    Ok(entries)
}
