//! `repack new` and `repack update`.

use serde_json::{Value, json};

use crate::support::Sandbox;
use crate::support::fixtures::{self, ANSWER, CALLS_ANSWER};

/// Each archive has a hash of its own, which changes with `release`.
pub fn manifest(version: &str, release: u8, platforms: &[&str]) -> Value {
    let artifact = |platform: &str, cuda: Option<usize>| {
        let suffix = cuda.map_or(String::new(), |major| format!("_cuda{major}"));
        let path =
            format!("libtiny/{platform}/libtiny-{platform}-{version}{suffix}-archive.tar.xz");
        let own_byte = platform.len() * 3 + cuda.unwrap_or(0) % 10;
        let sha256 = format!("{own_byte:02x}{release:02x}").repeat(16);
        json!({"relative_path": path, "sha256": sha256, "size": "1"})
    };
    let mut component = json!({
        "name": "Tiny {{ 1 / 0 }} # [win]",
        "license": "Tiny EULA",
        "version": version,
        "cuda_variant": ["11", "12"],
    });
    for platform in platforms {
        component[platform] = if *platform == "linux-x86_64" {
            json!({"cuda11": artifact(platform, Some(11)), "cuda12": artifact(platform, Some(12))})
        } else {
            artifact(platform, None)
        };
    }
    let other = json!({"version": "1", "source": artifact("source", None)});
    json!({"release_product": "tiny", "libtiny": component, "other": other})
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
        let command = format!("repack render libtiny {options} --strict --json");
        let outputs = sandbox.ok(&command).json();
        let source = &outputs[0]["sources"][0];
        let url = source["urls"][0].as_str().unwrap();
        let path = artifact["relative_path"].as_str().unwrap();
        assert!(url.ends_with(&format!("/tiny/redist/{path}")), "{url}");
        assert_eq!(source["sha256"], artifact["sha256"]);
    }
}

#[test]
fn a_manifest_becomes_a_recipe_that_moves_to_the_next_release() {
    let sandbox = Sandbox::new();
    let old = manifest("1.2.0", 1, &PLATFORMS);
    let new = manifest("1.10.3", 2, &PLATFORMS[..3]);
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
    sandbox.ok("cp -r recipes/libtiny drafted; repack update drafted new.json");
    let redrafted = sandbox.read("drafted/meta.yaml");
    assert!(
        redrafted.starts_with("# Since 1.2.0 we keep this comment.\r\n")
            && !redrafted.contains("windows")
    );

    // Without that file, it is like any recipe that was written by hand.
    sandbox.ok("rm recipes/libtiny/.repack-new.json");
    sandbox
        .fails("repack update libtiny new.json")
        .says("the manifest has no libtiny-windows-x86_64-1.10.3");
    assert_renders(&sandbox, &new);
    let after = sandbox.read("recipes/libtiny/meta.yaml");
    let lines = before.split('\n').zip(after.split('\n'));
    let changed = lines.filter(|(old, new)| old != new).count();
    assert_eq!(changed, 5, "one version and four hashes");
}

fn write_wheel(sandbox: &Sandbox, version: &str, library: &str) -> String {
    let file = format!("wheels/nvidia_tiny-{version}-py3-none-any.whl");
    let library = sandbox.bytes(library);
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
    let sandbox = Sandbox::for_wheels();
    sandbox.library("built/libtiny.so.1", ANSWER, "");
    let first = write_wheel(&sandbox, "1.0", "built/libtiny.so.1");
    sandbox
        .ok("repack new nvidia-tiny")
        .says("helper[extra]")
        .says("libtiny_static.a");
    sandbox.ok(&format!("repack new {first} -o from-file"));
    sandbox
        .ok("repack build tiny --strict")
        .says("1 of 1 libraries load");
    let files = |name: &str| sandbox.packed(&format!("channel/*/{name}"), "info/files");
    assert_eq!(files("tiny-1*"), "lib/libtiny.so.1\n");
    assert_eq!(files("tiny-dev-*"), "include/tiny.h\nlib/libtiny.so\n");
    assert_eq!(
        sandbox.packed_json("channel/*/tiny-1*", "info/about.json")["summary"],
        "{{ 1 / 0 }} # [win]"
    );
    let second = write_wheel(&sandbox, "1.1", "built/libtiny.so.1");
    sandbox.ok("repack update tiny; repack build tiny");
    sandbox.ok(&format!("repack update from-file {second}"));
    sandbox.ok("repack build from-file --output-dir other");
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
    sandbox.ok("tar czf data.tar.gz usr; ar rc libtiny1_2.5-3_amd64.deb data.tar.gz");
    sandbox
        .ok("repack new libtiny1*.deb")
        .says("libmystery.so.3 is needed");
    let recipe = sandbox.read("recipes/libtiny1/meta.yaml");
    for expected in ["- libzlib", "libmystery.so.3", "\"2.5\""] {
        assert!(recipe.contains(expected), "no `{expected}` in:\n{recipe}");
    }
    sandbox.ok("repack render libtiny1 --strict");
}

#[test]
fn a_wheel_with_python_code_is_pointed_to_import() {
    let sandbox = Sandbox::new();
    let header: (&str, &[u8]) = ("a/include/a.h", b"");
    let write = |name: &str, files: &[(&str, &[u8])]| {
        sandbox.write(
            &format!("{name}-1.0-py3-none-any.whl"),
            fixtures::wheel(name, "1.0", "", files),
        );
    };
    write("pure", &[("a/__init__.py", b"x = 1")]);
    write("mixed", &[("a/__init__.py", b"x = 1"), header]);
    write("native", &[("a/__init__.py", b""), header]);
    sandbox
        .fails("repack new pure-*.whl")
        .says("`repack import ");
    sandbox.ok("repack new mixed-*.whl").says("`repack import ");
    sandbox.ok("repack new native-*.whl").omits("repack import");
}

#[test]
fn a_line_that_has_ended_does_not_hold_the_others_back() {
    let sandbox = Sandbox::for_wheels();
    let [old, shared, new] = [("a", "1.0"), ("b", "1.0"), ("b", "2.0")].map(|(name, version)| {
        let file = format!("wheels/{name}-{version}-py3-none-any.whl");
        sandbox.write(&file, fixtures::wheel(name, version, "", &[]));
        sandbox.sha256(&file)
    });
    let source = |name, version, sha256| {
        format!("  - wheel: {name}\n    version: {version}\n    sha256: {sha256}\n")
    };
    sandbox.recipe(
        "r",
        &format!(
            "source:\n{}{}",
            source("a", "'1.0'", &old),
            source("b", "'1.0'", &shared)
        ),
    );
    sandbox
        .fails("repack update r --check")
        .says("out of date")
        .says(&new);
    sandbox.fails("repack update r").says("1 wrong sha256 line");

    sandbox.recipe(
        "r",
        &format!("source:\n  wheel: b\n  version: '{{{{ 3 - 2 }}}}.0'\n  sha256: {shared}"),
    );
    sandbox
        .fails("repack update r --check")
        .says("change it to 2.0 by hand");
}

#[test]
fn a_source_may_move_to_the_version_that_another_leaves() {
    let sandbox = Sandbox::new();
    let mut release = json!({"release_product": "tiny"});
    let mut before = String::from("source:\n");
    let mut after = before.clone();
    for (name, old, new) in [("a", "1.0", "2.0"), ("b", "2.0", "3.0")] {
        let file = |version: &str| format!("{name}-linux-x86_64-{version}-archive.tar.xz");
        let sha256 = |version: &str| format!("{name}{}", &version[..1]).repeat(32);
        let source = |version: &str| {
            format!(
                "  - url: ../{}\n    sha256: {}\n",
                file(version),
                sha256(version)
            )
        };
        before += &source(old);
        after += &source(new);
        let artifact = json!({"relative_path": file(new), "sha256": sha256(new), "size": "1"});
        release[name] = json!({"version": new, "linux-x86_64": artifact});
    }
    sandbox.write("new.json", release.to_string());
    sandbox.recipe("r", &before);
    sandbox.ok("repack update r new.json");
    let updated = sandbox.read("r/meta.yaml");
    assert!(updated.contains(&after), "{updated}");
}

#[test]
fn a_component_is_found_by_its_files_whatever_its_key() {
    let sandbox = Sandbox::new();
    for (file, version, release) in [("old.json", "1.2.0", 1), ("new.json", "1.3.0", 2)] {
        sandbox.write(
            file,
            manifest(version, release, &PLATFORMS)
                .to_string()
                .replace("/libtiny-", "/nvidia-tiny-"),
        );
    }
    sandbox.ok("repack new old.json --component libtiny -o r; repack update r new.json");
    sandbox
        .ok("repack render r --json")
        .says("nvidia-tiny-linux-x86_64-1.3.0");
}
