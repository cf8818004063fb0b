//! Split packages, other platforms and recipe.yaml.

use serde_json::json;

use crate::support::fixtures::{ANSWER, dll};
use crate::support::{Sandbox, tools::tool};

#[test]
fn outputs_share_one_run_of_the_script() {
    let sandbox = Sandbox::new();
    sandbox.write("a/build.sh", "echo ran >> $RECIPE_DIR/../runs; cd $PREFIX; mkdir lib include; touch lib/x.1 lib/x.la include/{x,private}.h; ln -s $PREFIX/lib/x.1 lib/x");
    sandbox.write("a/docs.sh", "test -f $PREFIX/lib/x.1; touch $PREFIX/manual");
    sandbox.recipe(
        "a",
        r#"outputs:
  - name: a-all
    requirements:
      run:
        - {{ pin_subpackage("a-dev", exact=True) }}
    test:
      commands: test -f $PREFIX/lib/x -a -f $PREFIX/include/x.h
  - name: a-dev
    files:
      include:
        - include
        - lib/x
      exclude:
        - "*/private.h"
    requirements:
      run:
        - {{ pin_subpackage("a-lib", exact=True) }}
  - name: a-lib
    files:
      - lib/*.*
  - name: a-docs
    script: docs.sh
    build:
      noarch: generic
  - name: a-empty
    files:
      - Library  # [win]"#,
    );
    sandbox.ok("repack build a");
    assert_eq!(sandbox.read("runs"), "ran\n");
    for (name, files) in [
        ("linux-64/a-all", ""),
        ("linux-64/a-dev", "include/x.h\nlib/x\n"),
        ("linux-64/a-lib", "lib/x.1\n"),
        ("noarch/a-docs", "manual\n"),
        ("linux-64/a-empty", ""),
    ] {
        assert_eq!(
            sandbox.packed(&format!("channel/{name}-1*"), "info/files"),
            files
        );
    }
    assert_eq!(
        sandbox.packed_json("channel/*/a-dev-*", "info/index.json")["depends"],
        json!(["a-lib 1.0 0"])
    );
}

#[test]
fn a_pattern_never_takes_a_dependencys_files_silently() {
    let sandbox = Sandbox::new();
    sandbox.ok(&format!(
        "repack publish {} --to upstream",
        sandbox.package("in", "other", "1", "x")
    ));
    let recipe = |files| {
        sandbox.recipe("a", &format!("build: {{script: mkdir $PREFIX/share; touch $PREFIX/share/own}}\noutputs:\n  - name: b\n    requirements: {{host: other}}\n    files: {files}"))
    };
    recipe("\n      - share\n      - typo");
    sandbox
        .ok("repack build a")
        .says("warning[dependency-file]")
        .says("share/other.txt")
        .says("warning[unmatched-pattern]");
    recipe("{include: share}");
    sandbox
        .ok("repack build a --force")
        .omits("dependency-file")
        .omits("unmatched-pattern");
    assert_eq!(sandbox.packed("channel/*/b-*", "info/files"), "share/own\n");
}

#[test]
fn install_rules_rename_link_write_and_edit() {
    let sandbox = Sandbox::new();
    sandbox.library("a/files/x/libanswer.so.1", ANSWER, "");
    sandbox.ok("cd a/files; mv x/libanswer.so.1 x/libanswer.so.1.2; echo at /usr/lib > notes; touch x/libanswer.a");
    sandbox.recipe(
        "a",
        r#"source: {path: files}
test:
  commands: test "$(cat $PREFIX/share/a/where $PREFIX/doc)" = "$PREFIX;at /lib"
extra:
  repack:
    install:
      - {from: x/*, exclude: "**/*.a", to: lib/, links: true}
      - {from: notes, to: share/a/README}
      - {link: doc, target: share/a/README}
      - {write: share/a/where, text: "{{ PREFIX }};"}
      - {edit: share/a/README, replace: /usr, with: ""}"#,
    );
    sandbox.ok("repack build a").says("test scripts passed");
    let links = sandbox
        .ok(&format!(
            "cd {}; find lib doc ! -type d -printf '%p %l\\n' | sort",
            sandbox.unpack("channel/*/a-*")
        ))
        .out;
    assert_eq!(
        links,
        "doc share/a/README\nlib/libanswer.so libanswer.so.1\nlib/libanswer.so.1 libanswer.so.1.2\nlib/libanswer.so.1.2 \n"
    );
    assert_eq!(sandbox.read("a/files/notes"), "at /usr/lib\n");
}

#[test]
fn windows_packages_are_built_here_unless_they_need_a_batch_file() {
    let sandbox = Sandbox::new();
    sandbox.write("a/files/Library/bin/a.dll", dll(0x8664, "KERNEL32.dll"));
    sandbox.vendor_recipe("a", "", "test: {commands: dir}", "");
    sandbox
        .ok("repack build a --target-platform win-64")
        .says("win-64 programs cannot run")
        .says("skipped[load]")
        .omits("passed");
    sandbox.ok(&format!(
        "{} create -qy -p $PWD/env --platform win-64 --override-channels -c ./channel a; test -f env/Library/bin/a.dll",
        tool("micromamba")
    ));
    sandbox.recipe("b", "source: {url: missing.zip}");
    sandbox.write("b/bld.bat", "copy x y");
    sandbox
        .fails("repack build b --target-platform win-64")
        .says("batch file")
        .omits("missing.zip");
}

#[test]
fn recipe_yaml_gives_what_rattler_build_gives() {
    let sandbox = Sandbox::online();
    sandbox.library("a/files/libanswer.so.1", ANSWER, "");
    sandbox.write("a/variants.yaml", "zlib:\n  - '1.3'\n");
    sandbox.write(
        "a/recipe.yaml",
        r#"context:
  version: "1.2"
recipe:
  name: answers
  version: ${{ version }}
source:
  path: files
outputs:
  - package:
      name: libanswer
    build:
      script:
        - if: unix
          then: mkdir -p $PREFIX/lib && cp libanswer.so.1 $PREFIX/lib
    requirements:
      host:
        - zlib
      run_exports:
        - ${{ pin_subpackage("libanswer", upper_bound="x.x") }}
      run_constraints:
        - other <2
    tests:
      - script: test -f $PREFIX/lib/libanswer.so.1
  - package:
      name: answer-dev
    build:
      script: mkdir -p $PREFIX/include && echo $PKG_VERSION > $PREFIX/include/answer.h
    requirements:
      host:
        - libanswer
      run:
        - ${{ pin_subpackage("libanswer", exact=True) }}
"#,
    );
    sandbox.ok(&format!(
        "repack build a; PATH=$(dirname {}):$PATH rattler-build build -r a --output-dir theirs --test skip",
        tool("rattler-build")
    ));
    assert_eq!(sandbox.listed("channel"), sandbox.listed("theirs"));
    for file in sandbox.listed("channel") {
        let [ours, theirs] = ["channel", "theirs"].map(|channel| {
            let [mut index, paths] = ["index", "paths"].map(|name| {
                sandbox.packed_json(
                    &format!("{channel}/linux-64/{file}"),
                    &format!("info/{name}.json"),
                )
            });
            index["depends"]
                .as_array_mut()
                .unwrap()
                .sort_by_key(ToString::to_string);
            (
                index["depends"].take(),
                index["constrains"].take(),
                Vec::from_iter(
                    paths["paths"]
                        .as_array()
                        .unwrap()
                        .iter()
                        .map(|path| path["_path"].clone()),
                ),
            )
        });
        assert_eq!(ours, theirs);
    }
    sandbox
        .ok("repack test theirs/linux-64/libanswer-*")
        .says("test scripts passed; 1 of 1 libraries load");
}
