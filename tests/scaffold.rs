//! `repack new` and `repack update`.

use serde_json::{Value, json};

use crate::support::Sandbox;
use crate::support::fixtures::{self, ANSWER, CALLS_ANSWER};

/// Each archive's hash is its own byte, then `release`, repeated.
pub fn manifest(version: &str, release: u8, platforms: &[&str]) -> Value {
    let artifact = |platform: &str, suffix: &str| {
        let path =
            format!("libtiny/{platform}/libtiny-{platform}-{version}{suffix}-archive.tar.xz");
        json!({"relative_path": path, "sha256": format!("{:02x}{release:02x}", (platform.len() * 3 + suffix.bytes().last().map_or(0, |last| last - b'0') as usize)).repeat(16), "size": "1"})
    };
    let mut component = json!({"name": "Tiny {{ 1 / 0 }} # [win]", "license": "Tiny EULA", "version": version, "cuda_variant": ["11", "12"]});
    for platform in platforms {
        component[platform] = if *platform == "linux-x86_64" {
            json!({"cuda11": artifact(platform, "_cuda11"), "cuda12": artifact(platform, "_cuda12")})
        } else {
            artifact(platform, "")
        };
    }
    json!({"release_product": "tiny", "libtiny": component, "other": {"version": "1", "source": artifact("source", "")}})
}

const PLATFORMS: [&str; 4] = [
    "linux-x86_64",
    "linux-sbsa",
    "linux-aarch64",
    "windows-x86_64",
];

fn assert_renders(sandbox: &Sandbox, manifest: &Value) {
    let listed = &manifest["libtiny"];
    for (options, artifact) in [
        ("--variant cuda11", &listed["linux-x86_64"]["cuda11"]),
        ("--variant cuda12", &listed["linux-x86_64"]["cuda12"]),
        (
            "--target-platform linux-aarch64 --variant arm_variant_type=sbsa",
            &listed["linux-sbsa"],
        ),
        (
            "--target-platform linux-aarch64 --variant arm_variant_type=tegra",
            &listed["linux-aarch64"],
        ),
    ] {
        let source = sandbox
            .ok(&format!("repack render libtiny {options} --strict --json"))
            .json()[0]["sources"][0]
            .take();
        assert!(source["urls"][0].as_str().unwrap().ends_with(&format!(
            "/tiny/redist/{}",
            artifact["relative_path"].as_str().unwrap()
        )));
        assert_eq!(source["sha256"], artifact["sha256"]);
    }
}

#[test]
fn a_manifest_becomes_a_recipe_that_moves_to_the_next_release() {
    let (sandbox, old, new) = (
        Sandbox::new(),
        manifest("1.2.0", 1, &PLATFORMS),
        manifest("1.10.3", 2, &PLATFORMS[..3]),
    );
    sandbox.write("old.json", old.to_string());
    sandbox.write("new.json", new.to_string());
    sandbox.fails("repack new old.json").says("libtiny, other");
    sandbox.ok("repack new old.json --component libtiny");
    sandbox
        .fails("repack new old.json --component libtiny")
        .says("exists");
    assert_renders(&sandbox, &old);
    sandbox
        .ok("repack render libtiny --target-platform linux-ppc64le")
        .says("nothing to build");

    let before = format!(
        "# Since 1.2.0 we keep this comment.\n{}",
        sandbox.read("recipes/libtiny/meta.yaml")
    )
    .replace('\n', "\r\n");
    sandbox.write("recipes/libtiny/meta.yaml", &before);
    sandbox
        .ok("repack update libtiny old.json --check")
        .says("up to date");
    sandbox
        .fails("repack update libtiny new.json --check")
        .says("1.10.3");
    assert_eq!(before, sandbox.read("recipes/libtiny/meta.yaml"));
    sandbox
        .ok("repack update libtiny new.json")
        .says("the manifest has no libtiny-windows-x86_64-1.10.3");
    assert_renders(&sandbox, &new);
    let after = sandbox.read("recipes/libtiny/meta.yaml");
    assert_eq!(
        before
            .split('\n')
            .zip(after.split('\n'))
            .filter(|(old, new)| old != new)
            .count(),
        5
    );
}

fn write_wheel(sandbox: &Sandbox, version: &str, library: &str) -> String {
    let (file, library) = (
        format!("wheels/nvidia_tiny-{version}-py3-none-any.whl"),
        std::fs::read(sandbox.path(library)).unwrap(),
    );
    let files = [
        ("nvidia/tiny/lib/libtiny.so.1", &library[..]),
        ("nvidia/tiny/include/tiny.h", b""),
        ("nvidia/tiny/lib/libtiny_static.a", b""),
    ];
    sandbox.write(
        &file,
        fixtures::wheel(
            "nvidia_tiny",
            version,
            "Summary: {{ 1 / 0 }} # [win]\nRequires-Dist: helper[extra]\n",
            &files,
        ),
    );
    file
}

#[test]
fn a_wheel_becomes_a_split_recipe_that_builds_and_updates() {
    let sandbox = Sandbox::online()
        .with("PIP_NO_INDEX", 1)
        .with("PIP_FIND_LINKS", "wheels");
    sandbox.library("built/libtiny.so.1", ANSWER, "");
    let first = write_wheel(&sandbox, "1.0", "built/libtiny.so.1");
    sandbox
        .ok("repack new nvidia-tiny")
        .says("helper[extra]")
        .says("libtiny_static.a");
    sandbox
        .ok(&format!(
            "repack new {first} -o from-file; repack build tiny --strict"
        ))
        .says("1 of 1 libraries load");
    assert_eq!(
        ["tiny-1*", "tiny-dev-*"]
            .map(|name| sandbox.packed(&format!("channel/*/{name}"), "info/files")),
        ["lib/libtiny.so.1\n", "include/tiny.h\nlib/libtiny.so\n"]
    );
    assert_eq!(
        sandbox.packed_json("channel/*/tiny-1*", "info/about.json")["summary"],
        "{{ 1 / 0 }} # [win]"
    );
    let second = write_wheel(&sandbox, "1.1", "built/libtiny.so.1");
    sandbox.ok(&format!("repack update tiny; repack update from-file {second}; repack build tiny; repack build from-file --output-dir other"));
    sandbox.ok("ls channel/linux-64/tiny-1.1-* other/linux-64/tiny-1.1-*");
}

#[test]
fn needed_libraries_are_mapped_or_listed() {
    let sandbox = Sandbox::new();
    for name in ["libz.so.1", "libmystery.so.3"] {
        sandbox.library(&format!("elsewhere/{name}"), ANSWER, "");
    }
    sandbox.library(
        "usr/lib/x86_64-linux-gnu/libtiny.so.1",
        CALLS_ANSWER,
        "elsewhere/*",
    );
    sandbox
        .ok("tar czf data.tar.gz usr; ar rc libtiny1_2.5-3_amd64.deb data.tar.gz; repack new libtiny1*.deb")
        .says("libmystery.so.3 is needed");
    let recipe = sandbox.read("recipes/libtiny1/meta.yaml");
    assert!(
        recipe.contains("- libzlib")
            && recipe.contains("libmystery.so.3")
            && recipe.contains("\"2.5\""),
        "{recipe}"
    );
    sandbox.ok("repack render libtiny1 --strict");
}
