//! The lasting record of who changed a channel.

use crate::support::Sandbox;
use crate::support::http::send;

/// `WHO ACTION FILE` for each event.
pub fn history(sandbox: &Sandbox, channel: &str) -> Vec<String> {
    let events = sandbox
        .ok(&format!("repack history {channel} --json"))
        .json();
    let line = |event: &serde_json::Value| {
        let [who, action, key] =
            ["who", "action", "package"].map(|field| event[field].as_str().unwrap());
        format!("{who} {action} {}", key.trim_start_matches("linux-64/"))
    };
    events.as_array().unwrap().iter().map(line).collect()
}

#[test]
fn each_change_is_recorded_with_its_user_or_token() {
    let sandbox = Sandbox::new().with("USER", "builder");
    let token = sandbox.add_token("ci --scope write");
    let sandbox = sandbox.with("REPACK_TOKEN", &token);
    sandbox.recipe("a", "build: {script: touch $PREFIX/a}");
    sandbox.ok("repack build a");
    let (_server, host) = sandbox.serve("channel");
    let b = sandbox.package("in", "b", "1", "x");
    sandbox.ok(&format!(
        "repack publish {b} --to http://{host}; repack publish {b} --to channel
        repack yank b-1-0.conda --from http://{host}; repack unyank b-1-0.conda --from channel
        rm channel/.repack/state; repack index channel"
    ));
    let correct = |patch: &str| {
        let line = format!("PUT /t/{token}/linux-64/b-1-0.conda.corrections");
        send(&host, &line, &[], patch.as_bytes()).status
    };
    assert_eq!(
        [r#"{"depends": 1}"#, "{", r#"{"depends": ["a"]}"#].map(correct),
        [422, 400, 200]
    );
    assert_eq!(sandbox.record("channel", "b")["depends"][0], "a");

    let expected = [
        "builder published a-1.0-0.conda",
        "ci published b-1-0.conda",
        "ci yanked b-1-0.conda",
        "builder unyanked b-1-0.conda",
        "ci corrected b-1-0.conda",
    ];
    assert_eq!(history(&sandbox, "channel"), expected);
    assert_eq!(history(&sandbox, &format!("http://{host}")), expected);
    sandbox
        .ok("repack history channel --json")
        .says(&sandbox.sha256(&b));
    sandbox.ok("repack history channel").says("ci       yanked");
}

#[test]
fn a_place_that_is_no_channel_has_no_history() {
    let sandbox = Sandbox::new();
    sandbox
        .fails("mkdir typo; repack history typo")
        .says("typo is no channel");
    sandbox
        .ok("repack index typo; repack history typo")
        .says("No change is on record");
}
