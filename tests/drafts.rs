//! The packages that `repack new` leads to, and the loop of `new`, `update` and `build`.

use serde_json::json;

use crate::support::Sandbox;
use crate::support::fixtures::{self, ANSWER, CALLS_ANSWER};

fn files(sandbox: &Sandbox, package: &str) -> String {
    let files = sandbox.packed(&format!("channel/*/{package}"), "info/files");
    files.trim().replace('\n', " ")
}

#[test]
fn plug_ins_programs_and_their_files_keep_their_places() {
    let sandbox = Sandbox::online();
    let lib = "v/usr/lib/x86_64-linux-gnu";
    sandbox.library(&format!("{lib}/libhost.so.1"), ANSWER, "");
    sandbox.library("site/libmpi.so.40", ANSWER, "");
    sandbox.library(
        &format!("{lib}/host/libhost_mpi.so"),
        CALLS_ANSWER,
        "site/libmpi.so.40",
    );
    sandbox.library(&format!("{lib}/host/libhost_net.so"), CALLS_ANSWER, "");
    sandbox.write("main.c", "int main(void) { return 2; }");
    for file in [
        "etc/host.conf",
        "usr/bin/host.profile",
        "usr/share/host/table",
        "usr/share/doc/host/copyright",
    ] {
        sandbox.write(&format!("v/{file}"), "x");
    }
    sandbox.ok(&format!(
        "cc main.c -o v/usr/bin/host; cp {lib}/libhost.so.1 {lib}/libhost.so.1.2; tar czf host-1.2.tar.gz v; repack new host-1.2.tar.gz"
    ));
    sandbox
        .ok("repack build host --strict")
        .says("test scripts passed")
        .omits("warning[");
    assert_eq!(
        files(&sandbox, "host-1*"),
        "bin/host bin/host.profile etc/host.conf lib/host/libhost_mpi.so lib/host/libhost_net.so lib/libhost.so.1 lib/libhost.so.1.2 share/host/table"
    );
    assert_eq!(files(&sandbox, "host-dev-*"), "lib/libhost.so");
    sandbox.ok(&format!(
        "test -L {}/lib/libhost.so.1",
        sandbox.unpack("channel/*/host-1*")
    ));

    sandbox.write("main.c", "int main(void) { return *(volatile int *)0; }");
    sandbox
        .ok("mkdir w; cc main.c -o w/crash; tar czf crash-1.tar.gz w; repack new crash-1.tar.gz");
    sandbox.fails("repack build crash").says("bin/crash");
}

#[test]
fn plug_ins_keep_their_folder_where_nothing_is_called_lib() {
    let sandbox = Sandbox::new();
    sandbox.library("v/codec/libhost.so.1", ANSWER, "");
    sandbox.library("v/codec/extensions/libjpeg_ext.so.1", ANSWER, "");
    sandbox.write("v/codec/samples/picture", "x");
    sandbox.write("v/README", "x");
    sandbox.ok("tar czf host-1.tar.gz v; repack new host-1.tar.gz");
    sandbox.ok("sed -i /__glibc/d recipes/host/meta.yaml; repack build host");
    assert_eq!(
        files(&sandbox, "host-1*"),
        "lib/extensions/libjpeg_ext.so.1 lib/libhost.so.1"
    );
}

#[test]
fn plug_ins_of_one_name_are_judged_apart() {
    let sandbox = Sandbox::new();
    sandbox.library("v/lib/libhost.so.1", ANSWER, "");
    sandbox.library("v/lib/needy/plug.so", CALLS_ANSWER, "");
    sandbox.library("v/lib/whole/plug.so", "int other(void) { return 1; }", "");
    sandbox.ok("tar czf host-1.tar.gz v; repack new host-1.tar.gz");
    let recipe = sandbox.read("recipes/host/meta.yaml");
    assert_eq!(recipe.matches("lint: load").count(), 1, "{recipe}");
    let (_, allowed) = recipe.split_once("lint: load").unwrap();
    for expected in ["lib/needy/plug.so", "it uses libhost.so.1"] {
        assert!(allowed.contains(expected), "no `{expected}` in:\n{recipe}");
    }
}

fn with_wheels() -> Sandbox {
    let sandbox = Sandbox::for_wheels();
    sandbox.library("built/libpart.so.1", ANSWER, "");
    sandbox.library("built/libwhole.so.1", CALLS_ANSWER, "built/libpart.so.1");
    sandbox
}

/// Each of `paths` that is a library's has that one from `built`.
fn write_wheel(sandbox: &Sandbox, project: &str, version: &str, metadata: &str, paths: &[&str]) {
    let bytes_of = |path: &str| {
        std::fs::read(sandbox.path("built").join(repack_audit::name_of(path)))
            .unwrap_or(b"text".into())
    };
    let contents = Vec::from_iter(paths.iter().map(|path| bytes_of(path)));
    let files = Vec::from_iter(
        paths
            .iter()
            .copied()
            .zip(contents.iter().map(Vec::as_slice)),
    );
    let file = format!("wheels/{project}-{version}-py3-none-any.whl");
    sandbox.write(&file, fixtures::wheel(project, version, metadata, &files));
}

#[test]
fn required_wheels_get_recipes_and_each_cuda_its_own_file() {
    let sandbox = with_wheels();
    let requires = "Requires-Dist: nvidia-part>=2\nRequires-Dist: nvidia-absent; extra == 'more'\n";
    write_wheel(
        &sandbox,
        "nvidia_part",
        "2.0",
        "",
        &[
            "nvidia/cu13/lib/libpart.so.1",
            "nvidia_part-2.0.data/headers/part.h",
        ],
    );
    write_wheel(
        &sandbox,
        "nvidia_whole",
        "1.0",
        requires,
        &["nvidia/cu13/lib/libwhole.so.1"],
    );
    write_wheel(
        &sandbox,
        "nvidia_part_cu12",
        "2.0",
        "",
        &["nvidia/part/lib/libpart.so.1"],
    );
    sandbox
        .ok("repack new nvidia-whole -o alone")
        .says("--recursive");
    sandbox.ok("repack new nvidia-whole --recursive; repack new nvidia-part-cu12 -o recipes/older");
    sandbox.ok("repack build recipes --skip-existing");
    assert_eq!(
        files(&sandbox, "part-dev-2.0-cuda13_0.conda"),
        "include/part.h lib/libpart.so"
    );
    assert_eq!(
        files(&sandbox, "part-2.0-cuda12_0.conda"),
        "lib/libpart.so.1"
    );
    let whole = sandbox.record("channel", "whole");
    assert_eq!(whole["purls"], json!(["pkg:pypi/nvidia-whole"]));
    for spec in ["part >=2", "cuda-version 13.*"] {
        assert!(
            whole["depends"].as_array().unwrap().contains(&spec.into()),
            "{whole}"
        );
    }
    assert!(
        sandbox.record("channel", "whole-dev")["depends"]
            .to_string()
            .contains("part-dev >=2")
    );
}

#[test]
fn an_update_gives_what_new_would_and_keeps_the_maintainers_edits() {
    let sandbox = with_wheels().with("SOURCE_DATE_EPOCH", 1_700_000_000);
    write_wheel(
        &sandbox,
        "tiny",
        "1.0",
        "",
        &["tiny-1.0/lib/libpart.so.1", "tiny/License.txt"],
    );
    sandbox.ok("repack new tiny -o updated; cp -r updated edited; cp -r updated rewritten");
    write_wheel(
        &sandbox,
        "tiny",
        "2.0",
        "",
        &[
            "a/lib/libpart.so.1",
            "a/lib/libwhole.so.1",
            "a/include/a.h",
            "a/LICENSE",
        ],
    );
    sandbox.fails("repack update updated --check");
    sandbox.ok("repack update updated; repack new tiny -o fresh; diff -r updated fresh");
    sandbox
        .ok("repack update updated --check; repack update updated")
        .says("up to date");
    sandbox.ok("repack build updated; repack build fresh --output-dir other");
    sandbox.ok("for file in other/*/*.conda; do cmp $file channel/${file#other/}; done");

    let edit = "sed -i 's/^package:/# Ours.\\n&/'";
    sandbox.ok(&format!(
        "{edit} edited/meta.yaml fresh/meta.yaml; repack update edited; diff -r edited fresh"
    ));
    sandbox.ok("sed -i 's,from: .*,from: \"*/lib/*\",' rewritten/meta.yaml");
    sandbox
        .fails("repack update rewritten")
        .says("only versions and hashes");
    sandbox.ok("repack render rewritten").says("tiny==2.0");
}

#[test]
fn a_toolkits_component_shows_its_cuda() {
    let sandbox = Sandbox::new();
    let mut manifest = crate::scaffold::manifest("1.2.0", 1, &["linux-sbsa"]);
    manifest["release_product"] = "cuda".into();
    manifest["release_label"] = "13.0.2".into();
    sandbox.write("toolkit.json", manifest.to_string());
    sandbox.ok("repack new toolkit.json --component libtiny");
    assert!(
        sandbox
            .read("recipes/libtiny/meta.yaml")
            .contains("- cuda-version 13.*")
    );
    sandbox
        .ok("repack render libtiny --target-platform linux-aarch64")
        .says(" cuda13_h");
}

#[test]
fn a_name_that_hides_another_channels_package_gets_a_warning() {
    let sandbox = Sandbox::new();
    sandbox.package_needing("upstream/linux-64", "module", "3", &["python"]);
    sandbox.package("upstream/linux-64", "library", "2", "x");
    sandbox.write("v/include/a.h", "");
    sandbox.write("v/LICENSE", "");
    sandbox.ok("repack index upstream; tar czf module-1.tar.gz v");
    for command in [
        "repack new module-1.tar.gz --name module",
        "repack build module",
    ] {
        sandbox
            .ok(command)
            .says("hides upstream's package")
            .says("fail to import");
    }
    sandbox
        .ok("repack new module-1.tar.gz --name library")
        .says("(up to 2)")
        .says("no longer solve");
    sandbox.ok("repack new module-1.tar.gz --name own; repack build own; repack build own -c ./channel").omits("hides");
}

#[test]
fn an_update_warns_of_going_back_and_refuses_another_platform() {
    let sandbox = Sandbox::new();
    for (version, folder) in [("2", "new"), ("1", "old"), ("3", "arm")] {
        let library = format!("{folder}/lib/libtiny.so.1");
        sandbox.library(&library, ANSWER, "");
        if folder == "arm" {
            // The header's machine.
            sandbox.patch_bytes(&library, |bytes| bytes[18] = 183);
        }
        sandbox.ok(&format!("tar czf tiny-{version}.tar.gz {folder}"));
    }
    sandbox.ok("repack new tiny-2.tar.gz");
    sandbox
        .fails("repack update tiny")
        .says("no `wheel` source");
    sandbox
        .fails("repack update tiny tiny-3.tar.gz")
        .says("that file for `aarch64`");
    sandbox
        .ok("repack update tiny tiny-1.tar.gz")
        .says("1 is older than the recipe's 2");
}
