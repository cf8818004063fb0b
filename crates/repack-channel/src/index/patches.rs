//! `patch_instructions.json`: corrections to repodata that leave the packages alone.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use repack_text::decode_text;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::fields::{Fields, parse_fields};
use super::patch::{Patch, refuse_slip};
use crate::entry::REVOKED_DEPENDENCY;
use crate::error::{Error, Result};
use crate::names::PATCHES;
use crate::store::{Expect, Store};

/// Checked while it is parsed, so that an error has a line.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(try_from = "Patch")]
struct Instruction(Fields);

impl TryFrom<Patch> for Instruction {
    type Error = String;

    fn try_from(patch: Patch) -> Result<Self, String> {
        patch.check_values()?;
        Ok(Self(patch.0))
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Patches {
    patch_instructions_version: u32,
    /// The new fields of each file. A null deletes one.
    packages: BTreeMap<String, Instruction>,
    #[serde(rename = "packages.conda")]
    conda_packages: BTreeMap<String, Instruction>,
    remove: BTreeSet<String>,
    revoke: BTreeSet<String>,
    /// Such as a user's comment, which must outlast our edits.
    #[serde(flatten)]
    other: Fields,
}

/// Instructions for a `.tar.bz2` also reach its `.conda` twin, whose own come after them.
fn names_for(file: &str) -> impl Iterator<Item = String> {
    let twin = file
        .strip_suffix(".conda")
        .map(|stem| format!("{stem}.tar.bz2"));
    twin.into_iter().chain([file.to_owned()])
}

fn is_among(files: &BTreeSet<String>, file: &str) -> bool {
    !files.is_empty() && names_for(file).any(|name| files.contains(&name))
}

impl Patches {
    pub fn key(subdir: &str) -> String {
        format!("{subdir}/{PATCHES}")
    }

    /// Empty if the subdir has none.
    pub fn load(store: &dyn Store, subdir: &str) -> Result<Self> {
        let key = Self::key(subdir);
        match store.read(&key)? {
            Some(bytes) => Self::parse(&key, &bytes),
            None => Ok(Self::default()),
        }
    }

    /// `edit` says whether it changed anything. It starts over when another writer changes the file meanwhile.
    pub fn edit(
        store: &dyn Store,
        subdir: &str,
        mut edit: impl FnMut(&mut Self) -> bool,
    ) -> Result<()> {
        let key = Self::key(subdir);
        loop {
            let seen = store.stamp(&key)?;
            let mut patches = Self::load(store, subdir)?;
            if !edit(&mut patches) {
                return Ok(());
            }
            let bytes = serde_json::to_vec_pretty(&patches).map_err(std::io::Error::from)?;
            match store.write(&key, &bytes, Expect::seen(seen.as_ref())) {
                Ok(_) => return Ok(()),
                Err(Error::Raced(_)) if store.stamp(&key)? != seen => {}
                Err(error) => return Err(error),
            }
        }
    }

    pub fn parse(key: &str, bytes: &[u8]) -> Result<Self> {
        let unusable = |cause: String| {
            Error::unusable(
                format!("{key}: {cause}"),
                "correct the file and run `repack index`; until then the index is unchanged",
            )
        };
        let text = decode_text(bytes).map_err(|error| unusable(error.to_string()))?;
        let patches: Self =
            serde_json::from_str(&text).map_err(|error| unusable(error.to_string()))?;
        for other in patches.other.keys() {
            refuse_slip(other, &["packages", "packages.conda", "remove", "revoke"])
                .map_err(unusable)?;
        }
        if patches.patch_instructions_version > 2 {
            return Err(Error::unusable(
                format!("{key}: `patch_instructions_version` is neither 1 nor 2"),
                "upgrade repack",
            ));
        }
        Ok(patches)
    }

    /// Says whether that changed anything. The file gets an entry of its own, since its twin's may go.
    pub fn correct(&mut self, file: &str, patch: &Patch) -> bool {
        let version = if patch.0.contains_key("run_exports") {
            2
        } else {
            1
        };
        self.patch_instructions_version = self.patch_instructions_version.max(version);
        let Instruction(own) = self.map_for(file).entry(file.to_owned()).or_default();
        let before = own.clone();
        own.extend(patch.0.clone());
        *own != before
    }

    /// Whether [`Patches::correct`] would change anything.
    pub fn lack(&self, file: &str, patch: &Patch) -> bool {
        let own = if file.ends_with(".conda") {
            &self.conda_packages
        } else {
            &self.packages
        }
        .get(file);
        patch
            .0
            .iter()
            .any(|(field, value)| own.and_then(|Instruction(own)| own.get(field)) != Some(value))
    }

    /// Takes out the file's own entry.
    pub fn take(&mut self, file: &str) -> Patch {
        Patch(self.map_for(file).remove(file).unwrap_or_default().0)
    }

    fn map_for(&mut self, file: &str) -> &mut BTreeMap<String, Instruction> {
        if file.ends_with(".conda") {
            &mut self.conda_packages
        } else {
            &mut self.packages
        }
    }

    pub fn patch_of(&self, file: &str) -> Patch {
        let changes = self.changes(file).into_iter();
        Patch(
            changes
                .map(|(field, value)| (field.clone(), value.clone()))
                .collect(),
        )
    }

    /// Fails if the entry `fields` would no longer describe its file.
    pub fn check_identity(&self, subdir: &str, file: &str, fields: &str) -> Result<()> {
        match self.patch_of(file).changed_identity(fields) {
            None => Ok(()),
            Some(field) => Err(Error::unusable(
                format!(
                    "{}: the `{field}` of {file} cannot be corrected",
                    Self::key(subdir)
                ),
                "take that field out and run `repack index`; until then the index is unchanged",
            )),
        }
    }

    pub fn removes(&self, file: &str) -> bool {
        is_among(&self.remove, file)
    }

    /// In the order in which they apply.
    fn changes(&self, file: &str) -> Vec<(&String, &Value)> {
        let patches = names_for(file)
            .filter_map(|name| self.packages.get(&name).or(self.conda_packages.get(&name)));
        patches.flat_map(|Instruction(fields)| fields).collect()
    }

    /// From version 2 on, that field corrects the package's run exports and not its entry (CEP 21).
    fn is_about_run_exports(&self, field: &str) -> bool {
        self.patch_instructions_version >= 2 && field == "run_exports"
    }

    /// As JSON, if they are corrected.
    pub fn run_exports(&self, file: &str) -> Option<String> {
        let (_, value) = self
            .changes(file)
            .into_iter()
            .rfind(|(field, _)| self.is_about_run_exports(field))?;
        Some(Value::Object(value.as_object().cloned().unwrap_or_default()).to_string())
    }

    /// The repodata entry `fields` of `file`, patched. Most entries are not even parsed.
    pub fn apply<'a>(&self, file: &str, fields: &'a str) -> Cow<'a, str> {
        let mut changes = self.changes(file);
        changes.retain(|(field, _)| !self.is_about_run_exports(field));
        let is_revoked = is_among(&self.revoke, file);
        if changes.is_empty() && !is_revoked {
            return fields.into();
        }
        let mut fields = parse_fields(fields);
        for (key, value) in changes {
            if value.is_null() {
                fields.remove(key);
            } else {
                fields.insert(key.clone(), value.clone());
            }
        }
        if is_revoked {
            fields.insert("revoked".into(), true.into());
            let depends = fields.entry("depends").or_insert(Value::Array(Vec::new()));
            if let Value::Array(depends) = depends {
                depends.push(REVOKED_DEPENDENCY.into());
            }
        }
        Value::Object(fields).to_string().into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::index::Corrections;

    const FIELDS: &str = r#"{"depends":["x","y"],"license":"MIT"}"#;

    fn parse(text: &str) -> Result<Patches> {
        Patches::parse("key", text.as_bytes())
    }

    #[test]
    fn a_mistyped_key_is_refused_and_a_comment_is_not() {
        for (text, meant) in [
            (r#"{"packages_conda": {}}"#, "`packages.conda`"),
            (r#"{"packages": {"a": {"depend": []}}}"#, "`depends`"),
            (
                r#"{"packages": {"a": {"constraints": []}}}"#,
                "`constrains`",
            ),
        ] {
            assert!(parse(text).unwrap_err().to_string().contains(meant));
        }
        assert!(parse(r#"{"comment": "", "packages": {"a": {"note": ""}}}"#).is_ok());
    }

    #[test]
    fn instructions_change_only_the_files_that_they_name() {
        let cases = [
            ("{}", FIELDS),
            ("\u{feff}{}", FIELDS),
            (
                r#"{"packages.conda": {"b-1-0.conda": {"license": "ISC"}}}"#,
                FIELDS,
            ),
            (
                r#"{"packages.conda": {"a-1-0.conda": {"depends": [], "new": 1}}}"#,
                r#"{"depends":[],"license":"MIT","new":1}"#,
            ),
            (
                r#"{"packages": {"a-1-0.tar.bz2": {"license": null}}}"#,
                r#"{"depends":["x","y"]}"#,
            ),
            (
                r#"{"packages": {"a-1-0.tar.bz2": {"license": "ISC"}},
                    "packages.conda": {"a-1-0.conda": {"license": "Zlib"}}}"#,
                r#"{"depends":["x","y"],"license":"Zlib"}"#,
            ),
            (
                r#"{"revoke": ["a-1-0.conda"]}"#,
                r#"{"depends":["x","y","package_has_been_revoked"],"license":"MIT","revoked":true}"#,
            ),
        ];
        for (instructions, expected) in cases {
            let patched = parse(instructions).unwrap().apply("a-1-0.conda", FIELDS);
            assert_eq!(patched, expected, "{instructions}");
        }
    }

    #[test]
    fn removing_a_tarball_removes_its_twin_but_not_the_reverse() {
        let patches = parse(r#"{"remove": ["a-1-0.tar.bz2", "b-1-0.conda"]}"#).unwrap();
        let cases = [
            ("a-1-0.tar.bz2", true),
            ("a-1-0.conda", true),
            ("b-1-0.conda", true),
            ("b-1-0.tar.bz2", false),
            ("a-2-0.conda", false),
        ];
        for (file, expected) in cases {
            assert_eq!(patches.removes(file), expected, "{file}");
        }
    }

    #[test]
    fn unreadable_instructions_are_an_error() {
        let cases = [
            ("{,", "line 1"),
            (r#"{"remove": "a-1-0.conda"}"#, "expected a sequence"),
            (
                "{\"packages\": {\n\"a\": {\"depends\": \"b\"}}}",
                "`depends`: invalid type",
            ),
            ("{\"packages\": {\n\"a\": {\"depends\": [1]}}}", "line 2"),
            (
                r#"{"packages": {"a": {"constrains": ["b >=>1"]}}}"#,
                "`b >=>1`",
            ),
            (
                r#"{"packages": {"a": {"build_number": "1"}}}"#,
                "`build_number`",
            ),
            (r#"{"packages": {"a": {"version": null}}}"#, "missing field"),
            (
                r#"{"packages": {"a": {"run_exports": {"weak": "a"}}}}"#,
                "`run_exports`",
            ),
            (r#"{"patch_instructions_version": 3}"#, "neither 1 nor 2"),
        ];
        for (instructions, expected) in cases {
            let message = parse(instructions).unwrap_err().to_string();
            assert!(message.contains(expected), "{message}");
        }
    }

    #[test]
    fn an_edit_keeps_the_keys_that_we_do_not_know() {
        let mut patches = parse(r#"{"comment": "ours"}"#).unwrap();
        patches.correct("a-1-0.conda", &Patch(parse_fields(FIELDS)));
        assert_eq!(serde_json::to_value(&patches).unwrap()["comment"], "ours");
    }

    #[test]
    fn a_files_corrections_outlast_its_twins() {
        let patch = Patch(parse_fields(r#"{"license":"ISC"}"#));
        let mut patches = Patches::default();
        assert!(patches.correct("a-1-0.tar.bz2", &patch));
        assert!(patches.correct("a-1-0.conda", &patch));
        assert!(!patches.correct("a-1-0.conda", &patch));
        assert_eq!(patches.take("a-1-0.tar.bz2").0, patch.0);
        assert!(patches.patch_of("a-1-0.tar.bz2").is_empty());
        assert_eq!(patches.patch_of("a-1-0.conda").0, patch.0);
    }

    #[test]
    fn a_patch_keeps_its_entry_readable_and_its_own() {
        for (patch, is_good) in [
            (r#"{"depends": ["a"], "license": null, "new": 1}"#, true),
            (r#"{"depends": "a"}"#, false),
            (r#"{"build_number": null}"#, false),
            (r#"{"size": 1}"#, false),
        ] {
            assert_eq!(
                Patch(parse_fields(patch)).check("a").is_ok(),
                is_good,
                "{patch}"
            );
        }
    }

    #[test]
    fn only_lists_that_differ_are_corrected() {
        // The locked `depends` and `constrains`, and what the channel then lists.
        let cases = [
            ("y x", "", FIELDS),
            ("x", "", r#"{"depends":["x"],"license":"MIT"}"#),
            ("", "", r#"{"depends":[],"license":"MIT"}"#),
            (
                "y x",
                "z",
                r#"{"depends":["x","y"],"license":"MIT","constrains":["z"]}"#,
            ),
        ];
        let specs = |text: &str| Some(text.split_whitespace().map(str::to_owned).collect());
        for (depends, constrains, expected) in cases {
            let locked = Corrections {
                depends: specs(depends),
                constrains: specs(constrains),
            };
            let corrections = locked.differing_from(FIELDS);
            assert_eq!(corrections.is_empty(), expected == FIELDS);
            let mut patches = Patches::default();
            patches.correct("a-1-0.conda", &corrections);
            assert_eq!(patches.apply("a-1-0.conda", FIELDS), expected);
        }
    }
}
