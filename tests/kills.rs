//! Whenever a change is killed, all that is listed is whole, has what it needs, and is in the history.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::history::history;
use crate::lifecycle::{EVERY_FILE, seed};
use crate::support::Sandbox;
use crate::support::http::get;

/// Ends the process just before its `KILL_AT`th rename or deletion.
const KILLER: &str = r#"
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
static int steps;
static void step(void) { if (__sync_add_and_fetch(&steps, 1) == atoi(getenv("KILL_AT"))) raise(SIGKILL); }
int rename(const char *from, const char *to) { step(); return renameat(AT_FDCWD, from, AT_FDCWD, to); }
int unlink(const char *path) { step(); return unlinkat(AT_FDCWD, path, 0); }
"#;

/// As a client would find it.
pub fn assert_sound(sandbox: &Sandbox, channel: &str) {
    let (_server, host) = sandbox.serve(channel);
    let fetch = |file: &str| get(&host, &format!("/linux-64/{file}"), &[]);
    for form in ["repodata.json", "repodata.json.zst"] {
        let reply = fetch(form);
        if reply.status == 404 {
            continue;
        }
        let bytes = zstd::decode_all(&reply.body[..]).unwrap_or(reply.body);
        let repodata: Value = serde_json::from_slice(&bytes).unwrap();
        let listed = repodata["packages.conda"].as_object().unwrap();
        for (file, record) in listed {
            assert_eq!(
                record["sha256"],
                repack_digest::sha256_of_bytes(fetch(file).body),
                "{file}"
            );
        }
        if let Some(app) = listed.get("app-2-0.conda") {
            assert_eq!(app["depends"][0], "lib 2.*");
            assert!(listed.contains_key("lib-2-0.conda") && listed.contains_key("base-3-0.conda"));
        }
    }
}

/// Each package's bytes are those of its last event, with the corrections that belong to them.
fn assert_true_to_its_packages(sandbox: &Sandbox, channel: &str) {
    let events = sandbox
        .ok(&format!("repack history {channel} --json"))
        .json();
    let mut recorded = BTreeMap::new();
    for event in events.as_array().unwrap() {
        let file = event["package"].as_str().unwrap().replace("linux-64/", "");
        match event["action"].as_str().unwrap() {
            "published" | "promoted" | "restored" => recorded.insert(file, event["sha256"].clone()),
            "removed" => recorded.remove(&file),
            _ => None,
        };
    }
    let mut listed = BTreeMap::new();
    for file in sandbox.listed(channel) {
        let sha256 = sandbox.sha256(&format!("{channel}/linux-64/{file}"));
        if file == "app-2-0.conda" {
            let is_corrected = sha256 == sandbox.sha256("seed/linux-64/app-2-0.conda");
            let repodata = sandbox.json(&format!("{channel}/linux-64/repodata.json"));
            let depends = &repodata["packages.conda"][&file]["depends"][0];
            assert_eq!(depends, if is_corrected { "lib 2.*" } else { "own" });
        }
        listed.insert(file, Value::from(sha256));
    }
    assert_eq!(recorded, listed);
}

/// `command` changes `channel`, which starts as what `prepare` makes of `start`. Points are seeded, and cover the whole run.
fn kill_throughout(prepare: &str, command: &str, expected: &str) {
    let sandbox = Sandbox::new();
    seed(&sandbox);
    sandbox.package_needing("other", "app", "2", &["own"]);
    sandbox.library("lib/killer.so", KILLER, "");
    sandbox.ok(prepare);
    let reset = "rm -rf channel; cp -r start channel; repack index channel";
    sandbox.ok(&format!("{reset}; {command}"));
    let whole_history = history(&sandbox, "channel");
    let mut random = fastrand::Rng::with_seed(16);
    let mut kills = 0;
    let mut step = 0;
    loop {
        step += random.u32(1..=2);
        sandbox.ok(reset);
        let ran = sandbox.run(&format!(
            "KILL_AT={step} LD_PRELOAD=$PWD/lib/killer.so {command}"
        ));
        match ran.code {
            Some(0) => break,
            Some(1 | 2) => panic!("it failed by itself: {}", ran.err),
            _ => {}
        }
        kills += 1;
        // New bytes cannot take a name at the very moment at which the index changes.
        let replaces = command.contains("--force");
        if !replaces {
            assert_sound(&sandbox, "channel");
        }
        sandbox.ok("cp -r channel indexed; repack index indexed");
        assert_true_to_its_packages(&sandbox, "indexed");
        if !replaces {
            assert_sound(&sandbox, "indexed");
        }
        sandbox.ok(&format!("rm -r indexed; {command}; repack verify channel"));
        assert_eq!(sandbox.searched("channel"), expected, "after step {step}");
        assert_eq!(
            history(&sandbox, "channel"),
            whole_history,
            "after step {step}"
        );
        assert_true_to_its_packages(&sandbox, "channel");
        let files = sandbox.ok("ls channel/linux-64/*.conda").out;
        assert_eq!(files.lines().count(), expected.split(' ').count());
    }
    assert!(kills > 8, "{kills}");
}

const PROMOTE_APP: &str = "repack promote app --from seed --to start";

#[test]
fn a_killed_promotion_leaves_a_sound_channel() {
    kill_throughout(
        "repack index start",
        "repack promote app --from seed --to channel",
        "app-2 base-3 lib-2",
    );
}

#[test]
fn a_killed_prune_leaves_a_sound_channel() {
    kill_throughout(
        &format!("repack promote {EVERY_FILE} --from seed --to start"),
        "repack prune channel --keep 1",
        "app-2 base-3 lib-2 lib-3",
    );
}

#[test]
fn a_killed_replacement_leaves_the_corrections_with_their_bytes() {
    kill_throughout(
        PROMOTE_APP,
        "repack publish other/app-2-0.conda --to channel --force",
        "app-2 base-3 lib-2",
    );
}

#[test]
fn a_killed_restore_is_completed_by_its_repeat() {
    kill_throughout(
        &format!("{PROMOTE_APP}; repack remove app-2-0.conda lib-2-0.conda --from start"),
        "repack restore lib-2-0.conda app-2-0.conda --in channel",
        "app-2 base-3 lib-2",
    );
}
