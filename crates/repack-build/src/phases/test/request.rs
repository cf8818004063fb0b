//! What a test is given.

use std::path::Path;

use rattler_conda_types::{RepoDataRecord, Subdir};
use repack_http::Secrets;
use repack_recipe::Step;

use crate::secrets::ScriptVariable;

#[derive(Clone, Copy)]
pub(super) struct TestRequest<'a> {
    pub file: &'a Path,
    pub record: &'a RepoDataRecord,
    /// The packages that are in no channel, this one among them.
    pub siblings: &'a [RepoDataRecord],
    pub platform: Subdir,
    /// The folder that their files lie under.
    pub scratch: &'a Path,
    /// A new folder for this test alone.
    pub folder: &'a Path,
    /// Known only during a build.
    pub step: Option<&'a Step>,
    /// Those that the recipe's tests hold, and the package's only name.
    pub written_secrets: &'a [ScriptVariable],
    pub log_secrets: &'a Secrets,
}
