//! `info/recipe` holds what it takes to build the package again, and no more.

use crate::support::Sandbox;

/// Builds `a`, and then the package's own copy of it. Gives the files of that copy, and its folder.
fn build_twice(sandbox: &Sandbox, name: &str) -> (String, String) {
    for file in ["notes.txt", "deploy/run.sh", "old.patch"] {
        sandbox.write(&format!("a/{file}"), "unrelated");
    }
    sandbox.ok("repack build a -m ci.yaml");
    let stored = format!(
        "{}/info/recipe",
        sandbox.unpack(&format!("channel/*/{name}-1.0-*"))
    );
    sandbox.ok(&format!(
        "repack build {stored} --output-dir again --locked channel/*/{name}-1.0-*; cmp {{channel,again}}/linux-64/{name}-1.0-*"
    ));
    sandbox.fails(&format!("grep -r unrelated {stored}"));
    let files = sandbox
        .ok(&format!(
            "cd {stored}; find * -type f | LC_ALL=C sort | xargs"
        ))
        .out;
    (files.trim().to_owned(), stored)
}

#[test]
fn a_meta_yaml_is_stored_with_the_files_and_keys_that_it_uses() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "ci.yaml",
        "flavour: [mild]\nsize: ['2']\nother: [unrelated]",
    );
    sandbox.write("a/about.j2", "about: {license: MIT, license_file: LICENSE}");
    sandbox.write("a/build.sh", "# not notes.txt\nbash $RECIPE_DIR/steps/one.sh\nfor C in on off; do cp \"${RECIPE_DIR}/${C}-hook.sh\" $PREFIX; done");
    sandbox.write("a/steps/one.sh", ". $(dirname $0)/two.sh");
    sandbox.write("a/steps/two.sh", "echo $size | cat - f >$PREFIX/f");
    sandbox.write("a/fix.patch", "--- a/f\n+++ b/f\n@@ -1 +1 @@\n-one\n+two\n");
    sandbox.write("a/files/f", "one\n");
    for file in [
        "LICENSE",
        "on-hook.sh",
        "off-hook.sh",
        "run_test.sh",
        "post-link.sh",
        "data/sample",
    ] {
        sandbox.write(&format!("a/{file}"), "true");
    }
    sandbox.recipe(
        "a",
        "source: {path: files, patches: [fix.patch]}\nbuild: {string: '{{ flavour }}'}\ntest: {files: [data]}\n{% include 'about.j2' %}",
    );
    let (files, stored) = build_twice(&sandbox, "a");
    assert_eq!(
        files,
        "LICENSE about.j2 build.sh conda_build_config.yaml data/sample files/f fix.patch meta.yaml meta.yaml.template \
         off-hook.sh on-hook.sh post-link.sh run_test.sh steps/one.sh steps/two.sh"
    );
    let variant = sandbox.read(&format!("{stored}/conda_build_config.yaml"));
    assert_eq!(
        variant,
        "flavour: mild\nsize: '2'\ntarget_platform: linux-64\n"
    );
}

#[test]
fn one_of_several_outputs_can_be_built_again() {
    let sandbox = Sandbox::new();
    sandbox.write("ci.yaml", "flavour: [mild]");
    sandbox.write("a/conda_build_config.yaml", "other: [unrelated]");
    sandbox.write("a/two.sh", "touch $PREFIX/two");
    sandbox.recipe(
        "a",
        "build: {script: 'touch $PREFIX/{{ flavour }}'}\noutputs: [{name: one, files: ['*']}, {name: two, script: two.sh}]",
    );
    let (files, _) = build_twice(&sandbox, "one");
    assert_eq!(
        files,
        "conda_build_config.yaml meta.yaml parent/conda_build_config.yaml parent/meta.yaml parent/two.sh"
    );
}

#[test]
fn a_recipe_yaml_is_stored_with_its_variants_types() {
    let sandbox = Sandbox::new();
    sandbox.write("ci.yaml", "flavour: ['1.10']\nis_hot: [false]");
    sandbox.write("a/variants.yaml", "other: [unrelated]");
    sandbox.recipe_yaml(
        "a",
        "build:\n  script: echo ${{ flavour }} ${{ 'hot' if is_hot else 'mild' }} >$PREFIX/a",
    );
    let (files, _) = build_twice(&sandbox, "a");
    assert_eq!(
        files,
        "recipe.yaml rendered_recipe.yaml variant_config.yaml variants.yaml"
    );
}
