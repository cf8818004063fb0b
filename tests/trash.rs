//! What leaves a channel stays in its trash. `lifecycle` has the part that runs on every kind of channel.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::lifecycle::seed;
use crate::support::Sandbox;
use crate::support::http::{get, proxy};

#[test]
fn every_version_of_a_name_can_be_brought_back() {
    let sandbox = Sandbox::new();
    let [first, second, third] =
        ["1", "2", "3"].map(|bytes| sandbox.package(bytes, "a", "1", bytes));
    sandbox.ok(&format!(
        "repack publish {first} --to channel; repack publish {second} --to channel --force
        repack remove a-1-0.conda --from channel; repack publish {third} --to channel"
    ));
    let restore = "repack restore --in channel a-1-0.conda";
    sandbox.fails(restore).says("other contents");
    let is_in_channel = |file: &str| {
        sandbox.ok(&format!(
            "cmp {file} channel/linux-64/a-1-0.conda; repack verify channel"
        ))
    };
    sandbox.ok(&format!("{restore} --force"));
    is_in_channel(&second);
    for file in [first, third] {
        sandbox.ok(&format!("{restore}#{:.8} --force", sandbox.sha256(&file)));
        is_in_channel(&file);
    }
    sandbox.ok("repack trash channel").says("holds 2 packages");
}

#[test]
fn a_linked_or_damaged_package_goes_to_the_trash_too() {
    let sandbox = Sandbox::new();
    let original = sandbox.package("elsewhere", "a", "1", "x");
    sandbox.write("channel/linux-64/b-1-0.conda", "damaged");
    sandbox.ok(&format!(
        "ln -s ../../{original} channel/linux-64; repack remove a-1-0.conda b-1-0.conda --from channel
        rm {original}; repack verify channel; repack restore a-1-0.conda --in channel; repack verify channel"
    ));
    assert_eq!(sandbox.searched("channel"), "a-1");
}

#[test]
fn a_users_file_in_the_trash_is_left_alone() {
    let sandbox = Sandbox::new();
    sandbox.publish("channel", "a", "1", "x");
    let own = "channel/.repack/trash/linux-64/notes.txt";
    sandbox.write(own, "mine");
    sandbox.ok("repack remove a-1-0.conda --from channel && repack trash channel --empty");
    sandbox.ok("repack verify channel");
    assert_eq!(sandbox.read(own), "mine");
}

#[test]
fn a_repeated_yank_is_one_event() {
    let sandbox = Sandbox::new();
    sandbox.publish("channel", "a", "1", "x");
    sandbox.ok("repack yank a-1-0.conda && repack yank a-1-0.conda");
    let history = sandbox.ok("repack history channel").out;
    assert_eq!(history.matches("yanked").count(), 1, "{history}");
}

#[test]
fn verify_names_a_python_that_no_pip_suits() {
    let sandbox = Sandbox::new();
    sandbox.package("channel/linux-64", "python", "3.9", "x");
    sandbox.package("channel/linux-64", "python", "3.12", "x");
    sandbox.package_needing("channel/linux-64", "pip", "26", &["python >=3.10"]);
    sandbox
        .ok("repack index channel && repack verify channel --solve")
        .says("python-3.9-0.conda cannot be installed with pip")
        .omits("python-3.12");
}

#[test]
fn the_trash_is_never_served() {
    let sandbox = Sandbox::new();
    sandbox.publish("channel", "a", "1", "x");
    sandbox.ok("repack remove a-1-0.conda --from channel");
    let kept = sandbox.ok("cd channel; find .repack/trash -type f").out;
    assert_eq!(kept.lines().count(), 2);
    let (_server, host) = sandbox.serve("channel");
    for key in kept.lines().chain(["linux-64/a-1-0.conda"]) {
        assert_eq!(get(&host, &format!("/{key}"), &[]).status, 404, "{key}");
    }
    sandbox
        .fails(&format!("repack trash http://{host} --empty"))
        .says("401");
}

#[test]
fn verify_reads_all_that_a_channel_stores() {
    let sandbox = Sandbox::new();
    seed(&sandbox);
    sandbox.ok("repack remove base-1-0.conda --from seed; repack verify seed");
    let files = sandbox.ok("cd seed; find .repack/{history,trash,state} channeldata.json linux-64/*.{json,zst} -type f").out;
    assert_eq!(files.lines().count(), 12, "{files}");
    for key in files.lines() {
        sandbox.ok(&format!(
            "rm -rf copy; cp -r seed copy; echo damaged >copy/{key}"
        ));
        sandbox.fails("repack verify copy").says(key);
    }
}

#[test]
fn prune_plans_again_if_the_channel_has_changed() {
    let sandbox = Sandbox::new();
    for name in ["lib", "tool", "other"] {
        sandbox.publish("channel", name, "1", "x");
        sandbox.publish("channel", name, "2", "x");
    }
    let app = sandbox.package_needing("in", "app", "1", &["lib 1.*"]);
    let token = sandbox.add_token("ci --scope write");
    let sandbox = sandbox.with("REPACK_TOKEN", token);
    let (_server, host) = sandbox.serve("channel");
    let meanwhile = std::sync::Mutex::new(sandbox.command(&format!(
        "repack publish {app} --to channel; repack yank tool-2-0.conda --from channel"
    )));
    let has_happened = AtomicBool::new(false);
    let relay = proxy(host, move |request| {
        if request.starts_with("POST ") && !has_happened.swap(true, Ordering::SeqCst) {
            assert!(meanwhile.lock().unwrap().output().unwrap().status.success());
        }
    });
    sandbox
        .ok(&format!("repack prune {relay} --keep 1"))
        .says("made again")
        .says("removed 1 of 7");
    assert_eq!(
        sandbox.searched("channel"),
        "app-1 lib-1 lib-2 other-2 tool-1"
    );
}

#[test]
fn prune_stops_at_a_lock_file_that_names_nothing() {
    let sandbox = Sandbox::new();
    seed(&sandbox);
    sandbox.write("empty.txt", "# platform: linux-64\n@EXPLICIT\n");
    sandbox
        .fails("repack prune seed --keep 1 --protect empty.txt")
        .says("empty.txt names no conda package");
    assert_eq!(sandbox.listed("seed").len(), 8);
}

#[test]
fn prune_keeps_what_is_needed_through_another_channel() {
    let sandbox = Sandbox::new();
    for version in ["1", "2", "3"] {
        sandbox.package("channel/linux-64", "lib", version, "x");
    }
    sandbox.package_needing("channel/linux-64", "app", "1", &["middle"]);
    sandbox.package_needing("base/linux-64", "middle", "1", &["lib 1.*"]);
    sandbox.package_needing("upstream/linux-64", "middle", "1", &["lib 2.*"]);
    sandbox.ok("repack index base; repack index upstream; repack index channel");
    let pruned = |channel: &str| {
        let planned = sandbox
            .ok(&format!("repack prune {channel} --keep 1 --dry-run"))
            .out;
        planned.split(' ').next().unwrap().to_owned()
    };
    assert_eq!(pruned("channel"), "linux-64/lib-1-0.conda");
    assert_eq!(pruned("channel -c base"), "linux-64/lib-2-0.conda");
    sandbox.ok("repack index channel --base-channel ../base");
    let (_server, host) = sandbox.serve("--channel channel=channel --channel base=base");
    for channel in ["channel", &format!("http://{host}/channel")] {
        assert_eq!(pruned(channel), "linux-64/lib-2-0.conda");
    }
    sandbox
        .fails("rm -r base; repack prune channel --keep 1")
        .says("nothing was removed");
    assert_eq!(sandbox.listed("channel").len(), 4);
}
