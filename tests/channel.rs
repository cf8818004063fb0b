//! Indexing, publishing, yanking and verifying. The scenarios that take a `Place` also run on S3.

use std::fs;
use std::io::Write;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{Running, Sandbox, eventually, http};

/// A channel in a folder or a bucket, and the ways to change its files behind repack's back.
pub struct Place<'a> {
    pub sandbox: &'a Sandbox,
    pub location: &'a str,
    /// Copies a file of the sandbox to a key.
    pub put: &'a dyn Fn(&str, &str),
    pub delete: &'a dyn Fn(&str),
}

/// The `.conda` files that the server at `host` lists.
fn served_files(host: &str) -> Vec<String> {
    let reply = http::get(host, "/linux-64/repodata.json", &[]);
    let repodata: Value = serde_json::from_slice(&reply.body).unwrap();
    let packages = repodata["packages.conda"].as_object().unwrap();
    packages.keys().cloned().collect()
}

fn is_running(process: &mut Running) -> bool {
    process.0.try_wait().unwrap().is_none()
}

impl Place<'_> {
    /// Checks that every form of the index agrees with the packages, and gives each listed `NAME-VERSION`.
    pub fn listed(&self) -> Vec<String> {
        self.sandbox.ok(&format!("repack verify {}", self.location));
        let (_server, host) = self.sandbox.serve(self.location);
        let files = served_files(&host);
        files
            .iter()
            .map(|file| file.replace("-0.conda", ""))
            .collect()
    }

    /// The command that publishes `files`.
    pub fn publish(&self, files: &str) -> String {
        format!("repack publish {files} --to {}", self.location)
    }

    /// Makes a package, and gives the command that publishes it.
    pub fn publish_new(&self, name: &str, version: &str) -> String {
        self.publish(&self.sandbox.package("in", name, version, "x"))
    }

    pub fn packages_are_immutable_and_can_be_yanked(&self) {
        let sandbox = self.sandbox;
        let location = self.location;
        let first = sandbox.package("in", "a", "1", "x");
        let other = sandbox.package("other", "a", "1", "y");
        sandbox.ok(&self.publish(&first)).says("added");
        sandbox.ok(&self.publish(&first)).says("unchanged");
        sandbox
            .fails(&self.publish(&other))
            .says("other contents")
            .says("--force");
        sandbox
            .ok(&self.publish(&format!("{other} --force")))
            .says("replaced");
        assert_eq!(self.listed(), ["a-1"]);
        sandbox.ok(&format!(
            "repack yank a-1-0.conda --from {location}; repack index {location}"
        ));
        assert!(self.listed().is_empty());
        sandbox
            .fails(&format!("repack yank b-1-0.conda --from {location}"))
            .says("not in the channel");
        sandbox.ok(&format!(
            "repack unyank linux-64/a-1-0.conda --from {location}"
        ));
        assert_eq!(self.listed(), ["a-1"]);
    }

    pub fn changes_behind_its_back_are_found_and_repaired(&self) {
        let sandbox = self.sandbox;
        let index = format!("repack index {}", self.location);
        let a = sandbox.package("in", "a", "1", "x");
        let b = sandbox.package("in", "b", "1", "x");
        // It has the size and the modification time of the file that it replaces.
        let replacement = sandbox.package("other", "a", "1", "y");
        sandbox.ok(&format!(
            "test $(stat -c%s {a}) = $(stat -c%s {replacement}); touch -r {a} {replacement}"
        ));
        (self.put)(&a, "linux-64/a-1-0.conda");
        (self.put)(&b, "linux-64/b-1-0.conda");
        sandbox.ok(&index).says("2 read");
        sandbox.ok(&index).says("0 read, 0 files written");
        (self.put)(&replacement, "linux-64/a-1-0.conda");
        (self.delete)("linux-64/b-1-0.conda");
        sandbox
            .fails(&format!("repack verify {}", self.location))
            .says("a-1-0.conda: the index has the wrong md5, sha256")
            .says("b-1-0.conda: it is in the index, but not");
        sandbox.ok(&index).says("1 read");
        assert_eq!(self.listed(), ["a-1"]);
        (self.put)(&b, ".repack/state");
        (self.delete)("linux-64/repodata.json");
        sandbox.ok(&index).says("1 read");
        assert_eq!(self.listed(), ["a-1"]);
    }

    pub fn bad_packages_are_named_and_good_ones_published(&self) {
        let sandbox = self.sandbox;
        for name in ["good", "cut", "renamed"] {
            sandbox.package("in", name, "1", "x");
        }
        sandbox.ok("truncate -s 400 in/cut-*; mv in/renamed-1-0.conda in/renamed-2-0.conda");
        sandbox
            .fails(&self.publish("in/*"))
            .says("cut-1-0.conda: it is truncated")
            .says("renamed-2-0.conda: its metadata says");
        assert_eq!(self.listed(), ["good-1"]);
        (self.put)("in/cut-1-0.conda", "linux-64/cut-1-0.conda");
        let later = sandbox.package("in", "later", "1", "x");
        (self.put)(&later, "linux-64/later-1-0.conda");
        sandbox
            .fails(&format!("repack index {}", self.location))
            .says("2 packages listed")
            .says("linux-64/cut-1-0.conda");
    }

    pub fn eight_publishers_and_a_reader(&self) {
        let sandbox = self.sandbox;
        sandbox.ok(&self.publish_new("first", "1"));
        let (_server, host) = sandbox.serve(self.location);
        let mut publishers = Vec::new();
        for version in 0..8 {
            publishers.push(sandbox.start(&self.publish_new("p", &version.to_string())));
        }
        while publishers.iter_mut().any(is_running) {
            for file in served_files(&host) {
                let reply = http::get(&host, &format!("/linux-64/{file}"), &[]);
                assert_eq!(reply.status, 200);
            }
        }
        for publisher in publishers {
            assert!(publisher.succeeds());
        }
        assert_eq!(self.listed().len(), 9);
    }
}

fn in_a_folder(scenario: impl FnOnce(&Place)) {
    let sandbox = &Sandbox::new();
    let put = |file: &str, key: &str| {
        sandbox.ok(&format!(
            "mkdir -p channel/linux-64; cp -p {file} channel/{key}"
        ));
    };
    let delete = |key: &str| {
        sandbox.ok(&format!("rm channel/{key}"));
    };
    scenario(&Place {
        sandbox,
        location: "channel",
        put: &put,
        delete: &delete,
    });
}

#[test]
fn packages_are_immutable_and_can_be_yanked() {
    in_a_folder(|place| place.packages_are_immutable_and_can_be_yanked());
}

#[test]
fn changes_behind_its_back_are_found_and_repaired() {
    in_a_folder(|place| place.changes_behind_its_back_are_found_and_repaired());
}

#[test]
fn bad_packages_are_named_and_good_ones_published() {
    in_a_folder(|place| place.bad_packages_are_named_and_good_ones_published());
}

#[test]
fn eight_publishers_and_a_reader() {
    in_a_folder(|place| place.eight_publishers_and_a_reader());
}

#[test]
fn a_paused_indexer_loses_no_package() {
    in_a_folder(|place| {
        let sandbox = place.sandbox;
        sandbox.package("channel/linux-64", "a", "1", "x");
        // The indexer reads this pipe after it has listed the packages, and waits there.
        let patches = "channel/linux-64/patch_instructions.json";
        sandbox.ok(&format!("mkfifo {patches}"));
        let paused = sandbox.start("repack index channel");
        let mut pipe = fs::File::create(sandbox.path(patches)).unwrap();
        sandbox.ok(&format!("rm {patches}"));
        let second = sandbox.start(&place.publish_new("b", "1"));
        std::thread::sleep(Duration::from_millis(500));
        pipe.write_all(b"{}").unwrap();
        drop(pipe);
        assert!(paused.succeeds());
        assert!(second.succeeds());
        assert_eq!(place.listed(), ["a-1", "b-1"]);
    });
}

#[test]
fn a_kill_right_after_the_first_index_file_changes_is_repaired() {
    in_a_folder(|place| {
        let sandbox = place.sandbox;
        sandbox.ok(&place.publish_new("a", "1"));
        let forms = || {
            [
                "repodata.json",
                "repodata.json.zst",
                "repodata_shards.msgpack.zst",
            ]
            .map(|form| sandbox.bytes(&format!("channel/linux-64/{form}")))
        };
        let before = forms();
        for number in 0..300 {
            sandbox.package("channel/linux-64", &format!("p{number}"), "1", "x");
        }
        let indexer = sandbox.start("repack index channel");
        eventually(|| (forms() != before).then_some(()));
        drop(indexer);
        crate::faults::assert_nothing_listed_is_partial(sandbox, "channel");
        sandbox.ok("repack index channel");
        assert_eq!(place.listed().len(), 301);
    });
}

#[test]
fn adding_one_package_rewrites_only_what_it_touches_and_keeps_old_shards() {
    let sandbox = Sandbox::new();
    sandbox.ok("mkdir channel; repack index channel; test -f channel/noarch/repodata.json");
    for number in 0..20 {
        sandbox.package("channel/linux-64", &format!("p{number}"), "1", "x");
    }
    sandbox.ok("repack index channel; touch channel/linux-64/current_repodata.json");
    sandbox.package("channel/linux-64", "p7", "2", "x");
    // A shard, four forms of the subdir's index, the package's page, the front page and channeldata.
    sandbox
        .ok("repack index channel")
        .says("1 read, 9 files written");
    sandbox.ok("test $(ls channel/linux-64/shards | wc -l) = 21 -a ! -e channel/linux-64/current_repodata.json");
    assert_eq!(
        sandbox.json("channel/channeldata.json")["packages"]["p7"]["version"],
        "2"
    );
}

#[test]
fn index_and_verify_agree_on_where_a_package_may_lie() {
    let sandbox = Sandbox::new();
    let without_subdir = json!({"name": "old", "version": "1", "build": "0", "build_number": 0});
    sandbox.write("info/index.json", without_subdir.to_string());
    sandbox
        .ok("mkdir -p channel/linux-64; tar cjf channel/linux-64/old-1-0.tar.bz2 info/index.json");
    sandbox.ok("repack index channel; repack verify channel");
    assert_eq!(sandbox.listed("channel"), ["old-1-0.tar.bz2"]);

    sandbox.package("channel/noarch", "astray", "1", "x");
    for command in ["repack index channel", "repack verify channel"] {
        sandbox.fails(command).says("it belongs in linux-64");
    }
}

#[test]
fn a_fault_of_the_machine_is_not_remembered_as_a_packages() {
    let sandbox = crate::search::with_libraries();
    sandbox
        .fails("rm channel/.repack/state; TMPDIR=$PWD/absent repack index channel")
        .says("set TMPDIR")
        .omits("damaged");
    sandbox.ok("repack index channel");
    let found = sandbox.ok("repack search channel --library libtwice --json");
    assert_eq!(found.json()[0]["holds"], json!(["libtwice.so.2"]));
}

#[test]
fn patch_instructions_correct_remove_and_revoke() {
    let sandbox = Sandbox::new();
    for name in ["a", "b", "c"] {
        sandbox.package("channel/linux-64", name, "1", "x");
    }
    let instructions = json!({
        "patch_instructions_version": 1,
        "packages": {"a-1-0.tar.bz2": {"depends": ["zlib"], "license": null}},
        "remove": ["b-1-0.conda"],
        "revoke": ["c-1-0.conda"],
    });
    sandbox.write(
        "channel/linux-64/patch_instructions.json",
        instructions.to_string(),
    );
    sandbox.ok("repack index channel; repack verify channel");
    let repodata = sandbox.json("channel/linux-64/repodata.json");
    let corrected = &repodata["packages.conda"]["a-1-0.conda"];
    assert_eq!(corrected["depends"], json!(["zlib"]));
    assert_eq!(corrected.get("license"), None);
    assert_eq!(repodata["removed"], json!(["b-1-0.conda"]));
    let revoked = &repodata["packages.conda"]["c-1-0.conda"];
    assert_eq!(revoked["depends"], json!(["package_has_been_revoked"]));
    let unpatched = sandbox.json("channel/linux-64/repodata_from_packages.json");
    assert_eq!(unpatched["packages.conda"]["a-1-0.conda"]["license"], "MIT");
    sandbox
        .fails("repack unyank b-1-0.conda --from channel")
        .says("the `remove` in linux-64/patch_instructions.json hides it");
    assert!(crate::history::history(&sandbox, "channel").is_empty());
    sandbox
        .fails("echo '{,' > channel/linux-64/patch_instructions.json; repack index channel")
        .says("patch_instructions.json")
        .says("line 1");
}

#[test]
fn a_mirror_lists_the_locked_dependencies_and_names_what_it_leaves_out() {
    let sandbox = Sandbox::new();
    let mut lock = "version: 6\nenvironments: {}\npackages:\n".to_owned();
    for (name, depends) in [("corrected", "[zlib]"), ("plain", "[]")] {
        let file = sandbox.package("in", name, "1", "x");
        let sha256 = sandbox.sha256(&file);
        lock += &format!(
            "- {{conda: ../{file}, subdir: linux-64, sha256: '{sha256}', depends: {depends}}}\n"
        );
    }
    lock += "- {pypi: ./tool, name: tool, version: '1'}\n";
    sandbox.write("project/pixi.lock", lock);
    sandbox
        .ok("repack mirror project/pixi.lock --to copy; repack verify copy")
        .says("tool is not a conda package");
    assert_eq!(
        sandbox.listed("copy"),
        ["corrected-1-0.conda", "plain-1-0.conda"]
    );
    let patches = sandbox.json("copy/linux-64/patch_instructions.json");
    assert_eq!(
        patches["packages.conda"],
        json!({"corrected-1-0.conda": {"depends": ["zlib"]}})
    );
}
