//! Promoting, removing and pruning. The scenarios take the places of `dev` and `prod`, and also run on S3.

use serde_json::json;

use crate::history::history;
use crate::support::Sandbox;
use crate::support::http::{get, send};

/// The folder `seed`, where `app` 2 needs `lib` 2 only because of a correction.
pub fn seed(sandbox: &Sandbox) {
    for version in ["1", "2", "3"] {
        sandbox.package_needing("seed/linux-64", "lib", version, &["base", "python >=3"]);
        sandbox.package("seed/linux-64", "base", version, version);
    }
    sandbox.package_needing("seed/linux-64", "app", "1", &["lib 1.*"]);
    sandbox.package_needing("seed/linux-64", "app", "2", &["lib"]);
    let correction = json!({"depends": ["lib 2.*"], "run_exports": {"weak": ["app"]}});
    let patches =
        json!({"patch_instructions_version": 2, "packages.conda": {"app-2-0.conda": correction}});
    sandbox.write("seed/linux-64/patch_instructions.json", patches.to_string());
    sandbox.ok("repack index seed");
}

pub const EVERY_FILE: &str = "$(ls seed/linux-64/*.conda)";

pub fn a_life(sandbox: &Sandbox, dev: &str, prod: &str) {
    seed(sandbox);
    sandbox.ok(&format!(
        "repack promote {EVERY_FILE} --from seed --to {dev}"
    ));
    let promote = |arguments: &str| format!("repack promote {arguments} --from {dev} --to {prod}");
    let planned = sandbox.ok(&promote("app --dry-run")).out;
    let keys = Vec::from_iter(planned.lines().map(|line| line.split(' ').next().unwrap()));
    assert_eq!(
        keys,
        ["base-3", "lib-2", "app-2"].map(|stem| format!("linux-64/{stem}-0.conda"))
    );
    sandbox.ok(&promote("app")).says("added linux-64/app-2");
    sandbox.ok(&promote("app")).omits("added");
    assert_eq!(sandbox.searched(prod), "app-2 base-3 lib-2");
    sandbox.fails(&promote("app=3")).says("no package matches");

    // The bytes and the corrections are still those of the seed.
    sandbox.ok(&format!(
        "repack promote app --from {prod} --to copy; cmp {{seed,copy}}/linux-64/app-2-0.conda; repack verify copy"
    ));
    assert_eq!(sandbox.record("copy", "app")["depends"], json!(["lib 2.*"]));
    let run_exports = sandbox.json("copy/linux-64/run_exports.json");
    assert_eq!(
        run_exports["packages.conda"]["app-2-0.conda"]["run_exports"]["weak"][0],
        "app"
    );

    let other = sandbox.package("other", "app", "1", "other bytes");
    sandbox.ok(&format!("repack publish {other} --to {prod}"));
    sandbox.fails(&promote("app=1")).says("other contents");
    assert_eq!(sandbox.searched(prod), "app-1 app-2 base-3 lib-2");
    sandbox.ok(&promote("app=1 --force")).says("replaced");
    sandbox.ok(&format!("repack yank lib-1-0.conda --from {prod}"));
    sandbox
        .fails(&promote("app=1"))
        .says("lib-1-0.conda is yanked");

    let remove = |files: &str| format!("repack remove {files} --from {prod}");
    sandbox
        .fails(&remove("lib-2-0.conda absent-1-0.conda"))
        .says("not in the channel");
    sandbox
        .ok(&remove("lib-1-0.conda linux-64/lib-2-0.conda"))
        .says("app-2-0.conda needs `lib 2.*`");
    assert_eq!(sandbox.searched(prod), "app-1 app-2 base-3");
    sandbox.ok(&promote("lib=1")).says("added");
    assert_eq!(sandbox.searched(prod), "app-1 app-2 base-3 lib-1");
    assert!(history(sandbox, prod).contains(&"ci removed lib-2-0.conda".to_owned()));

    sandbox.write(
        "list.txt",
        "@EXPLICIT\nhttps://example.com/dev/linux-64/base-1-0.conda\n",
    );
    let prune = format!("repack prune {dev} --keep 1 --protect list.txt");
    let size = |stem| sandbox.size(&format!("seed/linux-64/{stem}-0.conda"));
    let bytes: u64 = ["app-1", "lib-1", "base-2"].map(size).iter().sum();
    let shown = sandbox
        .ok(&format!("{prune} --dry-run"))
        .says(&format!("({bytes} bytes)"));
    assert_eq!(sandbox.ok(&prune).says("removed 3 of 8").out, shown.out);
    assert_eq!(sandbox.searched(dev), "app-2 base-1 base-3 lib-2 lib-3");
    sandbox
        .ok(&prune)
        .says("removed 0 of 5")
        .says("would then free");
}

/// Follows [`a_life`].
pub fn an_afterlife(sandbox: &Sandbox, dev: &str) {
    let trash = |options: &str| sandbox.ok(&format!("repack trash {dev} {options}"));
    assert_eq!(trash("--json").json().as_array().unwrap().len(), 3);
    let restore = |files: &str| format!("repack restore {files} --in {dev}");
    sandbox
        .fails(&restore("app-1-0.conda absent-1-0.conda"))
        .says("not in the trash");
    sandbox
        .ok(&restore("app-1-0.conda"))
        .says("needs `lib 1.*`");
    sandbox
        .ok(&restore("app-1-0.conda linux-64/lib-1-0.conda"))
        .says("unchanged");
    assert_eq!(
        sandbox.searched(dev),
        "app-1 app-2 base-1 base-3 lib-1 lib-2 lib-3"
    );

    // A yank and corrections come back too.
    sandbox.ok(&format!(
        "repack yank app-2-0.conda --from {dev}; repack remove app-2-0.conda --from {dev}"
    ));
    sandbox
        .ok(&restore("app-2-0.conda"))
        .says("which is yanked");
    sandbox.ok(&format!(
        "repack unyank app-2-0.conda --from {dev}; repack promote app --from {dev} --to again; cmp {{seed,again}}/linux-64/app-2-0.conda"
    ));
    assert_eq!(
        sandbox.record("again", "app")["depends"],
        json!(["lib 2.*"])
    );

    trash("--empty --older-than 1h").says("deleted for good 0 packages");
    trash("--empty")
        .says("base-2-0.conda")
        .says("deleted for good 1 package");
    sandbox
        .fails(&restore("base-2-0.conda"))
        .says("not in the trash");
    let events = history(sandbox, dev);
    assert_eq!(events.last().unwrap(), "ci purged base-2-0.conda");
    assert!(events.contains(&"ci restored lib-1-0.conda".to_owned()));
}

#[test]
fn a_life_in_folders() {
    let sandbox = Sandbox::new().with("USER", "ci");
    a_life(&sandbox, "dev", "prod");
    an_afterlife(&sandbox, "dev");
    sandbox
        .ok("repack verify dev; repack verify prod")
        .says("7 packages");
    sandbox
        .fails("repack prune seed/linux-64 --keep 1")
        .says("no noarch/repodata.json");
    for slip in [
        "localhost:8000/prod",
        "http:/localhost/prod",
        "conda.example.com/prod",
        "prod/linux-64",
    ] {
        sandbox.fails(&format!("repack promote app --from dev --to {slip}"));
        sandbox.fails(&format!("repack publish other/* --to {slip}"));
    }
    sandbox.run("repack prune dev --keep 0").exits(2);
    sandbox.fails("repack prune seed --keep 1 --protect absent.lock");
    sandbox.write("seed/linux-64/base-3-0.conda", "damaged");
    sandbox
        .fails("repack promote app --from seed --to new")
        .says("base-3-0.conda");
    assert_eq!(sandbox.searched("new"), "");
}

#[test]
fn a_life_in_one_server_downloads_nothing() {
    let sandbox = Sandbox::new();
    sandbox.ok("mkdir dev prod");
    let token = sandbox.add_token("ci --scope write");
    let sandbox = sandbox.with("REPACK_TOKEN", &token);
    let (_server, host) = sandbox.serve(crate::several_channels::BOTH);
    a_life(
        &sandbox,
        &format!("http://{host}/dev"),
        &format!("http://{host}/prod"),
    );
    sandbox.ok("repack verify dev; repack verify prod");
    assert_eq!(
        sandbox
            .ok("grep -c 'GET /dev/.*conda ' serve.log || true")
            .out,
        "0\n"
    );
    an_afterlife(&sandbox, &format!("http://{host}/dev"));
    sandbox
        .ok("repack history prod")
        .says("app-2-0.conda from dev");

    sandbox
        .fails(&format!(
            "repack promote app --from dev --to http://{host}/prdo --dry-run"
        ))
        .says("no such channel");
    sandbox.ok(&format!(
        "repack mirror base -c http://{host}/dev --to by-variable"
    ));
    sandbox.ok(&format!(
        "repack mirror base -c http://{host}/t/{token}/dev --to by-url"
    ));
    assert_eq!(
        sandbox.ok("stat -c%a home/.cache/repack/repodata").out,
        "700\n"
    );

    let limited = sandbox.add_token("limited --scope write --channel prod");
    let post = |secret: &str, key: &str| {
        let sha256 = sandbox.sha256("dev/linux-64/lib-3-0.conda");
        let body = json!({"from": "dev", "packages": [{"key": key, "sha256": sha256}]});
        send(
            &host,
            &format!("POST /t/{secret}/prod/promote"),
            &[],
            body.to_string().as_bytes(),
        )
        .status
    };
    assert_eq!(post(&limited, "linux-64/lib-3-0.conda"), 404);
    assert_eq!(post(&token, "../dev/linux-64/lib-3-0.conda"), 404);
    assert_eq!(post(&token, "linux-64/lib-2-0.conda"), 422);
    assert_eq!(post(&token, "linux-64/lib-3-0.conda"), 200);
    assert_eq!(
        get(&host, &format!("/t/{limited}/dev/history.json"), &[]).status,
        404
    );
}

#[test]
fn a_life_across_two_servers() {
    let sandbox = Sandbox::new();
    sandbox.ok("mkdir dev prod");
    let token = sandbox.add_token("ci --scope write");
    sandbox.write_netrc(&token);
    let (_first, dev) = sandbox.serve("dev --quiet");
    let (_second, prod) = sandbox.serve("prod --quiet");
    a_life(
        &sandbox,
        &format!("http://{dev}"),
        &format!("http://{prod}"),
    );
}

#[test]
fn corrections_leave_with_their_package_unless_they_were_written_by_hand() {
    let sandbox = Sandbox::new();
    seed(&sandbox);
    let other = sandbox.package_needing("other", "app", "2", &["own"]);
    let remove = "repack remove app-2-0.conda --from channel";
    let killed_removal = "mv channel/linux-64/app-2-0.conda{,.yanked}";
    for removal in [remove, killed_removal] {
        sandbox.ok("repack promote app --from seed --to channel");
        assert_eq!(
            sandbox.record("channel", "app")["depends"],
            json!(["lib 2.*"])
        );
        sandbox.ok(&format!("{removal}; repack publish {other} --to channel"));
        assert_eq!(sandbox.record("channel", "app")["depends"], json!(["own"]));
        sandbox.ok(remove);
    }

    let instructions = "seed/linux-64/patch_instructions.json";
    let by_hand = sandbox.read(instructions);
    sandbox.ok("repack remove app-2-0.conda --from seed");
    assert_eq!(sandbox.read(instructions), by_hand);
}

#[test]
fn a_replacement_has_only_its_own_corrections() {
    let sandbox = Sandbox::new();
    seed(&sandbox);
    let other = sandbox.package_needing("other", "app", "2", &["own"]);
    sandbox.ok(&format!("repack publish {other} --to channel"));
    let token = sandbox.add_token("ci --scope write");
    let sandbox = sandbox.with("REPACK_TOKEN", token);
    let (_server, host) = sandbox.serve("channel");
    for to in ["channel".to_owned(), format!("http://{host}")] {
        sandbox.ok(&format!("repack promote app --from seed --to {to} --force"));
        assert_eq!(
            sandbox.record("channel", "app")["depends"],
            json!(["lib 2.*"])
        );
        sandbox.ok(&format!("repack publish {other} --to {to} --force"));
        assert_eq!(sandbox.record("channel", "app")["depends"], json!(["own"]));
    }
}

#[test]
fn a_change_to_what_clients_get_is_announced() {
    let sandbox = Sandbox::new();
    seed(&sandbox);
    let token = sandbox.add_token("ci --scope write");
    let sandbox = sandbox.with("REPACK_TOKEN", token);
    sandbox.ok("repack index channel");
    let (_server, host) = sandbox.serve("channel");
    sandbox.package("upstream/linux-64", "python", "3", "x");
    sandbox.ok("repack index upstream");
    for to in ["channel".to_owned(), format!("http://{host}")] {
        let promote = format!("repack promote app --from seed --to {to}");
        let mirror = format!("repack mirror app -c seed -c upstream --to {to}");
        sandbox.ok(&promote);
        let edit = r"sed -i 's/lib 2\.\*/lib <3/' channel/linux-64/patch_instructions.json; repack index channel";
        let change = "depends loses `lib <3`, depends gains `lib 2.*`";
        sandbox
            .ok(&format!("{edit}; {promote} --dry-run"))
            .says(change);
        sandbox
            .ok(&promote)
            .says(&format!("corrected linux-64/app-2-0.conda: {change}"));
        assert_eq!(sandbox.ok(&format!("{promote} --dry-run")).out, "");
        sandbox.ok(&format!("{edit}; {mirror}")).says(change);

        let publish = format!("repack publish seed/linux-64/lib-2-0.conda --to {to}");
        sandbox.ok("repack yank lib-2-0.conda --from channel");
        sandbox.ok(&publish).says("lib-2-0.conda is yanked");
        sandbox.ok("repack unyank lib-2-0.conda --from channel");
        sandbox.ok(&publish).omits("yanked");
    }

    sandbox.recipe("a", "build: {script: touch $PREFIX/a}");
    sandbox
        .ok("repack build a; repack yank a-1.0-0.conda; repack build a --force")
        .says("a-1.0-0.conda is yanked");
}

#[test]
fn unusable_corrections_leave_the_index_as_it_is() {
    let sandbox = Sandbox::new();
    seed(&sandbox);
    let index = sandbox.read("seed/linux-64/repodata.json");
    for (fields, cause) in [
        (json!({"depends": "lib"}), "line 1"),
        (json!({"version": "9"}), "`version`"),
    ] {
        let patches = json!({"packages.conda": {"app-2-0.conda": fields}});
        sandbox.write("seed/linux-64/patch_instructions.json", patches.to_string());
        sandbox
            .fails("repack index seed")
            .says("patch_instructions.json")
            .says(cause);
        assert_eq!(sandbox.read("seed/linux-64/repodata.json"), index);
    }
}

#[test]
fn corrections_that_a_server_is_sent_wait_for_their_bytes() {
    let sandbox = Sandbox::new();
    sandbox.publish("channel", "a", "1", "old");
    let new = sandbox.package("new", "a", "1", "new");
    let token = sandbox.add_token("ci --scope write");
    let (_server, host) = sandbox.serve("channel");
    let file = format!("PUT /t/{token}/linux-64/a-1-0.conda");
    let correction = format!("{file}.corrections?sha256={}", sandbox.sha256(&new));
    assert_eq!(
        send(&host, &correction, &[], br#"{"depends": ["b"]}"#).status,
        200
    );
    sandbox.ok("repack index channel");
    assert_eq!(sandbox.record("channel", "a")["depends"], json!([]));
    assert_eq!(
        send(
            &host,
            &format!("{file}?force=true"),
            &[],
            &sandbox.bytes(&new)
        )
        .status,
        200
    );
    assert_eq!(sandbox.record("channel", "a")["depends"], json!(["b"]));
}

#[test]
fn verify_names_each_package_whose_dependencies_cannot_be_met() {
    let sandbox = Sandbox::new();
    let add =
        |name, depends: &[&str]| sandbox.package_needing("channel/linux-64", name, "1", depends);
    add("nccl-dev", &["nccl 1 0"]);
    add("on-top", &["nccl-dev"]);
    add("gpu", &["__cuda 12.*", "__glibc >=2.80", "driven"]);
    sandbox.package_needing("upstream/linux-64", "driven", "1", &["__cuda >=13"]);
    sandbox.ok("repack index upstream; repack index channel; repack verify channel");
    sandbox
        .fails("repack verify channel --solve")
        .says("2 packages whose")
        .says("linux-64/nccl-dev-1-0.conda")
        .says("linux-64/on-top-1-0.conda")
        .omits("gpu-1");
    add("nccl", &[]);
    sandbox.package("channel/linux-64", "driven", "2", "x");
    add("old", &["driven 1.*"]);
    sandbox
        .ok("repack index channel; repack verify channel --solve")
        .says("of 6 packages can be met")
        .says("old-1-0.conda needs another channel's version");
}

#[test]
fn specs_are_mirrored_with_all_that_they_need_and_their_corrections() {
    let sandbox = Sandbox::new();
    seed(&sandbox);
    sandbox.package("upstream/linux-64", "python", "3", "x");
    sandbox.package_needing("upstream/linux-64", "pip", "1", &["python"]);
    sandbox.ok("repack index upstream; mkdir copy");
    let token = sandbox.add_token("ci --scope write");
    let sandbox = sandbox.with("REPACK_TOKEN", token);
    let (_server, host) = sandbox.serve("copy");
    let mirror =
        |wanted: &str| format!("repack mirror {wanted} -c seed -c upstream --to http://{host}");
    sandbox.ok(&mirror("app 'base <3'"));
    assert_eq!(
        sandbox.searched("copy"),
        "app-2 base-2 lib-2 pip-1 python-3"
    );
    assert_eq!(sandbox.record("copy", "app")["depends"], json!(["lib 2.*"]));
    sandbox
        .fails(&mirror("app --target-platform win-64"))
        .says("cannot solve for win-64");
    sandbox.fails(&mirror("pixy.lock")).says("No such file");
}

#[test]
fn an_explicit_lists_variables_are_replaced_and_their_secrets_are_not_shown() {
    let sandbox = Sandbox::new();
    sandbox.publish("shelf", "a", "1", "x");
    sandbox.publish("home/own", "b", "1", "x");
    let [a, b] = ["a", "b"].map(|name| sandbox.sha256(&format!("in/{name}-1-0.conda")));
    let list =
        format!("@EXPLICIT\n${{SHELF}}/linux-64/a-1-0.conda#{a}\n~/own/linux-64/b-1-0.conda#{b}\n");
    sandbox.write("env.txt", list);
    sandbox
        .fails("repack mirror env.txt --to copy")
        .says("env.txt:2: the variable SHELF is not set");
    sandbox.ok("SHELF=$PWD/shelf repack mirror env.txt --to copy");
    assert_eq!(sandbox.listed("copy"), ["a-1-0.conda", "b-1-0.conda"]);
    // Only the file names matter here.
    sandbox.ok("repack prune copy --keep 1 --protect env.txt");
    let (_server, host) = sandbox.serve("shelf");
    sandbox.write(
        "env.txt",
        format!(
            "@EXPLICIT\nhttp://{host}/$SITE_TOKEN/linux-64/c-1-0.conda#{}\n",
            "0".repeat(64)
        ),
    );
    sandbox
        .fails("SITE_TOKEN=hunter2x repack mirror env.txt --to copy")
        .says("404")
        .omits("hunter2x");
}

#[test]
fn prune_keeps_the_version_that_clients_get_while_a_newer_one_is_broken() {
    let sandbox = Sandbox::new();
    for (name, version, depends) in [
        ("lib", "1", &[][..]),
        ("lib", "2", &[]),
        ("app", "0", &["lib"]),
        ("app", "1", &["lib"]),
        ("app", "2", &["middle"]),
        ("middle", "1", &["lib >=2"]),
    ] {
        sandbox.package_needing("channel/linux-64", name, version, depends);
    }
    sandbox.ok("repack index channel; repack yank lib-2-0.conda");
    let pruned = sandbox
        .ok("repack prune channel --keep 1 --dry-run -c ./channel")
        .out;
    assert_eq!(
        pruned.split_whitespace().next(),
        Some("linux-64/app-0-0.conda")
    );
    assert_eq!(pruned.lines().count(), 1);
}

#[test]
fn a_mirror_of_another_python_is_announced_and_misleads_no_promotion() {
    let sandbox = Sandbox::new();
    sandbox.package_needing("own", "numpy", "2.6", &["python 3.12.*"]);
    sandbox.package_needing("own", "rich", "1", &["python"]);
    sandbox.package_needing("own", "team", "1", &["numpy 2.6.*", "rich"]);
    sandbox.package_needing("up/linux-64", "python", "3.13", &[]);
    sandbox.package_needing("up/linux-64", "numpy", "2.5", &["python 3.13.*"]);
    sandbox.package_needing("up/linux-64", "cupy", "1", &["numpy"]);
    sandbox
        .ok("repack index up; repack publish own/* --to dev; repack mirror cupy -c ./up --to dev")
        .says("cannot install linux-64/numpy-2.6-0.conda until `python 3.12.*` is mirrored too");
    sandbox.ok("repack promote cupy --from dev --to a; repack promote team --from dev --to b");
    assert_eq!(sandbox.searched("a"), "cupy-1 numpy-2.5 python-3.13");
    assert_eq!(sandbox.searched("b"), "numpy-2.6 rich-1 team-1");
}

#[test]
fn a_mirror_brings_along_the_builds_that_it_would_hide() {
    let sandbox = Sandbox::new();
    sandbox.package_needing("own", "team", "1", &["python 3.12.*"]);
    for (python, ssl) in [("3.12", "1"), ("3.13", "3")] {
        sandbox.package_needing("up/linux-64", "ssl", ssl, &[]);
        sandbox.package_needing("up/linux-64", "python", python, &[&format!("ssl {ssl}.*")]);
    }
    sandbox
        .ok("repack index up; repack publish own/* --to dev; repack mirror python=3.13 -c ./up --to dev")
        .omits("warning");
    assert_eq!(
        sandbox.searched("dev"),
        "python-3.12 python-3.13 ssl-1 ssl-3 team-1"
    );
}
