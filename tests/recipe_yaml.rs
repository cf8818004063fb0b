//! What rattler-build does with a `recipe.yaml`, beyond rendering it.

use crate::support::Sandbox;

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

#[test]
fn build_sh_runs_for_a_staging_output_and_not_for_its_heir() {
    let sandbox = Sandbox::new();
    let recipe = "\
recipe: {name: split, version: '1'}
outputs:
  - staging: {name: shared}
  - package: {name: top}
    inherit: shared";
    sandbox.write("a/recipe.yaml", recipe);
    sandbox.write("a/build.sh", "echo ran >>$PREFIX/runs");
    sandbox.ok("repack build a");
    assert_eq!(sandbox.packed("channel/*/top-*", "runs"), "ran\n");
}

#[test]
fn inline_scripts_are_templates_and_script_files_are_not() {
    let sandbox = Sandbox::new();
    sandbox.write("a/variants.yaml", "flavour: [mild, hot]");
    sandbox.write("a/plain.sh", "test '${{ release }}' != 4.2");
    sandbox.recipe_yaml("a", r#"context: {release: "4.2"}
build:
  script:
    - echo '${{ release }} ${{ flavour | upper }}${{ "!" if win }} ${{ CPU_COUNT | int > 0 }}' > '${{ PREFIX }}/made'
tests:
  - script: grep '^${{ release }} ' $PREFIX/made
  - script: plain.sh"#);
    sandbox
        .ok("repack build a --variant flavour=hot")
        .says("test scripts passed");
    assert_eq!(
        sandbox.packed("channel/*/a-*", "made").to_lowercase(),
        "4.2 hot true\n"
    );
    assert_eq!(
        sandbox
            .ok("repack render a --json")
            .json()
            .as_array()
            .unwrap()
            .len(),
        2
    );
}

#[test]
fn a_script_is_run_by_the_interpreter_of_its_suffix_or_its_key() {
    let sandbox = Sandbox::new();
    let program = r#"open(F, ">$ENV{PREFIX}/made"); print F "perl";"#;
    sandbox.write("a/steps.pl", program);
    sandbox.write("a/steps.txt", program);
    for script in [
        "steps.pl",
        "{file: steps.txt, interpreter: perl}",
        &format!("{{content: '{program}', interpreter: perl}}"),
    ] {
        sandbox.recipe_yaml("a", &format!("build:\n  script: {script}"));
        sandbox.ok("rm -rf channel; repack build a");
        assert_eq!(sandbox.packed("channel/*/a-*", "made"), "perl");
    }
    sandbox.recipe_yaml("a", "build: {script: steps.txt}");
    sandbox
        .fails("repack render a")
        .says("steps.txt: its suffix");
}

#[test]
fn a_script_gets_rattler_builds_variables_and_may_list_its_files() {
    let sandbox = Sandbox::new();
    sandbox.write("a/build.sh", "echo $PKG_HASH $target_platform $host_platform $SOURCE_DATE_EPOCH $LC_ALL >$PREFIX/said\ntouch $PREFIX/other\necho $PREFIX/said >>$RATTLER_BUILD_PACKAGE_FILES");
    sandbox.write(
        "a/recipe.yaml",
        "package: {name: a, version: '1'}\nbuild: {noarch: generic}",
    );
    sandbox.ok("SOURCE_DATE_EPOCH=1700000000 repack build a");
    let package = "channel/noarch/a-1-h4616a5c_0.conda";
    assert_eq!(sandbox.packed(package, "info/files"), "said\n");
    assert_eq!(
        sandbox.packed(package, "said"),
        "h4616a5c noarch linux-64 1700000000 C.UTF-8\n"
    );
    sandbox.write("a/build.sh", "echo ../out >$RATTLER_BUILD_PACKAGE_FILES");
    sandbox.fails("repack build a").says("lists `../out`");
}

#[test]
fn a_strict_contents_test_fails_on_a_file_that_it_does_not_list() {
    let sandbox = Sandbox::new();
    sandbox.write("a/recipe.yaml", "package: {name: a, version: '1'}\ntests: [{package_contents: {strict: true, files: [one]}}]");
    sandbox.write("a/build.sh", "touch $PREFIX/one $PREFIX/two");
    sandbox
        .fails("repack build a")
        .says("two, which no pattern lists");
    sandbox.write("a/build.sh", "touch $PREFIX/one");
    sandbox.ok("repack build a");
}

#[test]
fn each_test_has_its_own_environment_files_and_variables() {
    let sandbox = Sandbox::new();
    sandbox.publish("upstream", "tool", "1", "text");
    sandbox.write("a/data", "");
    sandbox.write("a/recipe.yaml", "package: {name: a, version: '1'}
tests:
  - script: {env: {A: b}, content: [test $A = b, test -f data, test -f $PREFIX/share/tool.txt]}
    requirements: {run: [tool]}
    files: {recipe: [data]}
  - script: [test -z $A, test ! -e data, test ! -e $PREFIX/share, test -f $BUILD_PREFIX/share/tool.txt]
    requirements: {build: [tool]}");
    sandbox.ok("repack build a").says("test scripts passed");
    sandbox
        .ok("repack test channel/*/a-*")
        .says("test scripts passed");
    assert_eq!(sandbox.packed("channel/*/a-*", "info/files"), "");
}

#[test]
fn a_downstream_test_passes_fails_or_says_skipped() {
    let sandbox = Sandbox::new();
    let library = |version: u32, downstream: &str| {
        let build = format!("build: {{script: 'echo {version} >$PREFIX/version'}}");
        let package = format!("package: {{name: a, version: '{version}'}}");
        sandbox.write(
            "a/recipe.yaml",
            format!("{package}\n{build}\ntests: [{{downstream: {downstream}}}]"),
        );
    };
    library(1, "user");
    sandbox
        .ok("repack build a --output-dir upstream")
        .says("skipped")
        .says("the downstream user cannot be installed");
    sandbox.recipe(
        "user",
        "requirements: {run: a}\ntest: {commands: 'grep [12] $PREFIX/version'}",
    );
    sandbox.ok("repack build user --output-dir upstream");
    library(2, "user");
    sandbox.ok("repack build a").says("test scripts passed");
    let (_server, host) = sandbox.serve("upstream");
    library(3, "user");
    sandbox
        .fails(&format!("repack build a -c http://{host}"))
        .says("the test of user failed");
    sandbox.recipe("a", "test: {downstreams: user}");
    sandbox
        .fails("rm a/recipe.yaml; repack build a")
        .says("the test of user failed");
}

#[test]
fn a_quoted_boolean_in_variants_yaml_is_text() {
    let sandbox = Sandbox::new();
    sandbox.write("a/variants.yaml", "quoted: ['true']\nplain: [true]");
    sandbox.recipe_yaml(
        "a",
        "build:\n  string: ${{ 'text' if quoted is string }}_${{ 'flag' if plain is boolean }}",
    );
    assert_eq!(sandbox.rendered_names(""), ["a-1.0-text_flag"]);
}

#[test]
fn a_filter_applies_to_its_own_source_only() {
    let sandbox = Sandbox::new();
    for path in ["first/old.c", "tree/a.h", "tree/a.c", "tree/private/b.h"] {
        sandbox.write(path, "");
    }
    sandbox.write("tree/.gitignore", "a.h");
    sandbox.ok("tar -czf tree.tar.gz tree");
    let filter = "filter: {include: ['*.h'], exclude: [private/]}";
    for source in [
        "path: ../tree, use_gitignore: false",
        "path: ../tree.tar.gz",
    ] {
        sandbox.recipe_yaml(
            "a",
            &format!("source:\n  - path: ../first\n  - {{{source}, {filter}}}\nbuild:\n  script: test ! -e private && cp -r . $PREFIX"),
        );
        sandbox.ok("repack build a --force");
        assert_eq!(
            sandbox.packed("channel/*/a-*", "info/files"),
            "a.h\nold.c\n"
        );
    }
}

#[test]
fn post_process_replaces_text_in_the_files_that_it_names() {
    let sandbox = Sandbox::new();
    let script = "cd $PREFIX; echo -L/old/sysroot | tee a.pc > a.txt; chmod +x a.pc";
    let entry = r"{files: ['*.pc'], regex: '-L\S+/(\w+)', replacement: '-L$$ROOT/$1'}";
    sandbox.recipe_yaml(
        "a",
        &format!("build:\n  script: {script}\n  post_process: [{entry}]"),
    );
    sandbox.ok("repack build a");
    let files = sandbox.unpack("channel/*/a-*");
    sandbox.ok(&format!("test -x {files}/a.pc"));
    assert_eq!(sandbox.read(&format!("{files}/a.pc")), "-L$ROOT/sysroot\n");
    assert_eq!(sandbox.read(&format!("{files}/a.txt")), "-L/old/sysroot\n");
}

#[test]
fn a_package_holds_its_rendered_recipe_without_secrets_or_local_paths() {
    let sandbox = Sandbox::new().with("VENDOR_TOKEN", "very-secret-value");
    sandbox.recipe_yaml("base", "");
    sandbox.write("a/data.txt", "");
    sandbox.recipe_yaml(
        "a",
        "context: {token: '${{ env.get(\"VENDOR_TOKEN\") }}', words: two words}\nsource: {path: data.txt}\nrequirements: {host: [base], run: [base >=1]}\nabout: {summary: '${{ words | upper }}'}",
    );
    sandbox.ok("repack build base a");
    let package = "channel/*/a-*";
    let text = sandbox.packed(package, "info/recipe/rendered_recipe.yaml");
    assert!(!text.contains("very-secret-value"), "{text}");
    assert!(!text.contains(env!("CARGO_TARGET_TMPDIR")), "{text}");
    let rendered: serde_json::Value = serde_yaml::from_str(&text).unwrap();
    for (pointer, expected) in [
        ("/recipe/about/summary", "TWO WORDS"),
        ("/recipe/build/string", "hb0f4dca_0"),
        ("/build_configuration/target_platform", "linux-64"),
        ("/finalized_dependencies/host/resolved/0/name", "base"),
        ("/finalized_dependencies/run/depends/0/spec", "base >=1"),
        ("/finalized_sources/0/sha256", &sandbox.sha256("a/data.txt")),
    ] {
        assert_eq!(rendered.pointer(pointer).unwrap(), expected, "{text}");
    }
    let tool = sandbox.packed_json(package, "info/used_build_tool.json");
    assert_eq!(tool["name"], "repack");
}

#[test]
fn licences_may_come_from_the_prefix() {
    let sandbox = Sandbox::new();
    let script =
        "cd $PREFIX; mkdir -p doc/x doc/y; echo 1 > COPYING; echo 2 > doc/x/L; echo 3 > doc/y/L";
    let licences = "['${{ PREFIX }}/COPYING', '${{ PREFIX }}/doc/*/L']";
    sandbox.recipe_yaml(
        "a",
        &format!("build:\n  script: {script}\nabout:\n  license_file: {licences}"),
    );
    sandbox.ok("repack build a");
    let info = sandbox.unpack("channel/*/a-*");
    let texts = sandbox.ok(&format!("cd {info}/info/licenses; cat COPYING x/L y/L"));
    assert_eq!(texts.out, "1\n2\n3\n");
}

#[test]
fn a_patch_may_come_from_an_earlier_source() {
    let sandbox = Sandbox::new();
    let change =
        |old: &str, new: &str| format!("--- a/word\n+++ b/word\n@@ -1 +1 @@\n-{old}\n+{new}\n");
    sandbox.write("fixes/first.patch", change("one", "two"));
    sandbox.write("a/second.patch", change("two", "three"));
    sandbox.write("code/word", "one\n");
    let patches = "['${{ SRC_DIR }}/first.patch', '${{ RECIPE_DIR }}/second.patch']";
    sandbox.recipe_yaml(
        "a",
        &format!("source:\n  - path: ../fixes\n  - {{path: ../code, target_directory: code, patches: {patches}}}\nbuild:\n  script: cp code/word $PREFIX"),
    );
    sandbox.ok("repack build a");
    assert_eq!(sandbox.packed("channel/*/a-*", "word"), "three\n");
}

#[test]
fn a_downstream_test_that_cannot_be_installed_is_skipped() {
    let sandbox = Sandbox::new();
    sandbox.recipe_yaml("a", "tests: [{downstream: b}]");
    sandbox.recipe_yaml(
        "b",
        "tests: [{script: 'true', requirements: {run: [absent]}}, {script: echo second ran}]",
    );
    sandbox.ok("repack build b --no-test");
    sandbox
        .ok("repack build a")
        .says("second ran")
        .says("skipped (in part: a test of the downstream b cannot be installed");
}

#[test]
fn noarch_as_a_target_is_this_machines_platform() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "a/recipe.yaml",
        "package: {name: a, version: '${{ 1 if unix else 2 }}'}\nbuild: {noarch: generic}",
    );
    sandbox.write("recorded.yaml", "target_platform: [noarch]");
    for option in ["-m recorded.yaml", "--target-platform noarch"] {
        sandbox
            .ok(&format!("repack render a --json {option}"))
            .says(r#""version": "1""#);
    }
}

#[test]
fn a_contents_test_may_list_rattler_builds_place_for_test_files() {
    let sandbox = Sandbox::new();
    let contents = "{strict: true, files: [one, etc/conda/test-files/a/**]}";
    sandbox.write(
        "a/recipe.yaml",
        format!("package: {{name: a, version: '1'}}\ntests: [{{package_contents: {contents}}}]"),
    );
    sandbox.write("a/build.sh", "touch $PREFIX/one");
    sandbox.ok("repack build a");
    assert_eq!(sandbox.packed("channel/*/a-*", "info/files"), "one\n");
}

#[test]
fn an_undefined_variable_points_to_the_variant_file() {
    let sandbox = Sandbox::new();
    sandbox.recipe_yaml("a", "requirements:\n  run:\n    - python ${{ python_min }}");
    sandbox
        .fails("repack render a")
        .says("pass the variant file");
}

#[test]
fn leaving_submodules_out_gets_a_warning() {
    let sandbox = Sandbox::new();
    sandbox.recipe_yaml("a", "source:\n  git: ../repo\n  submodules: true");
    sandbox.ok("repack render a --strict");
    sandbox.recipe_yaml("a", "source:\n  git: ../repo\n  submodules: false");
    sandbox
        .ok("repack render a")
        .says("recipe.yaml:4: `submodules` has no effect");
}

#[test]
fn a_test_runs_in_its_cwd_unless_it_has_files() {
    let sandbox = Sandbox::new();
    sandbox.write("a/data", "");
    sandbox.write(
        "a/build.sh",
        "mkdir $PREFIX/share; touch $PREFIX/share/made",
    );
    sandbox.recipe_yaml(
        "a",
        "tests:\n  - script: {cwd: share, content: test -f made}",
    );
    sandbox
        .ok("repack build a --strict")
        .says("test scripts passed");
    sandbox.recipe_yaml(
        "a",
        "tests:\n  - script:\n      cwd: share\n      content: test -f data\n    files: {recipe: [data]}",
    );
    sandbox
        .ok("repack build a --force")
        .says("recipe.yaml:4: `cwd` has no effect")
        .says("test scripts passed");
}
