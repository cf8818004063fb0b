//! What the newer CEPs ask of a channel's index.

use serde_json::{Value, json};

use crate::support::Sandbox;
use crate::support::fixtures::package_with;

const REPODATA: &str = "channel/linux-64/repodata.json";

/// Puts `NAME-1-0.conda` into the channel's folder.
fn place(sandbox: &Sandbox, name: &str, fields: Value, run_exports: Value) {
    let package = package_with(
        name,
        "1",
        "x",
        fields,
        ("info/run_exports.json", run_exports),
    );
    sandbox.write(&format!("channel/linux-64/{name}-1-0.conda"), package);
}

#[test]
fn channeldata_says_what_an_installation_involves() {
    let sandbox = Sandbox::new().with("SOURCE_DATE_EPOCH", 1_700_000_000);
    let script =
        "mkdir -p $PREFIX/etc/conda/activate.d; echo $PREFIX > $PREFIX/etc/conda/activate.d/a.sh";
    sandbox.recipe(
        "a",
        &format!("build: {{script: '{script}'}}\nabout: {{description: Long.}}"),
    );
    sandbox.write("a/post-link.sh", "true");
    sandbox.ok("repack build a");
    let expected = json!({
        "version": "1.0", "subdirs": ["linux-64"], "run_exports": {}, "timestamp": 1_700_000_000, "description": "Long.",
        "activate.d": true, "deactivate.d": false, "text_prefix": true, "binary_prefix": false,
        "pre_link": false, "post_link": true, "pre_unlink": false,
    });
    assert_eq!(
        sandbox.json("channel/channeldata.json")["packages"]["a"],
        expected
    );
}

#[test]
fn run_exports_may_be_a_list_and_may_be_corrected() {
    let sandbox = Sandbox::new();
    place(&sandbox, "a", json!({}), json!(["a >=1"]));
    sandbox.recipe("user", "requirements: {host: [a]}");
    let depends = || {
        sandbox.ok("repack index channel; repack verify channel");
        sandbox.ok("repack render user --solve --json").json()[0]["depends"].clone()
    };
    assert_eq!(depends(), json!(["a >=1"]));

    let corrected = json!({"a-1-0.conda": {"run_exports": {"weak": ["a 1.*"]}}});
    let instructions = json!({"patch_instructions_version": 2, "packages.conda": corrected});
    sandbox.write(
        "channel/linux-64/patch_instructions.json",
        instructions.to_string(),
    );
    sandbox.ok("repack index channel; repack verify channel");
    assert_eq!(
        sandbox.json("channel/linux-64/run_exports.json")["packages.conda"],
        corrected
    );
    assert_eq!(
        sandbox.json(REPODATA)["packages.conda"]["a-1-0.conda"].get("run_exports"),
        None
    );
}
