//! What rattler-build does with a `recipe.yaml`, beyond rendering it.

use crate::support::Sandbox;

impl Sandbox {
    /// Writes `NAME/recipe.yaml` for version 1.0 of that name.
    pub fn recipe_yaml(&self, name: &str, rest: &str) {
        self.write(
            &format!("{name}/recipe.yaml"),
            format!("package: {{name: {name}, version: '1.0'}}\n{rest}\n"),
        );
    }
}

#[test]
fn a_recipe_may_have_any_file_name() {
    let sandbox = Sandbox::new();
    sandbox.recipe_yaml("other", "");
    sandbox.write(
        "other/tiny.yml",
        "context: {v: '4.2'}\npackage: {name: tiny, version: '${{ v }}'}",
    );
    sandbox.ok("repack build other/tiny.yml");
    assert!(
        sandbox
            .packed("channel/*/tiny-4.2-*", "info/recipe/recipe.yaml")
            .contains("tiny")
    );
}

#[test]
fn a_staging_output_may_need_a_sibling() {
    let sandbox = Sandbox::new();
    let recipe = "\
recipe: {name: split, version: '1'}
outputs:
  - staging: {name: shared}
    requirements: {host: [base]}
    build: {script: cp $PREFIX/base.txt $PREFIX/top.txt}
  - package: {name: top}
    inherit: shared
  - package: {name: base}
    build: {script: echo made > $PREFIX/base.txt}";
    sandbox.write("a/recipe.yaml", recipe);
    sandbox.ok("repack build a");
    assert_eq!(sandbox.packed("channel/*/top-*", "info/files"), "top.txt\n");
    assert_eq!(sandbox.packed("channel/*/top-*", "top.txt"), "made\n");
}
