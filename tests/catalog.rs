//! The recipes that ship with repack. Building them takes gigabytes; docs/catalog.md has that command.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::fixtures::{ANSWER, cuda_code};
use crate::support::{Sandbox, project};

/// The first source of the first output that `render` shows.
fn first_source(sandbox: &Sandbox, arguments: &str) -> Value {
    let mut outputs = sandbox
        .ok(&format!("repack render {arguments} --json"))
        .json();
    outputs[0]["sources"][0].take()
}

#[test]
fn the_built_in_catalog_renders_without_a_warning() {
    let sandbox = Sandbox::new();
    let listing = sandbox.ok("repack list").out;
    let rows = listing.lines().skip(1);
    let listed = BTreeSet::from_iter(rows.filter_map(|row| row.split(' ').next()));
    let folders = sandbox
        .ok(&format!(
            "cd {}; ls -d */ | tr -d /",
            project("recipes").display()
        ))
        .out;
    assert_eq!(listed, folders.lines().collect());
    for name in listed {
        let source = first_source(&sandbox, &format!("{name} --strict"));
        assert!(source["sha256"].is_string(), "{name}");
    }
    sandbox.ok("repack completions bash").says("unyank");
}

#[test]
fn cudnn_has_its_own_archive_for_each_platform_and_cuda() {
    let sandbox = Sandbox::new();
    let mut hashes = BTreeSet::new();
    for (subdir, platform, suffix) in [
        ("linux-64", "linux-x86_64", "tar.xz"),
        ("linux-aarch64", "linux-sbsa", "tar.xz"),
        ("linux-ppc64le", "linux-ppc64le", "tar.xz"),
        ("win-64", "windows-x86_64", "zip"),
    ] {
        for cuda in ["cuda11", "cuda12"] {
            let arguments = format!("cudnn --target-platform {subdir} --variant {cuda}");
            let source = first_source(&sandbox, &arguments);
            let url = source["urls"][0].as_str().unwrap();
            let file =
                format!("/cudnn/{platform}/cudnn-{platform}-8.9.7.29_{cuda}-archive.{suffix}");
            assert!(url.ends_with(&file), "{url}");
            hashes.insert(source["sha256"].to_string());
        }
    }
    assert_eq!(hashes.len(), 8);
    sandbox
        .ok("repack render cudnn --target-platform osx-arm64")
        .says("nothing to build");
}

#[test]
fn cudnn_takes_the_shared_libraries_of_nvidias_layout() {
    let sandbox = Sandbox::new();
    let top = "cudnn-linux-x86_64-8.9.7.29_cuda12-archive";
    sandbox.library(
        &format!("{top}/lib/libcudnn.so.8"),
        &format!("{ANSWER}{}", cuda_code(&[50])),
        "",
    );
    for file in ["LICENSE", "include/cudnn.h", "lib/libcudnn_static.a"] {
        sandbox.write(&format!("{top}/{file}"), "");
    }
    let archive = format!("mirror/linux-x86_64/{top}.tar.xz");
    sandbox.ok(&format!(
        "mkdir -p mirror/linux-x86_64; tar cJf {archive} {top}"
    ));
    let sha256 = sandbox.sha256(&archive);

    let source = first_source(&sandbox, "cudnn --variant cuda12");
    let url = source["urls"][0].as_str().unwrap();
    let (nvidia, _) = url.split_once("linux-x86_64").unwrap();
    sandbox.ok(&format!(
        "cp -r {} copy; sed -i s/{}/{sha256}/ copy/meta.yaml",
        project("recipes/cudnn").display(),
        source["sha256"]
    ));
    sandbox
        .ok(&format!(
            "repack build copy --variant cuda12 --no-test --mirror {nvidia}=mirror"
        ))
        .says("origin=redist");
    assert_eq!(
        sandbox.packed("channel/*/cudnn-*", "info/files"),
        "bin/.cudnn-post-link.sh\ninclude/cudnn.h\nlib/libcudnn.so\nlib/libcudnn.so.8\n"
    );
}

#[test]
fn the_reference_names_every_lint() {
    let reference = std::fs::read_to_string(project("docs/lints.md")).unwrap();
    for name in repack_audit::Lint::NAMES {
        assert!(reference.contains(&format!("`{name}`")), "{name}");
    }
}

#[test]
fn an_exported_recipe_is_the_catalogs_and_takes_its_place() {
    let sandbox = Sandbox::new();
    sandbox
        .fails("repack update cudnn9")
        .says("repack export cudnn9");
    for recipe in std::fs::read_dir(project("recipes")).unwrap().flatten() {
        if recipe.path().is_dir() {
            let (name, original) = (recipe.file_name(), recipe.path());
            sandbox.ok(&format!(
                "diff -r $(repack export {}) '{}'",
                name.display(),
                original.display()
            ));
        }
    }
    sandbox.fails("repack export cudnn").says("exists");
    sandbox.fails("repack export cudn").says("cudnn9");
    sandbox
        .ok("repack render cudnn --json")
        .says("recipes/cudnn/meta.yaml");
}

#[test]
fn variant_args_repeat_a_chosen_origin() {
    let sandbox = Sandbox::new();
    let arguments = |options| {
        sandbox
            .ok(&format!(
                "repack render cudnn --variant cuda12 {options} --json"
            ))
            .json()[0]["variant_args"]
            .to_string()
    };
    assert!(arguments("--variant origin=wheel").contains("--variant=origin=wheel"));
    assert!(!arguments("").contains("origin"));
}
