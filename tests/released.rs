//! The two promises: what the first release stored still opens, and its flags and JSON still hold.

use std::fs;

use serde_json::Value;

use crate::support::clients::install;
use crate::support::{Sandbox, http, project};

const PACKAGES: [&str; 9] = [
    "linux-64/drafted-1.0-0",
    "linux-64/kit-1.0-h72dcae8_0",
    "linux-64/letter-2.0-h3b39747_3",
    "linux-64/letter-2.0-hfb759d1_3",
    "linux-64/letter-dev-2.0-h3b39747_3",
    "linux-64/letter-dev-2.0-hfb759d1_3",
    "linux-64/words-1.0-0",
    "linux-64/words-1.1-0",
    "noarch/stamp-0.3-h4616a5c_0",
];

/// A copy of `tests/released`, under its settings file. `original` is a second copy of the channel.
fn released() -> Sandbox {
    let sandbox = Sandbox::new().with("REPACK_CONFIG", "settings.yaml");
    let fixtures = project("tests/released");
    sandbox.ok(&format!(
        "cp -r '{}'/. .; cp -r channel original",
        fixtures.display()
    ));
    sandbox
}

/// `new` may have more fields than `old`, at any depth, and nothing else may differ.
#[track_caller]
fn assert_keeps(old: &Value, new: &Value, place: &str) {
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => {
            for (key, value) in old {
                assert!(new.contains_key(key), "{place}.{key} is gone");
                assert_keeps(value, &new[key], &format!("{place}.{key}"));
            }
        }
        (Value::Array(old), Value::Array(new)) => {
            assert_eq!(old.len(), new.len(), "the length of {place}");
            for (index, value) in old.iter().enumerate() {
                assert_keeps(value, &new[index], &format!("{place}[{index}]"));
            }
        }
        _ => assert_eq!(old, new, "{place}"),
    }
}

/// The channel has the packages that it had, byte for byte, and says the same of them.
#[track_caller]
fn assert_channel_is_as_released(sandbox: &Sandbox) {
    for package in PACKAGES {
        sandbox.ok(&format!(
            "cmp original/{package}.conda channel/{package}.conda"
        ));
    }
    assert_eq!(sandbox.listed("channel"), sandbox.listed("original"));
    for file in [
        "linux-64/repodata.json",
        "linux-64/run_exports.json",
        "noarch/repodata.json",
        "channeldata.json",
    ] {
        let old = sandbox.json(&format!("original/{file}"));
        let new = sandbox.json(&format!("channel/{file}"));
        assert_keeps(&old, &new, file);
    }
    sandbox.ok("repack verify channel").says("9 packages");
}

#[test]
fn every_command_and_flag_is_still_accepted() {
    let sandbox = Sandbox::new();
    // `--help` stops a command from running, but only once all that precedes it has been accepted.
    sandbox.run("repack build --no-such-flag --help").exits(2);
    sandbox
        .run("repack build --compression none --help")
        .exits(2);
    let calls = fs::read_to_string(project("tests/released/calls.txt")).unwrap();
    for call in calls.lines() {
        let ran = sandbox.run(&format!("repack {call} --help"));
        assert_eq!(ran.code, Some(0), "repack {call}\n{}", ran.err);
    }
}

#[test]
fn render_keeps_every_field() {
    let sandbox = released();
    for (flags, file) in [("", "render.json"), ("--solve", "render-solve.json")] {
        let old = sandbox.json(&format!("json/{file}"));
        let new = sandbox
            .ok(&format!("repack render recipes --strict --json {flags}"))
            .json();
        assert_keeps(&old, &new, file);
    }
}

#[test]
fn inspect_keeps_every_field() {
    let sandbox = released();
    for package in PACKAGES {
        let name = repack_audit::name_of(package);
        let old = sandbox.json(&format!("json/inspect/{name}.json"));
        let new = sandbox
            .ok(&format!(
                "repack inspect channel/{package}.conda --json --audit"
            ))
            .json();
        assert_keeps(&old, &new, name);
    }
}

#[test]
fn the_packages_verify_and_pass_their_tests() {
    let sandbox = released();
    for package in PACKAGES {
        sandbox.ok(&format!("repack verify channel/{package}.conda"));
    }
    for pattern in [
        "kit-*",
        "letter-2.0-h3b*",
        "letter-dev-2.0-hfb*",
        "words-1.1-*",
        "stamp-*",
    ] {
        sandbox
            .ok(&format!("repack test channel/*/{pattern}"))
            .says("test scripts passed");
    }
    // Only the mirror in the settings leads to this archive, and they also place the cache.
    sandbox
        .ok("repack verify channel/*/kit-* --source")
        .says("the vendor's: 1 file");
    sandbox.ok("repack cache").says("old-cache");
}

#[test]
fn the_channel_verifies_and_indexes_to_what_it_was() {
    let sandbox = released();
    assert_channel_is_as_released(&sandbox);
    sandbox.ok("repack index channel");
    assert_channel_is_as_released(&sandbox);
    sandbox.ok("rm channel/*/*.json channel/channeldata.json; repack index channel");
    assert_channel_is_as_released(&sandbox);

    let yanked = "words-1.0-0.conda".to_owned();
    assert!(!sandbox.listed("channel").contains(&yanked));
    sandbox.ok(&format!("repack unyank {yanked} --from channel"));
    assert!(sandbox.listed("channel").contains(&yanked));
}

fn secret_of(sandbox: &Sandbox, name: &str) -> String {
    let secrets = sandbox.read("token-secrets.txt");
    let secret = secrets.lines().find_map(|line| line.strip_prefix(name));
    secret.unwrap().trim().to_owned()
}

#[test]
fn the_tokens_keep_their_rights() {
    let sandbox = released();
    // Adding one rewrites the file, which must carry the old ones over.
    sandbox.ok("cp tokens.json extended.json; repack token add new --tokens extended.json");
    for file in ["tokens.json", "extended.json"] {
        let (_server, host) = sandbox.serve(&format!("channel --tokens {file}"));
        assert_eq!(http::get(&host, "/noarch/repodata.json", &[]).status, 401);
        for (name, on_read, on_write) in [
            ("reader", 200, 403),
            ("writer", 200, 200),
            ("former", 401, 401),
        ] {
            let header = format!("Authorization: Bearer {}", secret_of(&sandbox, name));
            let read = http::get(&host, "/linux-64/words-1.0-0.conda", &[&header]);
            assert_eq!(read.status, on_read, "{name} in {file}");
            let yank = "PUT /linux-64/words-1.0-0.conda.yanked";
            let written = http::send(&host, yank, &[&header], b"");
            assert_eq!(written.status, on_write, "{name} in {file}");
        }
    }
}

#[test]
fn a_client_installs_from_the_served_channel() {
    let sandbox = released();
    let (_server, host) = sandbox.serve("channel --tokens tokens.json");
    let url = format!("http://reader:{}@{host}", secret_of(&sandbox, "reader"));
    sandbox.ok(&install(
        &sandbox,
        "micromamba",
        &url,
        "letter-dev kit stamp",
        "client",
    ));

    let prefix = "client/.pixi/envs/default";
    for (file, expected) in [
        ("include/letter.h", "#define LETTER 2\n"),
        ("include/kit-1.h", "#define KIT \"final\"\n"),
        ("share/letter/opening.txt", "good morning\n"),
        ("share/stamp.txt", "0.3\n"),
    ] {
        assert_eq!(sandbox.read(&format!("{prefix}/{file}")), expected);
    }
    let pkg_config = sandbox.read(&format!("{prefix}/lib/pkgconfig/kit.pc"));
    assert!(pkg_config.ends_with(prefix), "{pkg_config}");
}

#[test]
fn building_again_into_the_channel_changes_nothing() {
    let sandbox = released();
    for recipe in ["words", "letter", "stamp", "kit", "drafted"] {
        sandbox
            .ok(&format!("repack build {recipe}"))
            .says("unchanged");
    }
    assert_channel_is_as_released(&sandbox);
}

#[test]
fn a_locked_build_repeats_an_old_package() {
    let sandbox = released();
    // A build of `letter` that took this newer, empty release would fail.
    let newer = sandbox.package("newer", "words", "1.2", "");
    sandbox.ok(&format!("repack publish {newer} --to channel"));
    let cases: [(&str, &[&str]); 5] = [
        ("words", &["linux-64/words-1.1-0"]),
        (
            "letter --variant tone=casual",
            &[
                "linux-64/letter-2.0-hfb759d1_3",
                "linux-64/letter-dev-2.0-hfb759d1_3",
            ],
        ),
        ("kit", &["linux-64/kit-1.0-h72dcae8_0"]),
        ("drafted", &["linux-64/drafted-1.0-0"]),
        ("stamp", &["noarch/stamp-0.3-h4616a5c_0"]),
    ];
    for (index, (recipe, packages)) in cases.into_iter().enumerate() {
        let output = format!("again-{index}");
        let mut command = format!("repack build {recipe} -c ./channel --output-dir {output}");
        for package in packages {
            command += &format!(" --locked original/{package}.conda");
        }
        sandbox.ok(&command);
        for package in packages {
            let old = sandbox.unpack(&format!("original/{package}.conda"));
            let new = sandbox.unpack(&format!("{output}/{package}.conda"));
            sandbox.ok(&format!(
                "diff -r --no-dereference --exclude info {old} {new}"
            ));
            for file in ["info/paths.json", "info/index.json"] {
                let expected = sandbox.json(&format!("{old}/{file}"));
                assert_keeps(&expected, &sandbox.json(&format!("{new}/{file}")), file);
            }
        }
    }
}
