//! Each lint, with a library that trips it and one that does not.

use serde_json::json;

use crate::support::Sandbox;
use crate::support::fixtures::{ANSWER, CALLS_ANSWER, cuda_code, dll, hip_code};
use crate::support::lints::{LIBRARY, healthy};

/// Where an ELF header names its machine.
const E_MACHINE: usize = 18;
const EM_AARCH64: u8 = 183;

#[test]
fn damaged_and_misaligned_segments() {
    let sandbox = healthy();
    sandbox.is_clean();
    // The address of the second program header, which is a LOAD segment.
    sandbox.patch_bytes(LIBRARY, |bytes| bytes[64 + 56 + 16] += 8);
    sandbox.raises("error[misaligned-segment]", "lib/liba.so");
    sandbox.patch_bytes(LIBRARY, |bytes| bytes.truncate(5000));
    sandbox.raises("error[malformed-binary]", "lib/liba.so");
}

#[test]
fn the_machine_and_its_page_size() {
    let sandbox = healthy();
    let build = "repack build a --force --no-test --target-platform linux-aarch64";
    sandbox
        .fails(build)
        .says("error[wrong-machine]")
        .says("x86_64");
    sandbox.patch_bytes(LIBRARY, |bytes| bytes[E_MACHINE] = EM_AARCH64);
    sandbox.ok(build).says("warning[small-page-alignment]");
    sandbox.library(LIBRARY, ANSWER, "-Wl,-z,max-page-size=65536");
    sandbox.patch_bytes(LIBRARY, |bytes| bytes[E_MACHINE] = EM_AARCH64);
    sandbox.ok(build).omits("warning[");
}

#[test]
fn windows_imports_and_machine() {
    let sandbox = Sandbox::new();
    let build = "repack build a --force --no-test --target-platform win-64";
    sandbox.vendor_recipe("a", "", "", "");
    sandbox.write("a/files/Library/bin/a.dll", dll(0x8664, "HELPER.dll"));
    sandbox
        .fails(build)
        .says("error[missing-library]")
        .says("HELPER.dll");
    sandbox.write(
        "a/files/Library/bin/helper.dll",
        dll(0xaa64, "KERNEL32.dll"),
    );
    sandbox
        .fails(build)
        .says("error[wrong-machine]")
        .omits("missing-library");
}

#[test]
fn each_needed_library_has_a_supplier() {
    let sandbox = healthy();
    sandbox.dependency("inner", "");
    sandbox.dependency("outer", "requirements: {run: inner}");
    sandbox.library(LIBRARY, CALLS_ANSWER, "inner/files/lib/libinner.so");
    sandbox.raises("error[missing-library]", "libinner.so");
    sandbox.vendor_recipe("a", "missing_dso_whitelist: '*/libinner.so'", "", "");
    sandbox
        .ok("repack build a --force")
        .says("needs libinner.so, which this machine lacks")
        .omits("warning[");
    sandbox.vendor_recipe("a", "", "requirements: {run: outer}", "");
    sandbox.raises("warning[overlinking]", "indirect dependency inner");
    sandbox.vendor_recipe(
        "a",
        "error_overlinking: true",
        "requirements: {run: outer}",
        "",
    );
    sandbox.raises("error[overlinking]", "indirect dependency inner");
    sandbox.vendor_recipe(
        "a",
        "",
        "requirements:\n  host:\n    - inner\n    - outer",
        "",
    );
    sandbox.raises("warning[unused-dependency]", "outer: no binary links");
    sandbox.vendor_recipe(
        "a",
        "error_overdepending: true",
        "requirements:\n  host:\n    - inner\n    - outer",
        "",
    );
    sandbox.raises("error[unused-dependency]", "outer: no binary links");
    sandbox.vendor_recipe("a", "", "requirements: {host: inner}", "");
    sandbox
        .ok("repack build a --force")
        .says("libinner.so from inner")
        .omits("warning[");
    sandbox
        .ok("repack inspect channel/*/a-* --audit")
        .says("libinner.so from inner");
}

#[test]
fn search_paths_as_glibc_treats_them() {
    let sandbox = healthy();
    sandbox.library(
        "a/files/lib/libb.so",
        CALLS_ANSWER,
        &format!("{LIBRARY} -Wl,--enable-new-dtags,-rpath,'$ORIGIN/plugins'"),
    );
    sandbox.raises("warning[unreachable-library]", "lib/liba.so");
    for (path, detail) in [
        ("$ORIGIN:", "empty entry"),
        ("$ORIGIN:/opt/vendor", "/opt/vendor"),
    ] {
        sandbox.library(
            "a/files/lib/libb.so",
            CALLS_ANSWER,
            &format!("{LIBRARY} -Wl,-rpath,'{path}'"),
        );
        sandbox.raises("warning[unsafe-search-path]", detail);
    }
    sandbox.vendor_recipe("a", "runpath_whitelist: /opt/*", "", "");
    sandbox.is_clean();
}

#[test]
fn names_that_lead_nowhere() {
    let sandbox = healthy();
    sandbox.ok("cd a/files/lib; mv liba.so liba.so.1.0");
    sandbox.raises("warning[soname-without-file]", "has the SONAME liba.so,");
    sandbox.ok("ln -s liba.so.2 a/files/lib/liba.so");
    sandbox.raises("error[dangling-link]", "liba.so.2");
    sandbox.ok("ln -sf liba.so.1.0 a/files/lib/liba.so");
    sandbox.is_clean();
}

#[test]
fn the_glibc_floor_is_checked_or_derived() {
    let sandbox = healthy();
    sandbox.library(
        LIBRARY,
        "#include <threads.h>\nvoid rest(void) { thrd_yield(); }",
        "",
    );
    sandbox
        .ok("repack build a")
        .says("repack adds `__glibc >=2.28");
    sandbox.vendor_recipe("a", "", "requirements: {run: __glibc >=2.17}", "");
    sandbox.raises(
        "error[glibc-floor]",
        "lib/liba.so: uses thrd_yield@GLIBC_2.28, so it needs `__glibc >=2.28`",
    );
    sandbox.vendor_recipe("a", "", "requirements: {run: __glibc >=2.28|2.17.*}", "");
    sandbox.raises("error[glibc-floor]", "the package declares 2.17");
    sandbox.vendor_recipe("a", "", "", "derive: glibc");
    sandbox.ok("repack build a --force").omits("glibc-");
    assert_eq!(
        sandbox.packed_json("channel/*/a-*", "info/index.json")["depends"],
        json!(["__glibc >=2.28,<3.0.a0"])
    );
}

#[test]
fn the_libstdcxx_floor_and_the_cuda_major() {
    let sandbox = healthy();
    sandbox.write("versions", "GLIBCXX_3.4.30 { answer; };");
    sandbox.library(
        "a/files/lib/libstdc++.so.6",
        ANSWER,
        "-Wl,--version-script,versions",
    );
    sandbox.library("a/files/lib/libcudart.so.11.0", "", "");
    sandbox.library(LIBRARY, CALLS_ANSWER, "a/files/lib/lib*.so.*");
    let depend = |first, second| {
        sandbox.vendor_recipe(
            "a",
            "",
            &format!("requirements:\n  run:\n    - {first}\n    - {second}"),
            "",
        )
    };
    depend("libstdcxx >=11", "cuda-version 11.*");
    sandbox.raises("error[libstdcxx-floor]", "libstdcxx >=12");
    depend("libstdcxx >=12", "cuda-version 12.*");
    sandbox.raises("error[cuda-major]", "libcudart.so.11.0");
    depend("libstdcxx >=12", "cuda-version 11.*");
    sandbox.is_clean();
}

#[test]
fn a_derived_gpu_floor_holds_for_every_library() {
    let sandbox = healthy();
    sandbox.library(LIBRARY, &cuda_code(&[50, 90]), "");
    sandbox.library("a/files/lib/libnewer.so.1", &cuda_code(&[75, 90]), "");
    sandbox.vendor_recipe("a", "run_exports: a", "", "derive: cuda_arch");
    sandbox
        .ok("repack build a; repack inspect channel/*/a-*")
        .says("__cuda_arch >=7.5");
}

#[test]
fn gpu_targets_are_shown_checked_and_compared() {
    let sandbox = healthy();
    sandbox.library(
        "amd/libamd.so",
        &hip_code(&["gfx90a:xnack-", "gfx1100"]),
        "",
    );
    assert_eq!(
        sandbox.ok("repack inspect amd/libamd.so --json").json()["gpu_targets"],
        json!(["gfx1100", "gfx90a"])
    );
    sandbox.library(LIBRARY, &cuda_code(&[50, 90]), "");
    sandbox.vendor_recipe(
        "a",
        "run_exports: a",
        "",
        "gpu_floor: sm_52\n    derive: cuda_arch",
    );
    sandbox.is_clean();
    sandbox
        .ok("repack inspect channel/*/a-*")
        .says("sm_50, sm_90")
        .says("__cuda_arch >=5.2");
    assert!(
        sandbox
            .read("channel/packages/a.html")
            .contains("sm_50 sm_90")
    );
    sandbox.library(LIBRARY, &cuda_code(&[70, 90]), "");
    sandbox.raises("error[gpu-floor]", "sm_52");
    sandbox.vendor_recipe("a", "number: 1", "", "");
    sandbox.raises("warning[gpu-targets-dropped]", "sm_50");
    sandbox.raises("warning[run-exports-dropped]", "a-1.0-0.conda");
}

#[test]
fn the_driver_is_never_missing_and_never_shipped() {
    let sandbox = healthy();
    sandbox.library("a/files/lib/stubs/libcuda.so.1", ANSWER, "");
    sandbox.library(LIBRARY, CALLS_ANSWER, "a/files/lib/stubs/libcuda.so.1");
    sandbox.is_clean();
    sandbox.ok("mv a/files/lib/stubs/* a/files/lib");
    sandbox.raises("error[driver-library]", "lib/libcuda.so.1");
}

#[test]
fn what_is_left_out_and_what_leaks_in() {
    let sandbox = healthy();
    sandbox.library("a/files/lib/libnew.so", "", "");
    let script =
        r#"cp lib/liba.so $PREFIX; printf '\\0%s\\0' $PREFIX > $PREFIX/blob; pwd > $PREFIX/log"#;
    let recipe = |rest| {
        sandbox.recipe(
            "a",
            &format!("source: {{path: files}}\nbuild:\n  script: \"{script}\"\n{rest}"),
        )
    };
    recipe("  detect_binary_files_with_prefix: false");
    for (lint, detail) in [
        ("unclaimed-library", "lib/libnew.so"),
        ("missing-license", "a: names no licence"),
        ("prefix-in-binary", "blob"),
        ("build-path", "log: holds the path"),
    ] {
        sandbox.raises(&format!("warning[{lint}]"), detail);
    }
    assert!(
        !sandbox
            .packed("channel/*/a-*", "info/paths.json")
            .contains("placeholder")
    );
    recipe(
        "  detect_binary_files_with_prefix: false
  binary_has_prefix_files: blob
test: {commands: grep -a $PREFIX $PREFIX/blob}
extra:
  repack:
    allow:
      - {lint: unclaimed-library, path: '*new*', reason: unused}",
    );
    sandbox
        .ok("repack build a --force")
        .says("test scripts passed")
        .omits("prefix-in-binary")
        .omits("unclaimed");
}
