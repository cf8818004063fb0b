//! What `repack import` makes of wheels, and how real clients install it.

use serde_json::json;

use crate::support::Sandbox;
use crate::support::clients::CLIENTS;
use crate::support::fixtures::{ANSWER, CALLS_ANSWER, dll};
use crate::support::http::{mock, response};
use crate::support::tools::tool;
use crate::support::wheels::{NATIVE, PURE};

const IMPORT: &str = "repack import --python 3.12";

/// `tiny_app` reaches its GPU library as torch does: through the extra of a wheel with no code, and by its RPATH.
fn with_a_stack() -> Sandbox {
    let sandbox = Sandbox::for_wheels();
    let libraries = "tiny_blas-13.1/tinyvendor/cu13/lib";
    sandbox.library(&format!("{libraries}/libtinyblas.so.13"), ANSWER, "");
    sandbox.library("elsewhere/libtinympi.so.40", ANSWER, "");
    sandbox.library(
        &format!("{libraries}/plugin_mpi.so.1"),
        CALLS_ANSWER,
        "elsewhere/libtinympi.so.40",
    );
    sandbox.wheel("tiny_blas-13.1", NATIVE, "", &[]);
    let kit = "Provides-Extra: blas\nRequires-Dist: tiny-blas==13.*; extra == 'blas'";
    sandbox.wheel("tiny_kit-13.0", PURE, kit, &[]);
    sandbox.ok(&format!(
        "env -u PIP_NO_INDEX {} download -q -d wheels six==1.16.0",
        tool("pip")
    ));

    let flags =
        format!("{libraries}/libtinyblas.so.13 -Wl,-rpath,'$ORIGIN/../tinyvendor/cu13/lib'");
    sandbox.extension("tiny_app-2.0+cu130/tiny_app", &flags);
    let metadata = "License-Expression: MIT\nRequires-Dist: tiny-kit[blas]~=13.0\nRequires-Dist: six>=1.10\nRequires-Dist: absent; sys_platform == 'win32'";
    let files = [
        (
            "tiny_app/__init__.py",
            "import six\nfrom . import fast\ndef main(): print(fast.value)",
        ),
        (
            "tiny_app-2.0+cu130.dist-info/entry_points.txt",
            "[console_scripts]\ntiny-run = tiny_app:main",
        ),
        (
            "tiny_app-2.0+cu130.data/scripts/tiny-script",
            "#!python\nimport tiny_app; tiny_app.main()",
        ),
        ("tiny_app-2.0+cu130.data/data/share/tiny.txt", "data"),
    ];
    sandbox.wheel(
        "tiny_app-2.0+cu130",
        "cp310-abi3-manylinux_2_17_x86_64",
        metadata,
        &files,
    );
    sandbox
}

/// Writes what it needs, and gives a command that installs into `FOLDER/.pixi/envs/default`.
fn install(sandbox: &Sandbox, client: &str, folder: &str, python: &str, name: &str) -> String {
    let channel = sandbox.path("channel").display().to_string();
    let program = tool(client);
    if client != "pixi" {
        let cache = "CONDA_PKGS_DIRS=$PWD/packages MAMBA_ROOT_PREFIX=$PWD/mamba CONDA_NUMBER_CHANNEL_NOTICES=0";
        return format!(
            "{cache} {program} create -qy -p $PWD/{folder}/.pixi/envs/default --override-channels -c {channel} -c conda-forge python={python} pip {name}"
        );
    }
    sandbox.write(
        &format!("{folder}/pixi.toml"),
        format!("[workspace]\nchannels = ['{channel}', 'conda-forge']\nplatforms = ['linux-64']\n[dependencies]\npython = '{python}.*'\npip = '*'\n{name} = '*'\n"),
    );
    format!("{program} install --manifest-path {folder}/pixi.toml")
}

#[test]
fn a_stack_imports_and_runs_with_every_client() {
    let sandbox = with_a_stack();
    sandbox
        .ok(&format!("{IMPORT} tiny-app"))
        .says("plugin_mpi.so.1: is a plug-in that needs libtinympi.so.40")
        .says("2 of 2 modules import; 2 of 3 libraries load")
        .says("from the channels: six");
    let app = sandbox.record("channel", "tiny-app");
    assert_eq!(app["version"], "2.0+cu130");
    assert_eq!(app["purls"], json!(["pkg:pypi/tiny-app"]));
    assert_eq!(app["license"], "MIT");
    assert_eq!(
        app["depends"],
        json!([
            "__glibc >=2.17,<3.0.a0",
            "cuda-version >=13,<14",
            "python >=3.10",
            "python-gil",
            "six >=1.10",
            "tiny-blas >=13dev0,<14dev0",
            "tiny-kit >=13.0,<14dev0"
        ])
    );
    assert_eq!(sandbox.record("channel", "tiny-kit")["subdir"], "noarch");
    sandbox.ok("repack verify channel/*/tiny-blas-* --source wheels/tiny_blas-*");

    let check_record = "import base64, hashlib, importlib.metadata as m\nfor f in m.files('tiny-app'):\n  b = f.locate().read_bytes()\n  assert not f.hash or base64.urlsafe_b64encode(hashlib.sha256(b).digest()).rstrip(b'=').decode() == f.hash.value\nprint(m.distribution('tiny-app').read_text('INSTALLER'))";
    sandbox.write("check_record.py", check_record);
    // The module is of the stable ABI, so it serves a later Python too.
    for (client, python) in CLIENTS.into_iter().zip(["3.12", "3.13", "3.12"]) {
        sandbox.ok(&install(&sandbox, client, client, python, "tiny-app"));
        let prefix = format!("{client}/.pixi/envs/default");
        let ran = sandbox.ok(&format!(
            "cd {prefix}; bin/tiny-run; bin/tiny-script; cat share/tiny.txt"
        ));
        assert_eq!(ran.out, "42\n42\ndata", "{client}");
        sandbox
            .ok(&format!("{prefix}/bin/python check_record.py"))
            .says("conda");
        let library = format!("{prefix}/lib/python{python}/site-packages/tiny_app/fast.abi3.so");
        sandbox.ok(&format!("cmp {library} tiny_app-*/tiny_app/fast.abi3.so"));
    }
    sandbox.ok("conda/.pixi/envs/default/bin/pip check");
}

#[test]
fn a_second_import_builds_only_what_the_channel_lacks() {
    let sandbox = with_a_stack();
    sandbox
        .ok(&format!("{IMPORT} tiny-app --no-test"))
        .says("tests: skipped (--no-test)");
    sandbox
        .ok(&format!("{IMPORT} tiny-app"))
        .says("4 packages, 0 of them new")
        .says("modules import")
        .omits("unpack");
    sandbox.plain_wheel("tiny_other-1.0", "Requires-Dist: tiny-blas");
    sandbox
        .ok(&format!("{IMPORT} tiny-other --dry-run"))
        .says(".conda, which the channel has")
        .says("Would convert 1 of 2 wheels");
    sandbox
        .ok(&format!(
            "{IMPORT} tiny-other --no-test -c ./channel -c conda-forge"
        ))
        .says("3 packages, 2 of them new")
        .says("lock:  pylock.tiny-other.toml");
    assert!(sandbox.read("pylock.toml").contains("tiny-app"));
}

#[test]
fn a_module_that_does_not_import_publishes_nothing_and_the_next_run_resumes() {
    let sandbox = Sandbox::for_wheels();
    sandbox.plain_wheel("tiny_sound-1.0", "");
    let files = [("tiny_broken.py", "import undeclared")];
    sandbox.wheel("tiny_broken-1.0", PURE, "Requires-Dist: tiny-sound", &files);
    sandbox
        .fails(&format!("{IMPORT} tiny-broken"))
        .says("the module tiny_broken of tiny-broken 1.0 does not import")
        .says("No module named 'undeclared'");
    sandbox.ok("test ! -e channel -a ! -e pylock.toml");
    sandbox
        .ok(&format!("{IMPORT} tiny-broken --skip-import tiny_broken"))
        .omits("unpack")
        .says("1 of 2 modules import; 0 of 0 libraries load; 1 skipped");
    sandbox.record("channel", "tiny-sound");
}

#[test]
fn markers_and_tags_decide_what_a_package_serves() {
    let sandbox = Sandbox::for_wheels();
    sandbox.plain_wheel("tiny_dep-1.0+cu130", "");
    // Like setuptools' launchers, it asks for no runtime here.
    for wheel in ["tiny_old-1.0rc1", "tiny_exact-1.0"] {
        let launcher = dll(0x8664, "VCRUNTIME140.dll");
        sandbox.write(&format!("{wheel}/launchers/{wheel}.exe"), launcher);
    }
    sandbox.plain_wheel(
        "tiny_unix-1.0",
        "Requires-Dist: tiny-dep==1.0; os_name == 'posix'",
    );
    sandbox.plain_wheel(
        "tiny_old-1.0rc1",
        "Requires-Python: >=3.8\nRequires-Dist: absent; python_version < '3.11'",
    );
    sandbox.library("elsewhere/libcudart.so.12", ANSWER, "");
    sandbox.library("elsewhere/libstdc++.so.6", ANSWER, "");
    sandbox.library("tiny_exact-1.0/tiny/libx.so", CALLS_ANSWER, "elsewhere/*");
    sandbox.wheel(
        "tiny_exact-1.0",
        "cp312-cp312-manylinux_2_28_x86_64",
        "",
        &[],
    );
    sandbox.ok(&format!(
        "{IMPORT} tiny-unix tiny-old==1.0rc1 tiny-exact --no-test"
    ));
    for (name, subdir, depends) in [
        (
            "tiny-unix",
            "linux-64",
            json!(["python", "tiny-dep ==1.0|==1.0+cu130"]),
        ),
        ("tiny-old", "noarch", json!(["python >=3.11"])),
        (
            "tiny-exact",
            "linux-64",
            json!([
                "__glibc >=2.28,<3.0.a0",
                "libstdcxx",
                "python >=3.12,<3.13dev0",
                "python_abi 3.12.* *_cp312"
            ]),
        ),
    ] {
        let record = sandbox.record("channel", name);
        assert_eq!(
            (&record["subdir"], &record["depends"]),
            (&json!(subdir), &depends)
        );
    }
    sandbox.ok(&format!(
        "{IMPORT} tiny-unix --target-platform win-64 --no-test --output-dir windows"
    ));
    assert_eq!(
        sandbox.record("windows", "tiny-unix")["depends"],
        json!(["python"])
    );
}

#[test]
fn pixi_takes_a_pypi_dependency_from_the_channel() {
    let sandbox = Sandbox::for_wheels();
    sandbox.plain_wheel("six-0.0.1", "");
    sandbox.plain_wheel("tiny_app-1.0", "Requires-Dist: six<0.1");
    sandbox.ok(&format!("{IMPORT} tiny-app --no-test"));
    sandbox.plain_wheel("tiny_user-1.0", "Requires-Dist: six");
    let command = install(&sandbox, "pixi", "pixi", "3.12", "tiny-app");
    // With a map of its own, pixi asks no outside service for names.
    sandbox.write("pixi/map.json", "{}");
    let manifest = sandbox.read("pixi/pixi.toml").replace(
        "[dependencies]",
        "conda-pypi-map = { conda-forge = 'map.json' }\n[dependencies]",
    );
    let empty_index = mock(|_, _| response("404 Not Found", "", b""));
    let pypi = format!(
        "[pypi-options]\nindex-url = '{empty_index}'\nfind-links = [{{ path = '../wheels' }}]\n[pypi-dependencies]\ntiny-user = '*'\n"
    );
    sandbox.write("pixi/pixi.toml", manifest + &pypi);
    sandbox.ok(&command);
    let lock = sandbox.read("pixi/pixi.lock");
    assert!(lock.contains("tiny_user-1.0-py3-none-any.whl"), "{lock}");
    assert!(!lock.contains("six-0.0.1-py3-none-any.whl"), "{lock}");
}

#[test]
fn a_constraint_holds_when_the_stack_is_installed() {
    let sandbox = Sandbox::for_wheels();
    for version in ["1.0", "2.0"] {
        sandbox.plain_wheel(&format!("tiny_base-{version}"), "");
        sandbox.plain_package("tiny_base", version, &[]);
    }
    sandbox.plain_wheel("tiny_middle-1.0", "Requires-Dist: tiny-base");
    sandbox.plain_wheel("tiny_app-1.0", "Requires-Dist: tiny-middle");
    sandbox.write("constraints.txt", "tiny-base==1.0\nunused<2");
    sandbox.write("requirements.txt", "-c constraints.txt\ntiny-app");
    for (source, channel) in [("-r requirements.txt", "first"), ("pylock.toml", "again")] {
        sandbox
            .ok(&format!(
                "{IMPORT} {source} -c ./up -c conda-forge --no-test --output-dir {channel}"
            ))
            .says("from the channels: tiny-base 1.0");
        assert_eq!(
            sandbox.record(channel, "tiny-app")["depends"],
            json!(["python", "tiny-base ==1.0", "tiny-middle"])
        );
    }
}

#[test]
fn a_local_version_is_newer_than_its_release() {
    let sandbox = Sandbox::for_wheels();
    for version in ["2.3+fix4", "2.3"] {
        let wheel = sandbox.plain_wheel(&format!("tiny-{version}"), "");
        sandbox.ok(&format!("{IMPORT} {wheel} --no-test"));
    }
    sandbox
        .ok("repack promote tiny --from channel --to prod --dry-run")
        .says("tiny-2.3+fix4-")
        .omits("tiny-2.3-");
    sandbox
        .ok("repack prune channel --keep 1 --dry-run")
        .omits("tiny-2.3+fix4-");
}

#[test]
fn a_package_admits_only_the_pythons_that_it_is_right_for() {
    let sandbox = Sandbox::for_wheels();
    sandbox.plain_wheel("tiny_shim-1.0", "");
    sandbox.plain_wheel("tiny_app-1.0", "");
    let shim = "Requires-Dist: tiny-shim; python_full_version < '3.12.1'";
    sandbox.plain_wheel(
        "tiny_app-2.0",
        &format!("Requires-Python: >=3.9,!=3.12.0\n{shim}"),
    );
    sandbox.library(
        "tiny_fast-1.0/tiny/fast.cpython-312-x86_64-linux-gnu.so",
        ANSWER,
        "",
    );
    sandbox.wheel("tiny_fast-1.0", "py3-none-linux_x86_64", "", &[]);
    sandbox.ok(&format!("{IMPORT} tiny-app tiny-fast --no-test"));
    let app = sandbox.record("channel", "tiny-app");
    assert_eq!(app["version"], "2.0");
    assert_eq!(app["depends"], json!(["python >=3.12.1,!=3.12.0"]));
    let fast = sandbox.record("channel", "tiny-fast");
    assert!(
        fast["depends"]
            .to_string()
            .contains("python_abi 3.12.* *_cp312")
    );
}

#[test]
fn installed_modules_start_as_after_pip() {
    let sandbox = Sandbox::for_wheels();
    let source = "void _ZdlPv(void *); void release(void *p) { _ZdlPv(p); }";
    let flags = "-l:libstdc++.so.6 -Wl,--enable-new-dtags,-rpath,'$ORIGIN'";
    sandbox.library("tiny_sdk-1.0/tiny_sdk/viewer/libtiny.so", source, flags);
    let files = [
        ("tiny_sdk.pth", "tiny_sdk\n"),
        (
            "tiny_sdk/viewer/__init__.py",
            "import ctypes\nassert __name__ == 'viewer'\nctypes.CDLL(__path__[0] + '/libtiny.so')",
        ),
    ];
    sandbox.wheel(
        "tiny_sdk-1.0",
        "cp312-cp312-manylinux_2_17_x86_64",
        "",
        &files,
    );
    sandbox
        .ok(&format!("{IMPORT} tiny-sdk"))
        .says("1 of 1 modules import");
    sandbox.ok(&install(&sandbox, "micromamba", "env", "3.12", "tiny-sdk"));
    let python = "env/.pixi/envs/default/bin/python -B";
    sandbox.ok(&format!(
        "{python} -v -c 'import viewer' 2>&1 | grep 'code object from.*viewer.*pyc'"
    ));
    let maps = sandbox.ok(&format!(
        "{python} -c 'import viewer; print(open(\"/proc/self/maps\").read())'"
    ));
    maps.says("default/lib/libstdc++");
}

#[test]
fn a_windows_script_names_the_environments_python() {
    let sandbox = Sandbox::for_wheels();
    let files = [("tiny-1.0.data/scripts/run.py", "#!python\n")];
    sandbox.wheel("tiny-1.0", "cp312-cp312-win_amd64", "", &files);
    // Python may come from a channel that the import does not know.
    sandbox.ok("mkdir none; repack index none");
    sandbox.ok(&format!(
        "{IMPORT} tiny --target-platform win-64 --no-test -c ./none"
    ));
    let package = sandbox.unpack("channel/win-64/tiny-1.0-*");
    assert!(
        sandbox
            .read(&format!("{package}/python-scripts/run.py"))
            .ends_with("/python.exe\n")
    );
}

#[test]
fn wheels_that_pip_installs_together_are_imported_together() {
    let sandbox = Sandbox::for_wheels();
    for major in [12, 13] {
        sandbox.library(
            &format!("tiny_rt{major}-1.0/tiny{major}/libcudart.so.{major}"),
            ANSWER,
            "",
        );
        sandbox.wheel(&format!("tiny_rt{major}-1.0"), NATIVE, "", &[]);
    }
    sandbox.wheel(
        "tiny_sight-1.0",
        PURE,
        "",
        &[("sight/__init__.py", "print('plain')")],
    );
    let needs = "Requires-Dist: tiny-sight\nRequires-Dist: tiny-rt12\nRequires-Dist: tiny-rt13";
    sandbox.wheel(
        "tiny_extra-1.0",
        PURE,
        needs,
        &[("sight/__init__.py", "print('extra')")],
    );
    sandbox
        .ok(&format!("{IMPORT} tiny-extra"))
        .says("sight/__init__.py: is in tiny-sight and tiny-extra; as with pip, that of tiny-extra is installed");
    let depends = |name| sandbox.record("channel", name)["depends"].to_string();
    assert!(depends("tiny-rt13").contains("cuda-version >=13"));
    assert!(!depends("tiny-rt12").contains("cuda-version"));
    sandbox.ok(&install(
        &sandbox,
        "micromamba",
        "env",
        "3.12",
        "tiny-sight",
    ));
    sandbox
        .ok("env/.pixi/envs/default/bin/python -c 'import sight'")
        .says("extra");
}
