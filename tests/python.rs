//! Packages of Python code, built with a real pip and installed by real clients.

use serde_json::json;

use crate::support::{Sandbox, fixtures, tools};

const MODULE: &[u8] = b"def main():\n    print('hello')\n";

/// A sandbox with `a/tiny-1.0-py3-none-any.whl`, which has a module, a script and an entry point.
fn with_wheel() -> Sandbox {
    let sandbox = Sandbox::online();
    let files: [(&str, &[u8]); 4] = [
        ("tiny.py", MODULE),
        (
            "tiny-1.0.data/scripts/tiny-script",
            b"#!python\nimport tiny; tiny.main()\n",
        ),
        (
            "tiny-1.0.dist-info/entry_points.txt",
            b"[console_scripts]\ntiny = tiny:main\n",
        ),
        ("tiny-1.0.dist-info/RECORD", b""),
    ];
    sandbox.write(
        "a/tiny-1.0-py3-none-any.whl",
        fixtures::wheel("tiny", "1.0", "", &files),
    );
    sandbox
}

#[test]
fn a_noarch_package_from_pip_works_with_another_python() {
    let sandbox = with_wheel();
    sandbox.write("a/conda_build_config.yaml", "python:\n  - 3.11\n  - 3.12");
    sandbox.recipe(
        "a",
        "\
build:
  noarch: python
  script: '{{ PYTHON }} -m pip install $RECIPE_DIR/*.whl'
  entry_points: tiny = tiny:main
requirements:
  host:
    - python
    - pip
  run: python >=3.9
test: {imports: tiny, commands: tiny && tiny-script}",
    );
    sandbox
        .ok("repack build a")
        .says("test scripts passed")
        .omits("build-path");
    let package = "channel/noarch/a-1.0-py_0.conda";
    let index = sandbox.packed_json(package, "info/index.json");
    assert_eq!(index["noarch"], "python");
    assert_eq!(index["depends"], json!(["python >=3.9"]));
    let files = sandbox.packed(package, "info/files");
    let files: Vec<_> = files
        .lines()
        .filter(|file| !file.contains(".dist-info/"))
        .collect();
    assert_eq!(
        files,
        ["python-scripts/tiny-script", "site-packages/tiny.py"]
    );
    assert_eq!(
        sandbox.packed(package, "site-packages/tiny-1.0.dist-info/INSTALLER"),
        "conda\n"
    );
    sandbox.ok("repack build a --no-test").says("unchanged");

    let micromamba = tools::tool("micromamba");
    let ran = sandbox.ok(&format!("{micromamba} create -qy -r $PWD/mamba -p $PWD/env -c ./channel -c conda-forge a python=3.11 >&2; env/bin/tiny; env/bin/tiny-script"));
    assert_eq!(ran.out, "hello\nhello\n");
}

#[test]
fn an_abi3_package_keeps_its_platform_and_its_search_paths() {
    let sandbox = Sandbox::online();
    sandbox.library("a/files/libb.so", fixtures::ANSWER, "");
    sandbox.library("a/files/liba.so", fixtures::CALLS_ANSWER, "a/files/libb.so");
    sandbox.recipe_yaml(
        "a",
        "\
source: {path: files}
build:
  python: {version_independent: true}
  script: mkdir $SP_DIR/a; cp liba.so $SP_DIR/a; cp libb.so $PREFIX/lib
requirements: {host: [python 3.12.*], run: [python >=3.12]}
tests: [{package_contents: {site_packages: [a/liba.so]}}]",
    );
    sandbox
        .ok("repack build a && repack inspect --audit channel/*/a-*")
        .says("2 of 2 libraries load")
        .omits("unreachable")
        .omits("load-unaided");
    let index = sandbox.packed_json("channel/linux-64/a-*", "info/index.json");
    assert_eq!(index["noarch"], "python");
    assert_eq!(index["depends"], json!(["python >=3.12"]));
    assert_eq!(
        sandbox.packed("channel/*/a-*", "info/files"),
        "lib/libb.so\nsite-packages/a/liba.so\n"
    );
}

#[test]
fn a_platform_package_holds_its_entry_points_and_byte_code() {
    let sandbox = Sandbox::online();
    sandbox.write("a/tiny.py", MODULE);
    sandbox.write("a/build.sh", "cp $RECIPE_DIR/tiny.py $SP_DIR; touch $SP_DIR/old.pyo\nprintf '#!/opt/bin/python\\nimport tiny' >$PREFIX/bin/old");
    sandbox.recipe("a", "build: {entry_points: tiny = tiny:main}\nrequirements: {host: python, run: python}\ntest: {commands: tiny | grep hello && old}");
    sandbox.ok("repack build a").says("test scripts passed");
    assert_eq!(
        sandbox.packed("channel/linux-64/a-1.0-py312_0.conda", "info/files"),
        "bin/old\nbin/tiny\nlib/python3.12/site-packages/__pycache__/tiny.cpython-312.pyc\nlib/python3.12/site-packages/tiny.py\n"
    );
}

#[test]
fn a_noarch_python_package_is_tested_with_a_python_that_it_does_not_declare() {
    let sandbox = Sandbox::online();
    sandbox.recipe_yaml(
        "a",
        "build: {noarch: python}\ntests: [{script: test -x $PREFIX/bin/python}]",
    );
    sandbox.ok("repack build a").says("test scripts passed");
}

#[test]
fn a_package_is_tested_with_the_python_that_its_noarch_sibling_needs() {
    let sandbox = Sandbox::online();
    sandbox.write(
        "a/meta.yaml",
        "package: {name: a, version: '1'}\nrequirements: {run: [b]}\ntest: {commands: [test -x $PREFIX/bin/python]}\noutputs: [{name: b, noarch: python}]",
    );
    sandbox.ok("repack build a").says("test scripts passed");
}

#[test]
fn the_audit_and_the_package_agree_on_the_names_that_prefix_patterns_match() {
    let sandbox = Sandbox::online();
    sandbox.write(
        "a/build.sh",
        r"mkdir -p $PREFIX/bin; cd $PREFIX/bin; printf '%s\0' $PREFIX | tee listed > missed",
    );
    sandbox.recipe(
        "a",
        "build: {noarch: python, detect_binary_files_with_prefix: false, binary_has_prefix_files: [python-scripts/listed, bin/missed]}",
    );
    sandbox
        .ok("repack build a --no-test")
        .says("patterns know it as python-scripts/missed")
        .omits("python-scripts/listed");
    let replaced = sandbox.packed("channel/noarch/a-*", "info/has_prefix");
    assert_eq!(replaced.lines().count(), 1, "{replaced}");
    assert!(
        replaced.ends_with(" binary python-scripts/listed\n"),
        "{replaced}"
    );
}
