//! Finding out why a script failed.

use crate::support::Sandbox;

#[test]
fn a_failed_script_is_reported_with_its_command_and_line() {
    let sandbox = Sandbox::new();
    sandbox.recipe("tiny", "");
    sandbox.write("tiny/helper.sh", "\n\n\n\nfalse\n");
    for (script, number, command) in [
        ("true\ntest -d missing\ntrue", 2, "test -d missing"),
        (
            "set -u\ncheck() {\n  test -d missing\n}\ncheck",
            3,
            "test -d missing",
        ),
        (
            "true\ntest -d missing || exit 3\ntrue",
            2,
            "test -d missing || exit 3",
        ),
        ("false || exit\ntrue", 1, "false || exit"),
        (
            "set +e\nfalse\nset -e\nx=$(false; true)\n(exit 4) || true\ntest -f a",
            6,
            "test -f a",
        ),
        ("trap 'rm -f a' EXIT\ntest -f a", 2, "test -f a"),
        (
            "true\n. $RECIPE_DIR/helper.sh",
            2,
            ". $RECIPE_DIR/helper.sh",
        ),
    ] {
        sandbox.write("tiny/build.sh", script);
        sandbox.fails("repack build tiny").says(&format!(
            "at line {number} of tiny/build.sh, `{command}`, and printed nothing"
        ));
    }
}

#[test]
fn a_failure_that_the_script_survived_is_not_blamed() {
    let sandbox = Sandbox::new();
    sandbox.recipe("tiny", "");
    sandbox.write("tiny/build.sh", "set +e\nfalse\necho dying\nkill -9 $$");
    sandbox
        .fails("repack build tiny")
        .says("| dying")
        .omits("at line");
}

#[test]
fn the_shell_has_the_last_failed_scripts_folder_and_variables() {
    let sandbox = Sandbox::new();
    sandbox.fails("repack shell").says("has no failed build");
    sandbox.recipe("earlier", "build:\n  script: 'false'");
    sandbox.recipe("tool", "build:\n  script: mkdir -p $PREFIX/bin; echo echo found > $PREFIX/bin/tool; chmod +x $PREFIX/bin/tool");
    sandbox.recipe("tiny", "build:\n  script: echo left > note; false\n  script_env:\n    - SITE_TOKEN\nrequirements:\n  build:\n    - tool");
    sandbox.fails("repack build tool && repack build earlier");
    sandbox
        .fails("SITE_TOKEN=first-secret-value repack build tiny")
        .says("`repack shell`");
    sandbox.ok(r#"cd ~/.cache/repack; grep SITE_TOKEN work/*/shell.json; ! grep -r first-secret-value work"#);

    let ran = sandbox.ok(
        "echo 'echo $PKG_NAME $(cat note) $(tool) $SITE_TOKEN' | SITE_TOKEN=second repack shell",
    );
    assert_eq!(ran.out, "tiny left found second\n");
    sandbox
        .fails("echo 'exit 3' | repack shell")
        .says("status: 3");
}

#[test]
fn the_shell_of_a_failed_test_has_the_package_installed() {
    let sandbox = Sandbox::new();
    sandbox.recipe(
        "tiny",
        "build:\n  script: echo packed > $PREFIX/note\ntest:\n  commands:\n    - test -f missing",
    );
    sandbox
        .fails("repack build tiny")
        .says("| + test -f missing");
    let ran = sandbox.ok("echo 'echo $CONDA_BUILD_STATE $(cat $PREFIX/note)' | repack shell");
    assert_eq!(ran.out, "TEST packed\n");
}

#[test]
fn nothing_to_build_names_the_skip_line() {
    let sandbox = Sandbox::new();
    sandbox.recipe(
        "a",
        "build:\n  skip: true  # [win]\n  skip: true  # [linux]",
    );
    sandbox.recipe("b", "outputs:\n  - name: c\n    build:\n      skip: true");
    sandbox.recipe_yaml("d", "build:\n  number: 0\n  skip: linux");
    sandbox
        .ok("repack build a b d")
        .says("a/meta.yaml:6: `build/skip` holds")
        .says("b/meta.yaml:7: `")
        .says("d/recipe.yaml:4: `skip` holds");
}

#[test]
fn render_warns_of_a_batch_file_that_the_build_would_need() {
    let sandbox = Sandbox::new();
    sandbox.recipe("a", "");
    sandbox.write("a/bld.bat", "exit 0");
    sandbox.ok("repack render a").omits("batch file");
    sandbox
        .ok("repack render a --target-platform win-64")
        .says("warning: ")
        .says("is a batch file");
}

#[test]
fn messages_call_the_catalogs_folder_by_a_name() {
    let sandbox = Sandbox::new();
    sandbox
        .fails("repack render cudnn --variant cuda5")
        .says("<catalog>/cudnn/meta.yaml")
        .omits("repack-catalog-");
}
