//! Relocation changes a binary's search path and nothing else.

use crate::support::Sandbox;
use crate::support::fixtures::{ANSWER, CALLS_ANSWER};
use crate::support::lints::{LIBRARY, healthy};

#[test]
fn relocation_touches_only_what_needs_it_and_is_proven() {
    let sandbox = Sandbox::online();
    sandbox.library(LIBRARY, ANSWER, "");
    sandbox.library(
        "a/files/lib/libroomy.so",
        CALLS_ANSWER,
        &format!("{LIBRARY} -Wl,-rpath,/the/vendors/build/folder"),
    );
    sandbox.library("a/files/lib/deep/libtight.so", CALLS_ANSWER, LIBRARY);
    sandbox.vendor_recipe("a", "", "", "");
    sandbox
        .ok("repack build a")
        .says("note[load-unaided]")
        .says("libtight");
    sandbox.ok("tar -C a -cf vendor.tar files");
    sandbox.ok("sed -i '/binary_relocation/d; s,path: files,path: ../vendor.tar,' a/meta.yaml");
    sandbox
        .ok("repack build a --force")
        .omits("load-unaided")
        .omits("warning[");
    let files = sandbox.packed_json("channel/*/a-*", "info/repack/provenance.json")["files"].take();
    assert_eq!(files["lib/liba.so"]["status"], "vendor");
    assert_eq!(
        files["lib/libroomy.so"]["change"],
        "search path set to `$ORIGIN` in place"
    );
    assert_eq!(
        files["lib/deep/libtight.so"]["change"],
        "search path set to `$ORIGIN/..` by patchelf"
    );
    sandbox
        .ok("repack verify channel/*/a-* --source vendor.tar")
        .says("the vendor's: 1 file")
        .says("code and data: 2 files");
}

#[test]
fn a_bad_rewrite_fails_the_build() {
    let sandbox = healthy();
    sandbox.library("a/files/lib/libb.so", CALLS_ANSWER, LIBRARY);
    sandbox.ok("repack build a --no-test");
    sandbox.write("home/.cache/repack/tools/patchelf/.complete", "");
    sandbox.write(
        "home/.cache/repack/tools/patchelf/bin/patchelf",
        "#!/bin/bash\ntruncate -s 5000 \"${@: -1}\"",
    );
    sandbox.ok("chmod +x home/.cache/repack/tools/patchelf/bin/patchelf");
    sandbox.ok("sed -i /binary_relocation/d a/meta.yaml");
    sandbox.raises("error[bad-rewrite]", "lib/libb.so");
}

fn with_relocation(sandbox: &Sandbox) {
    sandbox.vendor_recipe("a", "", "", "");
    sandbox.ok("sed -i /binary_relocation/d a/meta.yaml");
}

#[test]
fn a_relocated_library_loads_through_a_link_in_another_folder() {
    let sandbox = Sandbox::online();
    sandbox.library("a/files/targets/x/lib/liba.so", ANSWER, "");
    sandbox.library(
        "a/files/targets/x/lib/libb.so",
        CALLS_ANSWER,
        "a/files/targets/x/lib/liba.so -Wl,-rpath,'$ORIGIN'",
    );
    sandbox.ok("mkdir a/files/lib; ln -s ../targets/x/lib/libb.so a/files/lib");
    sandbox.vendor_recipe("a", "", "", "");
    sandbox
        .ok("repack build a")
        .says("warning[unreachable-through-link]")
        .says("opened as lib/libb.so, it does not load")
        .says("1 of 2 libraries load");
    with_relocation(&sandbox);
    sandbox
        .ok("repack build a --force")
        .says("2 of 2 libraries load")
        .omits("warning[");
    let prefix = sandbox.unpack("channel/*/a-*");
    sandbox.ok(&format!("repack load-library $PWD/{prefix}/lib/libb.so"));
}

#[test]
fn an_appended_payload_stays_at_the_end() {
    let sandbox = Sandbox::online();
    sandbox.library(LIBRARY, ANSWER, "");
    sandbox.write(
        "main.c",
        "int answer(void); int main(void) { return answer() != 42; }",
    );
    sandbox.ok(&format!("mkdir a/files/bin; cc main.c {LIBRARY} -o a/files/bin/tool; printf PAYLOAD >>a/files/bin/tool"));
    with_relocation(&sandbox);
    sandbox.raises("warning[appended-data]", "bin/tool");
    let prefix = sandbox.unpack("channel/*/a-*");
    let ran = sandbox.ok(&format!("{prefix}/bin/tool; tail -c 7 {prefix}/bin/tool"));
    assert_eq!(ran.out, "PAYLOAD");
}

#[test]
fn only_a_search_path_may_differ_from_the_vendors() {
    let sandbox = Sandbox::new();
    let patchelf = crate::support::tools::tool("patchelf");
    sandbox.library("lib/liba.so", ANSWER, "");
    for (edit, expected) in [
        (
            "$PATCHELF --force-rpath --set-rpath '$ORIGIN/..' copy",
            None,
        ),
        (
            "$PATCHELF --set-rpath /tmp/anyone copy",
            Some("dynamic section"),
        ),
        (
            "$PATCHELF --add-needed libevil.so copy",
            Some("dynamic section"),
        ),
        (
            "$PATCHELF --set-soname libother.so copy",
            Some("dynamic section"),
        ),
        ("printf more >>copy", Some("appended data")),
        (r"LC_ALL=C sed -i 's/answer/anseer/' copy", Some("symbols")),
    ] {
        sandbox.ok(&format!("PATCHELF={patchelf}; cp lib/liba.so copy; {edit}"));
        let change =
            repack_audit::unexplained_change(&sandbox.path("lib/liba.so"), &sandbox.path("copy"));
        assert_eq!(change.unwrap().map(|part| part.name()), expected, "{edit}");
    }
}
