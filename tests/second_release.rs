//! What the second release stored still opens: corrections, history, limited tokens and drafts.

use crate::support::{Sandbox, http, project};

/// A copy of `tests/second_release`, under its settings file. `original` is a second copy of the channel.
fn released() -> Sandbox {
    let sandbox = Sandbox::new().with("REPACK_CONFIG", "settings.yaml");
    let fixtures = project("tests/second_release");
    sandbox.ok(&format!(
        "cp -r '{}'/. .; cp -r prod original",
        fixtures.display()
    ));
    sandbox
}

#[test]
fn the_channel_keeps_its_history_corrections_and_yanks_through_the_trash() {
    let sandbox = released();
    sandbox.ok("repack verify prod");
    let old = sandbox.json("history.json");
    assert_eq!(sandbox.ok("repack history prod --json").json(), old);

    let files = "tool-1-0.conda base-3-0.conda";
    sandbox.ok(&format!(
        "repack remove {files} --from prod && repack restore {files} --in prod && repack verify prod"
    ));
    assert_eq!(sandbox.listed("prod"), sandbox.listed("original"));
    assert_eq!(sandbox.record("prod", "tool")["depends"][0], "base <3");
    let now = sandbox.ok("repack history prod --json").json();
    assert!(now.as_array().unwrap().starts_with(old.as_array().unwrap()));
}

#[test]
fn a_package_that_holds_a_file_from_beside_its_recipe_is_unchanged() {
    let sandbox = released();
    sandbox.publish("upstream", "base", "1", "x");
    sandbox
        .ok("repack build recipes/tool --output-dir prod")
        .says("unchanged")
        .says("holds more than its recipe needs")
        .says("info/recipe/notes.txt");
    sandbox
        .ok("repack build recipes/tool --locked prod/linux-64/tool-1-0.conda --output-dir again");
    assert_eq!(sandbox.packed("again/linux-64/tool-*", "tool.txt"), "1\n");
}

#[test]
fn a_draft_is_up_to_date() {
    released()
        .ok("repack update recipes/kit https://vendor.invalid/kit-1.0.tar.gz --check")
        .says("up to date");
}

#[test]
fn a_limited_token_keeps_its_one_channel() {
    let sandbox = released();
    let (_server, host) =
        sandbox.serve("--channel prod=prod --channel other=original --tokens tokens.json");
    for line in sandbox.read("token-secrets.txt").lines() {
        let (name, secret) = line.split_once(' ').unwrap();
        let header = format!("Authorization: Bearer {secret}");
        let reads = |channel: &str| {
            let path = format!("/{channel}/linux-64/tool-1-0.conda");
            http::get(&host, &path, &[&header]).status == 200
        };
        assert!(reads("prod"), "{name}");
        assert_eq!(reads("other"), name == "admin");
    }
}
