//! Indexing, publishing, yanking and verifying. The scenarios that take a `Place` also run on S3.

use serde_json::{Value, json};

use crate::support::{Sandbox, eventually, http};

/// A channel, and the way to read it as clients do.
pub struct Place<'a> {
    pub sandbox: &'a Sandbox,
    pub location: &'a str,
    /// Puts the file at the first path under the second, or with no file deletes it, behind repack's back.
    pub put: &'a dyn Fn(Option<&str>, &str),
}

impl Place<'_> {
    /// Checks that every form of the index agrees with the packages, and gives the listed names.
    pub fn listed(&self) -> Vec<String> {
        self.sandbox.ok(&format!("repack verify {}", self.location));
        let (_server, host) = self.sandbox.serve(self.location);
        let repodata: Value =
            serde_json::from_slice(&http::get(&host, "/linux-64/repodata.json", &[]).body).unwrap();
        repodata["packages.conda"]
            .as_object()
            .unwrap()
            .keys()
            .map(|file| file.replace("-0.conda", ""))
            .collect()
    }

    fn publish(&self, files: &str) -> String {
        format!("repack publish {files} --to {}", self.location)
    }

    pub fn packages_are_immutable_and_can_be_yanked(&self) {
        let (sandbox, location) = (self.sandbox, self.location);
        let [first, other] = [("in", "x"), ("other", "y")]
            .map(|(folder, contents)| sandbox.package(folder, "a", "1", contents));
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
        let (sandbox, index) = (self.sandbox, format!("repack index {}", self.location));
        let [a, b, replacement] = [("in", "a", "x"), ("in", "b", "x"), ("other", "a", "y")]
            .map(|(folder, name, contents)| sandbox.package(folder, name, "1", contents));
        sandbox.ok(&format!(
            "test $(stat -c%s {a}) = $(stat -c%s {replacement}); touch -r {a} {replacement}"
        ));
        (self.put)(Some(&a), "linux-64/a-1-0.conda");
        (self.put)(Some(&b), "linux-64/b-1-0.conda");
        sandbox.ok(&index).says("2 read");
        sandbox.ok(&index).says("0 read, 0 files written");
        (self.put)(Some(&replacement), "linux-64/a-1-0.conda");
        (self.put)(None, "linux-64/b-1-0.conda");
        sandbox
            .fails(&format!("repack verify {}", self.location))
            .says("a-1-0.conda: the index has the wrong md5, sha256")
            .says("b-1-0.conda: it is in the index, but not");
        sandbox.ok(&index).says("1 read");
        assert_eq!(self.listed(), ["a-1"]);
        (self.put)(Some(&b), ".repack/state");
        (self.put)(None, "linux-64/repodata.json");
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
        (self.put)(Some("in/cut-1-0.conda"), "linux-64/cut-1-0.conda");
        (self.put)(
            Some(&sandbox.package("in", "later", "1", "x")),
            "linux-64/later-1-0.conda",
        );
        sandbox
            .fails(&format!("repack index {}", self.location))
            .says("2 packages listed")
            .says("linux-64/cut-1-0.conda");
    }

    pub fn eight_publishers_and_a_reader(&self) {
        let sandbox = self.sandbox;
        sandbox.ok(&self.publish(&sandbox.package("in", "first", "1", "x")));
        let (_server, host) = sandbox.serve(self.location);
        let mut publishers = Vec::from_iter((0..8).map(|number| {
            sandbox.start(&self.publish(&sandbox.package("in", "p", &number.to_string(), "x")))
        }));
        while publishers
            .iter_mut()
            .any(|publisher| publisher.0.try_wait().unwrap().is_none())
        {
            let repodata: Value =
                serde_json::from_slice(&http::get(&host, "/linux-64/repodata.json", &[]).body)
                    .unwrap();
            for file in repodata["packages.conda"].as_object().unwrap().keys() {
                assert_eq!(
                    http::get(&host, &format!("/linux-64/{file}"), &[]).status,
                    200
                );
            }
        }
        assert!(publishers.into_iter().all(|publisher| publisher.succeeds()));
        assert_eq!(self.listed().len(), 9);
    }
}

fn in_a_folder(scenario: impl FnOnce(&Place)) {
    let sandbox = &Sandbox::new();
    let put = |file: Option<&str>, key: &str| {
        drop(
            sandbox.ok(&file.map_or(format!("rm channel/{key}"), |file| {
                format!("mkdir -p channel/linux-64; cp -p {file} channel/{key}")
            })),
        )
    };
    scenario(&Place {
        sandbox,
        location: "channel",
        put: &put,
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
        sandbox.ok("mkfifo channel/linux-64/patch_instructions.json");
        let paused = sandbox.start("repack index channel");
        let mut pipe =
            std::fs::File::create(sandbox.path("channel/linux-64/patch_instructions.json"))
                .unwrap();
        sandbox.ok("rm channel/linux-64/patch_instructions.json");
        let second = sandbox.start(&place.publish(&sandbox.package("in", "b", "1", "x")));
        std::thread::sleep(std::time::Duration::from_millis(500));
        std::io::Write::write_all(&mut pipe, b"{}").unwrap();
        drop(pipe);
        assert!(paused.succeeds() && second.succeeds());
        assert_eq!(place.listed(), ["a-1", "b-1"]);
    });
}

#[test]
fn a_kill_right_after_the_first_index_file_changes_is_repaired() {
    in_a_folder(|place| {
        let sandbox = place.sandbox;
        sandbox.ok(&place.publish(&sandbox.package("in", "a", "1", "x")));
        let forms = || {
            [
                "repodata.json",
                "repodata.json.zst",
                "repodata_shards.msgpack.zst",
            ]
            .map(|form| std::fs::read(sandbox.path("channel/linux-64").join(form)).unwrap())
        };
        let before = forms();
        (0..300).for_each(|number| {
            drop(sandbox.package("channel/linux-64", &format!("p{number}"), "1", "x"))
        });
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
    (0..20).for_each(|number| {
        drop(sandbox.package("channel/linux-64", &format!("p{number}"), "1", "x"))
    });
    sandbox.ok("repack index channel; touch channel/linux-64/current_repodata.json");
    sandbox.package("channel/linux-64", "p7", "2", "x");
    // A shard, four forms of the subdir's index, the package's page, the front page and channeldata.
    sandbox
        .ok("repack index channel")
        .says("1 read, 8 files written");
    sandbox.ok("test $(ls channel/linux-64/shards | wc -l) = 21 -a ! -e channel/linux-64/current_repodata.json");
    assert_eq!(
        sandbox.json("channel/channeldata.json")["packages"]["p7"]["version"],
        "2"
    );
}

#[test]
fn patch_instructions_correct_remove_and_revoke() {
    let sandbox = Sandbox::new();
    for name in ["a", "b", "c"] {
        sandbox.package("channel/linux-64", name, "1", "x");
    }
    let instructions = json!({"patch_instructions_version": 1, "packages": {"a-1-0.tar.bz2": {"depends": ["zlib"], "license": null}}, "remove": ["b-1-0.conda"], "revoke": ["c-1-0.conda"]});
    sandbox.write(
        "channel/linux-64/patch_instructions.json",
        instructions.to_string(),
    );
    sandbox.ok("repack index channel; repack verify channel");
    let repodata = sandbox.json("channel/linux-64/repodata.json");
    let [a, c] = ["a-1-0.conda", "c-1-0.conda"].map(|file| &repodata["packages.conda"][file]);
    assert_eq!(
        json!([
            a["depends"],
            a.get("license").is_some(),
            repodata["removed"],
            c["depends"]
        ]),
        json!([
            ["zlib"],
            false,
            ["b-1-0.conda"],
            ["package_has_been_revoked"]
        ])
    );
    assert_eq!(
        sandbox.json("channel/linux-64/repodata_from_packages.json")["packages.conda"]["a-1-0.conda"]
            ["license"],
        "MIT"
    );
    sandbox
        .fails("echo '{,' > channel/linux-64/patch_instructions.json; repack index channel")
        .says("patch_instructions.json")
        .says("line 1");
}
