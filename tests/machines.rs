//! The lints for what works where it is built, and not on the user's machine.

use crate::support::Sandbox;
use crate::support::fixtures::{ANSWER, CALLS_ANSWER, cuda_code, dll};
use crate::support::lints::{LIBRARY, healthy};

const FOR_WINDOWS: &str = "repack build a --force --no-test --target-platform win-64";

#[test]
fn an_executable_stack_and_a_cpu_level() {
    let sandbox = healthy();
    sandbox.library(LIBRARY, ANSWER, "-Wl,-z,execstack");
    sandbox.raises("note[executable-stack]", "repack adds `__glibc <2.41`");
    sandbox.library(LIBRARY, ANSWER, "-Wl,-z,x86-64-v3");
    sandbox
        .ok("repack build a --force --no-test")
        .says("repack adds `_x86_64-microarch-level >=3");
    sandbox.vendor_recipe("a", "", "requirements: {run: __archspec 1 x86_64_v3}", "");
    sandbox.is_clean();
}

#[test]
fn paths_of_the_vendors_machine() {
    let sandbox = healthy();
    sandbox.library("vendor/libb.so", ANSWER, "-Wl,-soname,$PWD/vendor/libb.so");
    sandbox.library(LIBRARY, CALLS_ANSWER, "vendor/libb.so");
    sandbox.ok("cp vendor/libb.so a/files/lib");
    sandbox.raises("error[absolute-path]", "vendor/libb.so by that very path");
    sandbox.ok("rm a/files/lib/*; echo 'int main(){}' | cc -x c - -o a/files/tool -Wl,--dynamic-linker=/opt/vendor/ld.so");
    sandbox.raises("warning[absolute-path]", "/opt/vendor/ld.so");
}

#[test]
fn a_path_under_a_prefix_that_installers_replace_is_sound() {
    let sandbox = Sandbox::new();
    sandbox.write("a/a.c", ANSWER);
    sandbox.write("a/b.c", CALLS_ANSWER);
    sandbox.write("a/build.sh", "mkdir $PREFIX/lib; cd $RECIPE_DIR\ncc -shared -fPIC a.c -o $PREFIX/lib/liba.so\ncc -shared -fPIC b.c $PREFIX/lib/liba.so -o $PREFIX/lib/libb.so");
    sandbox.recipe(
        "a",
        "build: {binary_relocation: false, detect_binary_files_with_prefix: false}",
    );
    sandbox.raises("error[absolute-path]", "lib/libb.so");
    sandbox.recipe("a", "build: {binary_relocation: false}");
    sandbox
        .ok("repack build a && repack inspect --audit channel/*/a-*")
        .says("2 of 2 libraries load")
        .omits("absolute-path")
        .omits("unsafe-search-path");
}

#[test]
fn libcrypt_is_not_on_every_machine() {
    let sandbox = healthy();
    sandbox.library("system/libcrypt.so.1", ANSWER, "");
    sandbox.library(LIBRARY, CALLS_ANSWER, "system/libcrypt.so.1");
    sandbox.raises("warning[optional-system-library]", "libxcrypt1");
}

#[test]
fn a_symbol_version_always_counts_as_a_requirement() {
    let sandbox = healthy();
    for (library, version, finding, detail) in [
        (
            "libm.so.6",
            "GLIBC_ABI_GNU2_TLS",
            "error[glibc-floor]",
            "GLIBC_ABI_GNU2_TLS",
        ),
        (
            "libm.so.6",
            "GLIBC_ABI_NOT_YET",
            "[unknown-symbol-version]",
            "GLIBC_ABI_NOT_YET",
        ),
        (
            "libstdc++.so.6",
            "CXXABI_1.3.99",
            "error[libstdcxx-floor]",
            "CXXABI_1.3.99",
        ),
        (
            "libgcc_s.so.1",
            "GCC_14.0.0",
            "note[libgcc-floor]",
            "repack adds `libgcc >=14`",
        ),
    ] {
        sandbox.write("versions", format!("{version} {{ answer; }};"));
        sandbox.library(
            &format!("system/{library}"),
            ANSWER,
            "-Wl,--version-script,versions",
        );
        sandbox.library(LIBRARY, CALLS_ANSWER, &format!("system/{library}"));
        sandbox.vendor_recipe(
            "a",
            "",
            "requirements: {run: ['__glibc >=2.28', 'libstdcxx >=12', 'libgcc >=12']}",
            "",
        );
        sandbox
            .run("repack build a --force --no-test")
            .says(finding)
            .says(detail);
    }
}

#[test]
fn each_library_meets_the_gpu_floor() {
    let sandbox = healthy();
    sandbox.library(LIBRARY, &cuda_code(&[50, 90]), "");
    sandbox.library("a/files/lib/libnewer.so", &cuda_code(&[75, 90]), "");
    sandbox.vendor_recipe("a", "", "", "gpu_floor: sm_50");
    sandbox.raises(
        "error[gpu-floor]",
        "lib/libnewer.so: has no code that runs on sm_50",
    );
    sandbox.vendor_recipe("a", "", "", "gpu_floor: sm_90");
    sandbox.is_clean();
}

#[test]
fn no_link_or_search_path_reaches_the_drivers_stub() {
    let sandbox = healthy();
    let stub = "a/files/lib/stubs/libcuda.so.1";
    sandbox.library(stub, ANSWER, "");
    sandbox.library(
        LIBRARY,
        CALLS_ANSWER,
        &format!("{stub} -Wl,-rpath,'$ORIGIN/stubs'"),
    );
    sandbox.raises("error[driver-library]", "loads the stub");
    sandbox.library(LIBRARY, CALLS_ANSWER, stub);
    sandbox.is_clean();
    sandbox.ok("ln -s stubs/libcuda.so.1 a/files/lib");
    sandbox.raises(
        "error[driver-library]",
        "lib/libcuda.so.1: lets the loader open",
    );
}

#[test]
fn files_that_do_not_suit_their_platform() {
    let sandbox = healthy();
    sandbox.vendor_recipe("a", "noarch: generic", "", "");
    sandbox.raises("error[binary-in-noarch]", "lib/liba.so");
    sandbox.ok("rm a/files/lib/*; touch a/files/aux.h a/files/Read a/files/read");
    sandbox.raises("warning[windows-name]", "aux.h");
    sandbox.raises("warning[windows-name]", "only in case");
    sandbox.vendor_recipe("a", "", "", "");
    sandbox.write("a/files/a:b", "");
    sandbox.is_clean();
    sandbox
        .fails(FOR_WINDOWS)
        .says("error[windows-name]")
        .says("a:b");
}

#[test]
fn a_file_belongs_to_one_package() {
    let sandbox = healthy();
    sandbox.dependency("inner", "");
    sandbox.ok("cp inner/files/lib/* a/files/lib");
    sandbox.vendor_recipe("a", "", "requirements: {run: inner}", "");
    sandbox.raises(
        "warning[shared-file]",
        "lib/libinner.so: is in both a and inner",
    );

    let with_second = |rest: &str| {
        let outputs = format!(
            "outputs:\n  - {{name: one, files: both}}\n  - {{name: two, files: both{rest}}}"
        );
        sandbox.recipe(
            "a",
            &format!("build: {{script: touch $PREFIX/both}}\n{outputs}"),
        );
    };
    with_second("");
    sandbox.raises("warning[shared-file]", "both: is in both one and two");
    with_second(", requirements: {run_constrained: one <0a0}");
    sandbox.ok("repack build a --force").omits("shared-file");
}

#[test]
fn windows_brings_its_own_dlls_and_may_delay_others() {
    let sandbox = Sandbox::new();
    let path = "a/files/Library/bin/a.dll";
    sandbox.write(
        "cuda/meta.yaml",
        "package: {name: cuda-version, version: '12.0'}\nbuild: {noarch: generic}",
    );
    sandbox.ok("repack build cuda --output-dir upstream");
    sandbox.vendor_recipe("a", "", "requirements: {run: cuda-version 12.*}", "");
    sandbox.write(
        "a/files/Library/bin/cupti64_2025.1.1.dll",
        dll(0x8664, "ntdll.dll"),
    );
    for import in [
        "ext-ms-win-gdi-draw-l1-1-0.dll",
        "WINHTTP.dll",
        "cupti64_2025.1.1.dll",
    ] {
        sandbox.write(path, dll(0x8664, import));
        sandbox.ok(FOR_WINDOWS).omits("warning[");
    }
    sandbox.write(path, dll(0x8664, "late.dll"));
    sandbox.patch_bytes(path, |bytes| {
        // Directory 13 takes the place of the imports: it has a descriptor of flags and then the name's address.
        bytes.copy_within(0xd0..0xd8, 0x130);
        bytes[0xd0..0xd8].fill(0);
        bytes[0x200..0x240].fill(0);
        bytes[0x200] = 1;
        bytes[0x204..0x208].copy_from_slice(&0x1040u32.to_le_bytes());
    });
    sandbox.write("upstream/win-64/repodata.json", "{}");
    sandbox.vendor_recipe("a", "", "", "");
    sandbox
        .ok(FOR_WINDOWS)
        .says("warning[delay-load]")
        .says("late.dll");
}
