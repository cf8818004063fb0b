//! Whenever a promotion or a prune is killed, all that is listed is whole, and has what it needs.

use serde_json::Value;

use crate::lifecycle::seed;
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
                repack_package::sha256_of_bytes(fetch(file).body),
                "{file}"
            );
        }
        if let Some(app) = listed.get("app-2-0.conda") {
            assert_eq!(app["depends"][0], "lib 2.*");
            assert!(listed.contains_key("lib-2-0.conda") && listed.contains_key("base-3-0.conda"));
        }
    }
}

/// `command` changes `channel`, which starts as a copy of `start`. Points are seeded, and cover the whole run.
fn kill_throughout(start: &str, command: &str, expected: &str) {
    let sandbox = Sandbox::new();
    seed(&sandbox);
    sandbox.library("lib/killer.so", KILLER, "");
    sandbox.ok("repack index empty");
    let mut random = fastrand::Rng::with_seed(16);
    let mut kills = 0;
    let mut step = 0;
    loop {
        step += random.u32(1..=2);
        sandbox.ok(&format!(
            "rm -rf channel; cp -r {start} channel; repack index channel"
        ));
        let ran = sandbox.run(&format!(
            "KILL_AT={step} LD_PRELOAD=$PWD/lib/killer.so {command}"
        ));
        match ran.code {
            Some(0) => break,
            Some(1 | 2) => panic!("it failed by itself: {}", ran.err),
            _ => {}
        }
        kills += 1;
        assert_sound(&sandbox, "channel");
        sandbox.ok("cp -r channel indexed; repack index indexed");
        assert_sound(&sandbox, "indexed");
        sandbox.ok(&format!("rm -r indexed; {command}; repack verify channel"));
        assert_eq!(sandbox.searched("channel"), expected, "after step {step}");
        let files = sandbox.ok("ls channel/linux-64/*.conda").out;
        assert_eq!(files.lines().count(), expected.split(' ').count());
    }
    assert!(kills > 8, "{kills}");
}

#[test]
fn a_killed_promotion_leaves_a_sound_channel() {
    kill_throughout(
        "empty",
        "repack promote app --from seed --to channel",
        "app-2 base-3 lib-2",
    );
}

#[test]
fn a_killed_prune_leaves_a_sound_channel() {
    kill_throughout(
        "seed",
        "repack prune channel --keep 1",
        "app-2 base-3 lib-2 lib-3",
    );
}
