//! The package that pins an imported stack: its versions, its test, and what later imports leave of it.

use crate::support::clients::{CLIENTS, install};
use crate::support::tools::tool;
use crate::support::wheels::{NATIVE, PURE};
use crate::support::{Sandbox, fixtures};

const IMPORT: &str = "repack import --python 3.12 -c ./up -c conda-forge";

/// `zqapp` needs `zqlib`, which is converted, and `zqdep`, which the channel `up` has.
fn with_an_app() -> Sandbox {
    let sandbox = Sandbox::for_wheels();
    sandbox.plain_wheel("zqapp-1.0", "Requires-Dist: zqlib\nRequires-Dist: zqdep");
    sandbox.plain_wheel("zqlib-1.0", "");
    sandbox.plain_wheel("zqdep-2.0", "");
    sandbox.plain_package("zqdep", "2.0", &[]);
    sandbox
}

/// Installs `name` into the folder `client`, and gives the versions of the app's dependencies.
fn installed(sandbox: &Sandbox, client: &str, name: &str) -> String {
    let [channel, up] = ["channel", "up"].map(|folder| sandbox.path(folder).display().to_string());
    let mut command = install(
        sandbox,
        client,
        &format!("{channel} {up} conda-forge"),
        name,
        client,
    );
    if client != "pixi" {
        command += " --strict-channel-priority";
    }
    sandbox.ok(&format!("CONDA_NUMBER_CHANNEL_NOTICES=0 {command}"));
    let code =
        "from importlib.metadata import version; print(version('zqlib'), version('zqdep'), end='')";
    sandbox
        .ok(&format!(
            "{client}/.pixi/envs/default/bin/python -c \"{code}\""
        ))
        .out
}

#[test]
fn a_changed_stack_gets_a_new_version_and_the_old_one_stays() {
    let sandbox = with_an_app();
    let import = format!("{IMPORT} zqapp --name team --no-test");
    sandbox
        .ok(&import)
        .says("micromamba create -n team -c ./channel -c ./up -c conda-forge team=1\n");
    sandbox.ok(&import).says("0 of them new").says("team=1\n");
    sandbox.plain_wheel("zqlib-2.0", "");
    sandbox
        .ok(&import)
        .says("differs from version 1 in:\n    zqlib 1.0 -> 2.0\n")
        .says("team=2\n");
    assert_eq!(installed(&sandbox, "micromamba", "team=1"), "1.0 2.0");
    sandbox
        .ok(&format!("{IMPORT} zqapp --name other --no-test"))
        .says("lock:  pylock.zqapp.toml");
    sandbox
        .ok(&format!("{IMPORT} pylock.toml --no-test"))
        .says("team=2\n");

    sandbox.ok("repack promote team=1 --from channel --to prod; ls prod/noarch/zqlib-1.0-* prod/noarch/zqapp-*");
    sandbox
        .fails(&format!("{IMPORT} zqapp --name zqdep"))
        .says("would hide the package of that name");
    sandbox.ok("repack yank channel/noarch/zqlib-2.0-* --from channel");
    sandbox.fails(&import).says("which is yanked or revoked");
}

#[test]
fn the_sboms_list_each_project_where_scanners_look() {
    let sandbox = with_an_app();
    sandbox.plain_wheel("zqlib-1.1+cu13", "License-Expression: MIT OR Apache-2.0");
    sandbox.plain_wheel(
        "zqapp-1.1",
        "License: Our own terms\nRequires-Dist: zqlib\nRequires-Dist: zqdep",
    );
    sandbox.ok(&format!("{IMPORT} zqapp --name team --no-test"));
    let sbom = |name: &str| {
        sandbox
            .ok(&format!("repack inspect --sbom channel/*/{name}-*.conda"))
            .json()
    };
    let purls = |name: &str| {
        let sbom = sbom(name);
        let components = sbom["components"].as_array().unwrap().iter();
        Vec::from_iter(
            components.filter_map(|component| Some(component["purl"].as_str()?.to_owned())),
        )
        .join(" ")
    };
    assert_eq!(purls("zqlib"), "pkg:pypi/zqlib@1.1%2Bcu13");
    assert_eq!(
        purls("team"),
        "pkg:pypi/zqapp@1.1 pkg:pypi/zqdep@2.0 pkg:pypi/zqlib@1.1%2Bcu13"
    );
    let license = |name| sbom(name)["metadata"]["component"]["licenses"][0].to_string();
    assert_eq!(license("zqlib"), r#"{"expression":"MIT OR Apache-2.0"}"#);
    assert_eq!(license("zqapp"), r#"{"license":{"name":"Our own terms"}}"#);
}

#[test]
fn a_stack_is_done_only_once_it_has_passed() {
    let sandbox = with_an_app();
    sandbox.write("bad.py", "import zqapp\nraise SystemExit('no good')");
    sandbox.write("good.py", "import zqapp, zqdep");
    sandbox
        .fails(&format!("{IMPORT} zqapp --test bad.py"))
        .says("| no good");
    sandbox.ok("test ! -e channel");
    sandbox.ok(&format!("{IMPORT} zqapp --no-test"));
    sandbox.fails(&format!("{IMPORT} zqapp --test bad.py"));
    sandbox
        .ok(&format!("{IMPORT} zqapp --test good.py"))
        .says("good.py passed");
}

#[test]
fn a_mistaken_option_is_refused_before_anything_is_resolved() {
    let sandbox = with_an_app();
    sandbox.write(
        "test_app.py",
        "import zqapp\n\ndef test_app():\n    assert False\n",
    );
    sandbox.write("pins.txt", "zqlib==1.0");
    for (options, message) in [
        (
            "--test test_app.py",
            "test_app.py:3: nothing calls test_app",
        ),
        ("--test absent.py", "absent.py"),
        (
            "-c pins.txt",
            "pins.txt is a file, but -c names a conda channel",
        ),
        ("--name A/b", "cannot be a package's name"),
    ] {
        let ran = sandbox.fails(&format!("{IMPORT} zqapp {options}"));
        ran.says(message).omits("resolve");
    }
}

#[test]
fn the_platforms_of_a_stack_share_its_version() {
    let sandbox = with_an_app();
    let import = "repack import zqapp --name team --no-test";
    for (options, spec) in [
        ("--python 3.12", "team=1\n"),
        ("--python 3.12 --target-platform win-64", "team=1\n"),
        ("--python 3.13", "team=2\n"),
    ] {
        sandbox.ok(&format!("{import} {options}")).says(spec);
    }
}

#[test]
fn a_dependencys_broken_module_is_its_vendors_fault() {
    let sandbox = with_an_app();
    sandbox.wheel("zqlib-2.0", PURE, "", &[("zqplugin.py", "import zqabsent")]);
    sandbox
        .ok(&format!("{IMPORT} zqapp"))
        .says("zqplugin: does not import, and zqlib is installed just as by pip");
    sandbox
        .fails(&format!("{IMPORT} zqapp zqlib"))
        .says("the module zqplugin of zqlib 2.0 does not import");
}

#[test]
fn a_named_project_may_have_an_adapter_for_one_that_is_not_installed() {
    let sandbox = Sandbox::for_wheels();
    let import = |version: &str, adapter: &str| {
        let files = [("zqdb.py", ""), ("zqadapter.py", adapter)];
        sandbox.wheel(&format!("zqdb-{version}"), PURE, "", &files);
        sandbox.run("repack import --python 3.12 zqdb")
    };
    import("1.0", "import zqabsent")
        .exits(0)
        .says("zqadapter: does not import");
    import("2.0", "import json.absent")
        .exits(1)
        .says("the module zqadapter of zqdb 2.0 does not import");

    let files = [("zq/good.py", ""), ("zq/rpc.py", "import zq.absent")];
    sandbox.wheel("zqprotos-1.0", PURE, "", &files);
    let import = "repack import --python 3.12 zqprotos";
    sandbox.ok(import).says("zq.rpc: does not import");
    sandbox
        .ok(&format!("{import} --skip-import zq"))
        .says("zq.good, zq.rpc: --skip-import names it");

    let files = [
        ("zq/a.py", "import zqabsent"),
        ("zq/b.py", "import zqabsent"),
    ];
    sandbox.wheel("zqprotos-2.0", PURE, "", &files);
    sandbox
        .fails(import)
        .says("the module zq.a of zqprotos 2.0 does not import")
        .says("nor does zq.b: ModuleNotFoundError");
}

#[test]
fn a_library_that_only_this_machine_has_is_reported() {
    let sandbox = Sandbox::for_wheels().open_to_scripts();
    sandbox.library("machine/libzqgl.so.1", fixtures::ANSWER, "");
    sandbox.extension(
        "zqview-1.0/zqview",
        "machine/libzqgl.so.1 -Wl,-rpath,$PWD/machine",
    );
    sandbox.wheel("zqview-1.0", NATIVE, "", &[]);
    for _ in ["converted", "kept"] {
        sandbox
            .ok("repack import --python 3.12 zqview")
            .says("1 of 1 libraries load")
            .says("needs libzqgl.so.1, which this machine has but the stack lacks")
            .says("needs: glibc 2.28\n");
    }
}

#[test]
fn a_later_import_takes_nothing_from_an_earlier_stack() {
    let sandbox = with_an_app();
    sandbox
        .ok(&format!("{IMPORT} zqapp --no-test"))
        .says("from the channels: zqdep 2.0");
    for release in ["zqlib-2.0", "zqdep-1.0"] {
        sandbox.plain_wheel(release, "");
    }
    sandbox.ok("repack promote stack-zqapp --from channel --to prod");
    sandbox
        .ok(&format!("{IMPORT} zqlib zqdep==1.0 --no-test --name later"))
        .says("Copied zqdep-2.0-0.conda");
    sandbox.ok("repack promote later --from channel --to prod; ls prod/noarch/zqdep-2.0-0.conda");
    for client in CLIENTS {
        assert_eq!(
            installed(&sandbox, client, "stack-zqapp"),
            "1.0 2.0",
            "{client}"
        );
    }
}

#[test]
fn a_stacks_old_setuptools_is_not_the_channels_newest() {
    let sandbox = Sandbox::for_wheels();
    sandbox.plain_wheel("setuptools-1.0", "");
    sandbox.plain_package("setuptools", "900", &[]);
    let import = format!("{IMPORT} setuptools --no-test");
    sandbox.ok(&import).says("Copied setuptools-900-0.conda");
    sandbox.ok(&import).omits("Copied");
    sandbox.ok("repack promote stack-setuptools --from channel --to prod");
    sandbox.ok("ls prod/noarch/setuptools-900-0.conda");
}

#[test]
fn the_explicit_list_installs_the_tested_environment() {
    let sandbox = with_an_app();
    sandbox
        .ok(&format!("{IMPORT} zqapp"))
        .says("tested environment: pylock.explicit.txt");
    let create = format!(
        "{} create -qy -r $PWD/mamba -p $PWD/env",
        tool("micromamba")
    );
    sandbox.ok(&format!(
        "{create} -f pylock.explicit.txt; env/bin/python -c 'import zqapp, zqlib, zqdep'"
    ));
    sandbox.plain_wheel("zqlib-2.0", "");
    sandbox.ok(&format!(
        "{IMPORT} zqapp --no-test; test ! -e pylock.explicit.txt; grep zqlib-1.0 pylock.explicit.1.txt"
    ));
}

#[test]
fn a_lock_file_of_format_1_gives_a_stack() {
    let sandbox = with_an_app();
    let mut lock = r#"lock-version = "1.0"
created-by = "repack"
requires-python = "==3.12.*"
environments = ["sys_platform == 'linux' and platform_machine == 'x86_64'"]

[tool.repack]
format = 1
asked = ["zqapp"]
python = "3.12"
target-platform = "linux-64"
self-contained = false
named = ["zqapp"]
converted = ["zqapp", "zqlib"]
"#
    .to_owned();
    for (name, version) in [("zqapp", "1.0"), ("zqdep", "2.0"), ("zqlib", "1.0")] {
        let file = format!("{name}-{version}-{PURE}.whl");
        let sha256 = sandbox.sha256(&format!("wheels/{file}"));
        lock += &format!(
            "[[packages]]\nname = '{name}'\nversion = '{version}'\n\
             [[packages.wheels]]\nname = '{file}'\npath = 'wheels/{file}'\nhashes.sha256 = '{sha256}'\n"
        );
    }
    sandbox.write("pylock.toml", lock);
    sandbox.plain_wheel("zqlib-2.0", "");
    sandbox
        .ok("repack import pylock.toml -c ./up -c conda-forge --no-test")
        .says("from the channels: zqdep 2.0");
    assert_eq!(installed(&sandbox, "micromamba", "stack-zqapp"), "1.0 2.0");
}

#[test]
fn an_import_brings_along_the_python_that_its_channel_hides() {
    let sandbox = Sandbox::for_wheels();
    sandbox.plain_wheel("zqapp-1.0", "");
    let import = "repack import zqapp --python 3.12 --no-test";
    sandbox.ok(import).omits("would hide");
    sandbox.publish("channel", "python", "3.13", "x");
    sandbox
        .ok(import)
        .says("needs `python 3.12.*`, which channel would hide");
    sandbox.ok("ls channel/linux-64/python-3.12.*");
}
