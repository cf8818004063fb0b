//! Secrets reach scripts and nothing else, and other text stays as it is.

use crate::support::Sandbox;
use crate::support::fixtures::tar;
use crate::support::http::{mock, response};

#[test]
fn a_variable_that_is_named_like_a_secret_stays_out_of_logs_and_packages() {
    let sandbox = Sandbox::new().with("VENDOR_TOKEN", "hunter2");
    sandbox.write("a/.env", "hunter2");
    sandbox.recipe(
        "a",
        "build:
  script_env: [VENDOR_TOKEN, API_KEY=swordfish]
  script: echo using $VENDOR_TOKEN $API_KEY; test $(echo $VENDOR_TOKEN | wc -c) = 8
test:
  commands: test $(echo {{ environ['VENDOR_TOKEN'] }} | wc -c) = 8",
    );
    sandbox.ok("repack render a --json").omits("hunter2");
    sandbox.ok("repack build a").says("using *** ***");
    sandbox.fails(&format!(
        "grep -rE 'hunter2|swordfish' {}",
        sandbox.unpack("channel/*/a-*")
    ));
}

#[test]
fn a_secret_that_only_jinja_reads_reaches_the_tests_and_stays_out_of_info() {
    let sandbox = Sandbox::new().with("VENDOR_TOKEN", "hunter2");
    sandbox.recipe(
        "a",
        "build:
  script: echo {{ environ['VENDOR_TOKEN'] }} > $PREFIX/settings
test:
  commands: test '{{ environ['VENDOR_TOKEN'] }}' = $(cat $PREFIX/settings)
about:
  summary: for {{ environ['VENDOR_TOKEN'] }}",
    );
    sandbox.recipe_yaml(
        "b",
        "tests:
  - script:
      env:
        LOGIN: ${{ env.get('VENDOR_TOKEN') }}
      content:
        - test $(echo $LOGIN | wc -c) = 8
        - test $LOGIN = ${{ env.get('VENDOR_TOKEN') }}",
    );
    sandbox
        .ok("repack build a")
        .says("warning[secret-in-file]")
        .says("test scripts passed")
        .omits("hunter2");
    sandbox
        .ok("repack build b")
        .says("test scripts passed")
        .omits("hunter2");
    for package in ["channel/*/a-*", "channel/*/b-*"] {
        let folder = sandbox.unpack(package);
        sandbox.fails(&format!("grep -r hunter2 {folder}/info"));
    }
}

#[test]
fn a_secret_that_an_included_file_reads_stays_out_of_info() {
    let sandbox = Sandbox::new().with("VENDOR_TOKEN", "hunter2");
    sandbox.write(
        "a/about.j2",
        "about: {summary: for {{ environ['VENDOR_TOKEN'] }} }",
    );
    sandbox.recipe("a", "{% include 'about.j2' %}");
    sandbox.ok("repack build a");
    let folder = sandbox.unpack("channel/*/a-*");
    assert_eq!(
        sandbox.json(&format!("{folder}/info/about.json"))["summary"],
        "for ${VENDOR_TOKEN}"
    );
    sandbox.fails(&format!("grep -r hunter2 {folder}"));
}

#[test]
fn a_variable_from_the_caller_is_shown_by_its_name_and_is_no_secret_to_the_package() {
    let sandbox = Sandbox::new().with("FLAVOR", "vanilla");
    sandbox.recipe(
        "a",
        "build: {script_env: [FLAVOR], script: echo tastes of $FLAVOR}\nabout: {summary: vanilla}",
    );
    sandbox.ok("repack build a").says("tastes of ${FLAVOR}");
    assert_eq!(
        sandbox.packed_json("channel/*/a-*", "info/about.json")["summary"],
        "vanilla"
    );
}

#[test]
fn a_declared_secret_is_masked_whatever_its_name_and_length() {
    let sandbox = Sandbox::new()
        .with("PIN", "9z7")
        .with("LOGIN", "first line\nit's the second");
    sandbox.write(
        "a/recipe.yaml",
        r#"package: {name: a, version: "1"}
build:
  script: {secrets: [PIN], content: ['echo "build $PIN"']}
tests:
  - script: {secrets: [LOGIN], content: ['echo "test $LOGIN"', "exit 1"]}
"#,
    );
    sandbox
        .fails("repack build a")
        .says("build ***")
        .says("test ***")
        .omits("9z7")
        .omits("the second");
    sandbox
        .ok("cat $(find home/.cache/repack/work -name '*.log')")
        .says("build ***")
        .omits("9z7")
        .omits("first line");
}

#[test]
fn a_declared_secret_in_a_packaged_file_fails_the_build() {
    let sandbox = Sandbox::new().with("LOGIN", "correct horse");
    sandbox.write(
        "a/recipe.yaml",
        r#"package: {name: a, version: "1"}
build:
  script: {secrets: [LOGIN], content: ['echo "login=$LOGIN" > $PREFIX/settings']}
"#,
    );
    sandbox
        .fails("repack build a")
        .says("error[secret-in-file]")
        .says("settings: holds the value of LOGIN")
        .omits("horse");
}

#[test]
fn a_declared_secret_in_a_name_or_a_link_fails_the_build() {
    let sandbox = Sandbox::new().with("LOGIN", "correct-horse");
    for script in ["touch $PREFIX/$LOGIN", "ln -s /run/$LOGIN $PREFIX/link"] {
        let build = format!("build: {{script: {{secrets: [LOGIN], content: ['{script}']}}}}");
        sandbox.write(
            "a/recipe.yaml",
            format!("package: {{name: a, version: '1'}}\n{build}"),
        );
        sandbox
            .fails("repack build a")
            .says("error[secret-in-file]")
            .omits("horse");
    }
}

#[test]
fn the_credentials_of_a_source_are_masked_and_its_ordinary_path_is_kept() {
    let sandbox = Sandbox::new();
    let archive = tar(&[("f", b"one\n")]);
    sandbox.write("a.tar", &archive);
    let url = mock(move |_, _| response("200 OK", "", &archive));
    let forum = "https://forums.example.com/t/topic/1?keywords=a&author=b";
    sandbox.write(
        "a/fix.patch",
        format!("--- a/f\n+++ b/f\n@@ -1 +1 @@\n-one\n+{forum}\n"),
    );
    sandbox.recipe(
        "a",
        &format!(
            "{{% set signature = 'c0ffee42' %}}
source:
  url: {url}/t/tool/a.tar?sig={{{{ signature }}}}
  sha256: {}
  patches: fix.patch
build: {{script: cp f $PREFIX; cat f}}
test: {{commands: \"grep -F '{forum}' $PREFIX/f\"}}
about: {{home: '{forum}'}}",
            sandbox.sha256("a.tar")
        ),
    );
    sandbox
        .ok("repack build a")
        .says(forum)
        .says("test scripts passed")
        .omits("c0ffee42");
    let folder = sandbox.unpack("channel/*/a-*");
    sandbox.fails(&format!("grep -r c0ffee42 {folder}"));
    for file in [
        "about.json",
        "recipe/fix.patch",
        "recipe/meta.yaml.template",
        "test/run_test.sh",
    ] {
        assert!(
            sandbox
                .read(&format!("{folder}/info/{file}"))
                .contains(forum),
            "{file}"
        );
    }
    let provenance = sandbox.json(&format!("{folder}/info/repack/provenance.json"));
    assert_eq!(
        provenance["sources"][0]["urls"][0],
        format!("{url}/t/tool/a.tar")
    );
}
