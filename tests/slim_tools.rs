//! The vendors' own tools make the containers, and read what slimming leaves of them.

use crate::support::Sandbox;
use crate::support::gpu_code::noise;
use crate::support::tools::tool;

const LIBRARY: &str = "a/files/lib/liba.so";

/// Builds the recipe `a` for `gpus`, and gives the path of its library.
fn slimmed(sandbox: &Sandbox, gpus: &str) -> String {
    sandbox.vendor_recipe("a", "", "", "");
    let package = sandbox.ok(&format!("repack build a --gpu {gpus}")).out;
    sandbox.unpack(package.trim()) + "/lib/liba.so"
}

#[test]
fn cuobjdump_finds_just_the_code_that_the_gpu_can_run() {
    let sandbox = Sandbox::new();
    let [ptxas, fatbinary, cuobjdump] = ["ptxas", "fatbinary", "cuobjdump"].map(tool);
    let fatbin = |images: &str| {
        let mut options = String::new();
        for image in images.split(' ') {
            let (kind, target) = image.split_once('_').unwrap();
            let ptx = format!(
                ".version 8.8\n.target sm_{target}\n.address_size 64\n.entry kernel() {{ ret; }}\n"
            );
            sandbox.write(&format!("{target}.ptx"), ptx);
            sandbox.ok(&format!(
                "{ptxas} -arch=sm_{target} {target}.ptx -o {target}.elf"
            ));
            options += &format!(" --image3=kind={kind},sm={target},file={target}.{kind}");
        }
        sandbox.ok(&format!("{fatbinary} -64 --create=made.fatbin {options}"));
        sandbox.bytes("made.fatbin")
    };
    let containers = [
        "elf_80 elf_90a elf_100a elf_100f ptx_90",
        "elf_75",
        "elf_90 ptx_90a ptx_100a ptx_100f ptx_120",
    ];
    sandbox.library(
        LIBRARY,
        &sandbox.gpu_code(".nv_fatbin", &containers.map(fatbin)),
        "",
    );

    // What nvcc makes of a file without kernels rules out no GPU.
    sandbox.write(
        "empty.ptx",
        ".version 8.8\n.target sm_75\n.address_size 64\n",
    );
    sandbox.ok(&format!("{ptxas} -arch=sm_75 empty.ptx -o empty.elf"));
    sandbox.ok(&format!(
        "{fatbinary} -64 --create=stub --image3=kind=elf,sm=75,file=empty.elf"
    ));
    for (container, is_unserved) in [(sandbox.bytes("stub"), false), (fatbin("elf_75"), true)] {
        sandbox.library(
            "b/files/lib/libb.so",
            &sandbox.gpu_code(".nv_fatbin", &[container]),
            "",
        );
        sandbox.vendor_recipe("b", "", "", "");
        let built = sandbox
            .run("repack build b --gpu h100 --force")
            .exits(is_unserved.into());
        assert_eq!(built.err.contains("has no code for sm_90"), is_unserved);
    }

    for (gpu, expected) in [
        ("h100", "sm_90a.cubin\nsm_90.cubin\n"),
        ("b300", "sm_100.cubin\nsm_100f.ptx\n"),
        ("rtx5090", "sm_90.ptx\nsm_120.ptx\n"),
    ] {
        let library = slimmed(&sandbox, gpu);
        let listed = sandbox.ok(&format!(
            "{cuobjdump} -lelf -lptx {library} | grep -o 'sm_[0-9af]*\\.[a-z]*$'"
        ));
        assert_eq!(listed.out, expected, "{gpu}");
    }
}

#[test]
fn clangs_bundler_unpacks_the_vendors_code_from_a_slim_bundle() {
    let sandbox = Sandbox::new();
    let bundler = tool("clang-offload-bundler") + " --type=o";
    let [host, old, new] = [
        "host-x86_64-unknown-linux-gnu-",
        "hipv4-amdgcn-amd-amdhsa--gfx906",
        "hipv4-amdgcn-amd-amdhsa--gfx90a",
    ];
    sandbox.write("old.code", noise(50_000, 1));
    sandbox.write("new.code", noise(50_000, 2));
    for (version, options) in [(2, ""), (2, "--compress"), (3, "--compress")] {
        let inputs = format!(
            "--targets={host},{old},{new} --input=/dev/null --input=old.code --input=new.code"
        );
        sandbox.ok(&format!("COMPRESSED_BUNDLE_FORMAT_VERSION={version} {bundler} {options} --bundle-align=4096 {inputs} --output=whole"));
        let bundle = sandbox.bytes("whole");
        sandbox.library(LIBRARY, &sandbox.gpu_code(".hip_fatbin", &[bundle]), "");
        let targets = &sandbox
            .ok(&format!("repack inspect --json {LIBRARY}"))
            .json()["gpu_targets"];
        assert_eq!(*targets, serde_json::json!(["gfx906", "gfx90a"]));

        let library = slimmed(&sandbox, "gfx90a --force");
        sandbox.ok(&format!(
            "objcopy --dump-section .hip_fatbin=slim {library} unused.so"
        ));
        assert_eq!(
            sandbox
                .ok(&format!("{bundler} --list --input=slim | sort"))
                .out,
            format!("{new}\n{host}\n")
        );
        sandbox.ok(&format!(
            "{bundler} --unbundle --targets={new} --input=slim --output=found; cmp found new.code"
        ));
    }
}
