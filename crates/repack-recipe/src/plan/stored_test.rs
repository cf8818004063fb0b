//! An entry of `info/tests/tests.yaml`, in the form that rattler-build reads and writes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Only one kind of test is set. With none, it is of a kind that repack does not know.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StoredTest {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub script: Option<StoredScript>,
    #[serde(skip_serializing_if = "TestRequirements::is_empty")]
    pub requirements: TestRequirements,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub python: Option<PythonTest>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub perl: Option<PerlTest>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub r: Option<RTest>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ruby: Option<RubyTest>,
    /// A package whose own tests must pass beside this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub downstream: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum StoredScript {
    Plain(OneOrMany),
    Detailed(DetailedScript),
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct DetailedScript {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interpreter: Option<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    /// Only their names.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub secrets: Vec<String>,
    pub content: Option<OneOrMany>,
    /// A folder of the package.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum OneOrMany {
    One(String),
    Many(Vec<String>),
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TestRequirements {
    pub run: Vec<String>,
    /// Tools, which get an environment of their own.
    pub build: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PythonTest {
    pub imports: Vec<String>,
    /// On by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pip_check: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub python_version: Option<OneOrMany>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PerlTest {
    pub uses: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RTest {
    pub libraries: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RubyTest {
    pub requires: Vec<String>,
}

impl TestRequirements {
    fn is_empty(&self) -> bool {
        self.run.is_empty() && self.build.is_empty()
    }
}

impl OneOrMany {
    pub fn items(&self) -> &[String] {
        match self {
            Self::One(item) => std::slice::from_ref(item),
            Self::Many(items) => items,
        }
    }
}

impl StoredScript {
    pub fn into_detailed(self) -> DetailedScript {
        match self {
            Self::Detailed(script) => script,
            Self::Plain(content) => DetailedScript {
                content: Some(content),
                ..DetailedScript::default()
            },
        }
    }
}
