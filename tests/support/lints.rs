//! A library that raises no lint, and checks of what its build raises once it is spoilt.

use super::Sandbox;
use super::fixtures::ANSWER;

pub const LIBRARY: &str = "a/files/lib/liba.so";

/// A sandbox with a healthy library and its recipe, which raise nothing.
pub fn healthy() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.library(LIBRARY, ANSWER, "");
    sandbox.vendor_recipe("a", "", "", "");
    sandbox
}

impl Sandbox {
    /// Building `a` reports `finding` with `detail` and a remedy, and fails exactly if it is an error.
    #[track_caller]
    pub fn raises(&self, finding: &str, detail: &str) {
        let status = if finding.starts_with("error") { 1 } else { 0 };
        self.run("repack build a --force --no-test")
            .exits(status)
            .says(finding)
            .says(detail)
            .says("help:");
    }

    #[track_caller]
    pub fn is_clean(&self) {
        self.ok("repack build a --force --no-test")
            .omits("warning[");
    }

    /// Publishes `name`, whose only file is `libNAME.so`, to `upstream`.
    pub fn dependency(&self, name: &str, rest: &str) {
        self.library(&format!("{name}/files/lib/lib{name}.so"), ANSWER, "");
        self.vendor_recipe(name, &format!("run_exports: {name}"), rest, "");
        self.ok(&format!("repack build {name} --output-dir upstream"));
    }
}
