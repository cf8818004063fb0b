//! What the newer CEPs ask of a channel's index.

use serde_json::{Value, json};

use crate::support::Sandbox;
use crate::support::clients::{CLIENTS, install};
use crate::support::fixtures::package_with;

const REPODATA: &str = "channel/linux-64/repodata.json";

fn install_with_each_client(sandbox: &Sandbox, host: &str, spec: &str) {
    let channel = format!("http://{host}");
    for client in CLIENTS {
        sandbox.ok(&install(sandbox, client, &channel, spec, client));
    }
}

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

fn listed_at(sandbox: &Sandbox, name: &str) -> i64 {
    let record = &sandbox.json(REPODATA)["packages.conda"][format!("{name}-1-0.conda")];
    record["indexed_timestamp"].as_i64().unwrap()
}

#[test]
fn the_time_of_a_first_listing_never_changes() {
    const BUILT: i64 = 1_600_000_000_000;
    let sandbox = Sandbox::new();
    let own_times = json!({"timestamp": BUILT, "indexed_timestamp": BUILT});
    for name in ["adopted", "old", "new"] {
        place(&sandbox, name, own_times.clone(), json!({}));
    }
    let foreign = json!({"packages.conda": {"adopted-1-0.conda": {"indexed_timestamp": BUILT + 5}, "old-1-0.conda": {}}});
    sandbox.write(REPODATA, foreign.to_string());
    let start = jiff::Timestamp::now().as_millisecond();
    sandbox.ok("repack index channel");
    let times = || ["adopted", "old", "new"].map(|name| listed_at(&sandbox, name));
    let first = times();
    assert!(
        first[..2] == [BUILT + 5, BUILT] && first[2] >= start,
        "{first:?}"
    );

    for upset in [
        "rm -r channel/.repack",
        "rm channel/linux-64/repodata*",
        "touch channel/linux-64/*.conda",
        "cp -r channel copy; rm -r channel; mv copy channel",
        "repack yank new-1-0.conda; rm -r channel/.repack; repack unyank new-1-0.conda",
    ] {
        sandbox.ok(&format!(
            "{upset}; repack index channel; repack verify channel"
        ));
        assert_eq!(times(), first, "{upset}");
    }
    place(&sandbox, "old", json!({"timestamp": BUILT}), json!({}));
    sandbox.ok("repack index channel");
    assert!(listed_at(&sandbox, "old") > first[2]);
}

#[test]
fn a_base_url_and_relations_are_set_once_and_kept() {
    let sandbox = Sandbox::new();
    sandbox.package("cdn/linux-64", "a", "1", "x");
    let (_cdn, cdn) = sandbox.serve("cdn");
    for (wrong, cause) in [
        ("--base-url cdn", "base URL"),
        (
            "--base-url https://user:secret@cdn.example.com",
            "no credentials",
        ),
        ("--base-channel conda-forge", "start it with ../"),
        (
            "--base-channel ../a --overrides-channel ../a",
            "both above and below",
        ),
    ] {
        sandbox
            .fails(&format!("repack index channel {wrong}"))
            .says(cause)
            .omits("secret");
    }
    sandbox.ok(&format!(
        "repack index channel --base-url http://{cdn} --overrides-channel ../upstream"
    ));
    sandbox.ok("repack publish cdn/linux-64/a-1-0.conda --to channel; rm -r channel/.repack; repack index channel");
    let repodata = sandbox.json(REPODATA);
    let info = json!({"subdir": "linux-64", "base_url": format!("http://{cdn}/linux-64/"), "channel_relations": {"overrides": "../upstream"}});
    assert_eq!(
        (&repodata["info"], &repodata["repodata_version"]),
        (&info, &json!(2))
    );

    sandbox.ok("repack index channel --overrides-channel ''; mv channel/linux-64/a-1-0.conda .");
    let (_server, host) = sandbox.serve("channel");
    install_with_each_client(&sandbox, &host, "a");
    sandbox.ok("repack index channel --base-url ''");
    assert_eq!(
        sandbox.json(REPODATA)["info"],
        json!({"subdir": "linux-64"})
    );
}

#[test]
fn an_entry_that_old_clients_cannot_read_is_kept_from_them() {
    let sandbox = Sandbox::new();
    place(
        &sandbox,
        "plain",
        json!({"depends": ["lib[version='>=1']"]}),
        json!({}),
    );
    place(&sandbox, "lib", json!({}), json!({}));
    let depends = json!(["plain >=1", "absent[when='__win']"]);
    place(
        &sandbox,
        "new",
        json!({"schema_version": 3, "depends": depends}),
        json!({}),
    );
    sandbox.ok("repack index channel; repack verify channel");
    assert_eq!(
        sandbox.listed("channel"),
        ["lib-1-0.conda", "plain-1-0.conda"]
    );
    let repodata = sandbox.json(REPODATA);
    let entry = &repodata["v3"]["conda"]["new-1-0"];
    assert_eq!(
        entry["depends"],
        json!(["plain[version=\">=1\"]", "absent[when=\"__win\"]"])
    );
    sandbox.ok("rm -r channel/.repack; repack index channel");
    assert_eq!(sandbox.json(REPODATA), repodata);

    let (_server, host) = sandbox.serve("channel");
    install_with_each_client(&sandbox, &host, "lib");
    // repack's own solver reads `v3`, here through the shards.
    sandbox.recipe(
        "user",
        "requirements: {host: [new]}\nbuild: {script: test -f $PREFIX/share/lib.txt}",
    );
    sandbox.ok(&format!(
        "repack build user --output-dir other -c http://{host}"
    ));
}
