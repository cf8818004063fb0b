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
fn the_short_words_for_a_password_mark_a_secret_too() {
    for name in ["GPG_PASSPHRASE", "MYSQL_PWD", "DB_PASS"] {
        let sandbox = Sandbox::new().with(name, "hunter2");
        let build = format!("build: {{script_env: [{name}], script: echo ${name} > $PREFIX/f}}");
        sandbox.recipe("a", &build);
        sandbox
            .fails("repack build a")
            .says("secret-in-file")
            .omits("hunter2");
    }
}

#[test]
fn a_credential_that_a_script_spells_out_stays_out_of_the_rendered_recipe() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "a/recipe.yaml",
        "package: {name: a, version: '1'}
build:
  script: |
    true -H 'Authorization: Bearer c0ffee42' -u reader:c0ffee43
    touch $PREFIX/f",
    );
    sandbox.ok("repack build a");
    let folder = sandbox.unpack("channel/*/a-*");
    sandbox.fails(&format!("grep -r c0ffee {folder}"));
}

#[test]
fn a_variant_key_in_a_url_is_stored_by_name_and_can_be_locked() {
    let sandbox = Sandbox::new();
    let archive = tar(&[("f", b"one\n")]);
    sandbox.write("a.tar", &archive);
    let url = mock(move |_, _| response("200 OK", "", &archive));
    sandbox.write(
        "a/conda_build_config.yaml",
        "vendor_token: [c0ffee42c0ffee42c0ffee42]",
    );
    let sha256 = sandbox.sha256("a.tar");
    sandbox.recipe(
        "a",
        &format!(
            "source:
  url: {url}/a.tar?token={{{{ vendor_token }}}}
  sha256: {sha256}
build: {{script: cp f $PREFIX}}"
        ),
    );
    sandbox.ok("repack build a && repack build a --locked channel/*/a-* --output-dir again");
    let folder = sandbox.unpack("channel/*/a-*");
    sandbox.fails(&format!("grep -r c0ffee {folder}"));
    let stored = sandbox.read(&format!("{folder}/info/recipe/conda_build_config.yaml"));
    assert!(stored.contains("vendor_token: ${vendor_token}"), "{stored}");
    sandbox.ok(&format!("repack render {folder}/info/recipe"));
}

#[test]
fn a_secret_that_only_jinja_reads_reaches_the_tests_and_stays_out_of_info() {
    let sandbox = Sandbox::new().with("VENDOR_TOKEN", "hunter2");
    sandbox.recipe(
        "a",
        "build:
  script: echo {{ environ['VENDOR_TOKEN'] }} | rev > $PREFIX/settings
test:
  commands: test '{{ environ['VENDOR_TOKEN'] }}' = $(rev $PREFIX/settings)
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

/// Every secret below starts with it.
const MARK: &str = "s3cr3tmark";

/// A recipe `a` in either format, whose script has been handed a secret by every route. `FINALE` ends the script.
fn plant_secrets(format: &str) -> Sandbox {
    let sandbox = Sandbox::new()
        .with("NGC_API_KEY", format!("{MARK}1"))
        .with("VENDOR_TOKEN", format!("{MARK}2"))
        .with("LOGIN_TOKEN", format!("{MARK}3"));
    let archive = tar(&[("f", b"one\n")]);
    sandbox.write("a.tar", &archive);
    let sha256 = sandbox.sha256("a.tar");
    let url = mock(move |head, _| match head {
        _ if head.contains("/a.tar") => response("200 OK", "", &archive),
        _ if head.contains("/repodata.json ") => response("200 OK", "", b"{}"),
        _ => response("404 Not Found", "", b""),
    });
    sandbox.write(
        "home/.config/repack/config.yaml",
        format!("channels: [upstream, '{url}/t/{MARK}4/more']"),
    );
    sandbox.package("upstream/linux-64", "tool", "1", "x");
    sandbox.ok("repack index upstream");
    sandbox.write(
        "home/conda_build_config.yaml",
        format!("site_token: [{MARK}5]"),
    );
    sandbox.write(
        "a/conda_build_config.yaml",
        format!("unused_token: [{MARK}6]\nmirror_password: [{MARK}7]"),
    );
    sandbox.write("a/notes.txt", format!("{MARK}8"));
    sandbox.write("a/private.env", format!("A={MARK}9"));
    sandbox.write("a/ignored.env", format!("B={MARK}10"));
    sandbox.ok("chmod 600 a/private.env; git init -q a; echo ignored.env >a/.gitignore");
    let script = r#"|
      . $RECIPE_DIR/private.env; . $RECIPE_DIR/ignored.env
      echo $NGC_API_KEY JINJA{{ login }} $mirror_password ${site_token:-} JINJA{{ READ_TOKEN }} | tee copy
      ln -s $NGC_API_KEY link; printf '\0%s' $NGC_API_KEY >binary
      cp f $PREFIX
      eval "$FINALE""#;
    let (linux, windows) = (
        format!("{url}/a.tar?token={MARK}11"),
        format!("{url}/a.zip?sig={MARK}12"),
    );
    if format == "meta.yaml" {
        sandbox.write(
            "ci.yaml",
            format!("login: ['https://me:{MARK}13@example.com']"),
        );
        let script = script
            .replace("JINJA", "")
            .replace("READ_TOKEN", "environ['VENDOR_TOKEN']");
        sandbox.recipe(
            "a",
            &format!(
                "source:
  url: {linux}  # [linux]
  url: {windows}  # [win]
  sha256: {sha256}
requirements: {{host: [tool]}}
build:
    script_env: [NGC_API_KEY, FINALE]
    script: {script}"
            ),
        );
    } else {
        sandbox.write("ci.yaml", "login: ['${{ env.get(\"LOGIN_TOKEN\") }}']");
        let script = script
            .replace("JINJA", "$")
            .replace("READ_TOKEN", "env.get('VENDOR_TOKEN')");
        sandbox.recipe_yaml(
            "a",
            &format!(
                "source:
  - if: linux
    then: {{url: '{linux}', sha256: {sha256}}}
    else: {{url: '{windows}', sha256: {sha256}}}
requirements: {{host: [tool]}}
build:
  script:
    secrets: [NGC_API_KEY]
    env: {{FINALE: '${{{{ env.get(\"FINALE\") }}}}'}}
    content: {script}"
            ),
        );
    }
    sandbox
}

#[test]
fn a_secret_reaches_no_file_and_no_output_by_any_route() {
    for format in ["meta.yaml", "recipe.yaml"] {
        let sandbox = plant_secrets(format);
        let build = |finale: &str| format!("FINALE='{finale}' repack -v build a -m ci.yaml");
        sandbox
            .ok("FINALE=true repack -v render a -m ci.yaml --solve --json")
            .omits(MARK);
        sandbox.fails(&build("exit 1")).says("***").omits(MARK);
        sandbox
            .fails(&build("cp copy $PREFIX"))
            .says("error[secret-in-file]")
            .omits(MARK);
        sandbox.ok(&build("true")).omits(MARK);

        let token = sandbox.add_token("ci --scope write");
        sandbox.ok("repack index served");
        let (_server, host) = sandbox.serve("served -v");
        for command in [
            "publish channel/linux-64/a-* --to",
            "history",
            "search",
            "verify",
        ] {
            sandbox
                .ok(&format!("repack -v {command} http://{host}/t/{token}"))
                .omits(MARK)
                .omits(&token);
        }
        let package = sandbox.unpack("served/*/a-*.conda");
        assert_eq!(
            sandbox.ok("ls home/.cache/repack/work").out.lines().count(),
            2
        );
        let places = format!("{package} channel served serve.log home/.cache/repack/work");
        let found = sandbox.run(&format!("grep -rlE '{MARK}|{token}' {places}"));
        assert_eq!((found.out, found.err), Default::default(), "{format}");
        assert_eq!(
            sandbox.ok(&format!("find {places} -lname '*{MARK}*'")).out,
            ""
        );
    }
}
