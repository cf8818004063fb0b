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
