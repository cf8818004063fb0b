//! A package as a reader of the index sees it.

use rattler_conda_types::{
    MatchSpec, Matches, PackageRecord, ParseMatchSpecOptions, RepodataRevision, Version,
};

use crate::names::file_name;
use crate::variant::STACK_MARK;

/// No package has this name, so nothing that depends on it can be installed.
pub const REVOKED_DEPENDENCY: &str = "package_has_been_revoked";
pub const INTERPRETER: &str = "python";
/// conda and mamba add it to every environment that has the interpreter. pixi does not.
pub const INSTALLER: &str = "pip";
/// The installer and what it may depend on. Keeping the channels' out would keep Python out.
pub const COMES_WITH_PYTHON: [&str; 3] = [INSTALLER, "setuptools", "wheel"];

#[derive(Debug, Clone)]
pub struct Entry {
    /// `SUBDIR/FILE`.
    pub key: String,
    pub record: PackageRecord,
    pub is_yanked: bool,
}

impl Entry {
    pub fn subdir(&self) -> &str {
        self.key.split('/').next().unwrap_or_default()
    }

    pub fn file(&self) -> &str {
        file_name(&self.key)
    }

    pub fn name(&self) -> &str {
        self.record.name.as_normalized()
    }

    /// In lower-case hexadecimal.
    pub fn sha256(&self) -> Option<String> {
        self.record.sha256.map(hex::encode)
    }

    /// Of its sidecar, if the index names one.
    pub fn attestations_sha256(&self) -> Option<String> {
        self.record.attestations_sha256.map(hex::encode)
    }

    pub fn is_stack(&self) -> bool {
        self.record.build.as_str().contains(STACK_MARK)
    }

    /// Whether a solve can choose it.
    pub fn is_live(&self) -> bool {
        !self.is_yanked
            && !self
                .record
                .depends
                .iter()
                .any(|spec| spec == REVOKED_DEPENDENCY)
    }

    /// A record's own `subdir` is optional, so the folder is what counts.
    pub fn matches(&self, spec: &MatchSpec) -> bool {
        let is_in_subdir = spec
            .subdir
            .as_ref()
            .is_none_or(|subdir| subdir == self.subdir());
        is_in_subdir && spec.matches(&self.record)
    }

    /// The operating system that it asks for, such as `win`.
    pub fn system(&self) -> Option<&str> {
        system_among(self.record.depends.iter().map(String::as_str))
    }

    /// Greater for newer packages.
    pub fn recency(&self) -> (&Version, u64) {
        (self.record.version.version(), self.record.build_number)
    }
}

pub(crate) fn system_among<'a>(depends: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let mut virtual_names = depends.filter_map(|spec| name_in(spec).strip_prefix("__"));
    virtual_names.find(|name| ["linux", "osx", "unix", "win"].contains(name))
}

/// Changes with anything that decides which of `entries` can be installed.
pub fn fingerprint(entries: &[Entry]) -> String {
    let mut facts = Vec::from_iter(entries.iter().map(|entry| {
        let Entry {
            key,
            record,
            is_yanked,
        } = entry;
        (
            key,
            entry.sha256(),
            is_yanked,
            &record.depends,
            &record.constrains,
        )
    }));
    facts.sort();
    repack_digest::sha256_of_bytes(serde_json::json!(facts).to_string())
}

/// Leniently, and with the syntax of any index. A name may be a pattern, such as `libcu*`.
pub fn parse_spec(text: &str) -> Result<MatchSpec, rattler_conda_types::ParseMatchSpecError> {
    let options = ParseMatchSpecOptions::lenient()
        .with_repodata_revision(RepodataRevision::V3)
        .with_exact_names_only(false);
    MatchSpec::from_str(text, options)
}

/// The name in a dependency, without the cost of parsing the rest.
pub fn name_in(spec: &str) -> &str {
    let spec = spec.rsplit("::").next().unwrap_or(spec).trim_start();
    let is_of_name = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    spec.split(|c| !is_of_name(c)).next().unwrap_or(spec)
}
