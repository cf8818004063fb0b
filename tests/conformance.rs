//! Comparisons with packages that conda-forge published, with conda-index and with rattler-build.

use rattler_conda_types::RepoDataRecord;
use serde_json::Value;

use crate::support::Sandbox;
use crate::support::fixtures::ANSWER;
use crate::support::tools::{solve, tool};

/// Fetches what `specs` solve to into the sandbox's `published` channel.
fn mirror(sandbox: &Sandbox, specs: &[&str], wanted: impl Fn(&RepoDataRecord) -> bool) {
    let records = solve(specs, true);
    let mut explicit = String::new();
    for record in records.iter().filter(|record| wanted(record)) {
        let sha256 = hex::encode(record.package_record.sha256.unwrap());
        explicit += &format!("{}#{sha256}\n", record.url);
    }
    sandbox.write("explicit.txt", explicit);
    sandbox.ok("repack mirror explicit.txt --to published");
}

/// Gives the arguments of `render` for the feedstock's recipe and variant that a package's `info` holds.
fn restore_recipe(sandbox: &Sandbox, info: &str) -> String {
    sandbox.ok(&format!(
        "cd {info}
        mv recipe/conda_build_config.yaml .
        if [ -d recipe/parent ]; then
            mv recipe/parent original
        else
            mv recipe original
            mv original/meta.yaml.template original/meta.yaml
        fi"
    ));
    format!("{info}/original -m {info}/conda_build_config.yaml")
}

fn outputs_named(sandbox: &Sandbox, name: &str, arguments: &str) -> Vec<Value> {
    let rendered = sandbox.ok(&format!("repack render {arguments} --json"));
    let mut outputs: Vec<Value> = serde_json::from_str(&rendered.out).unwrap();
    outputs.retain(|output| output["name"] == name);
    outputs
}

#[test]
fn feedstocks_render_to_what_was_published() {
    for (name, version, build) in [
        ("cuda-cudart-dev", "12.0.107", "hd3aeb46_8"),
        ("cuda-nvtx-dev", "12.9.79", "ha770c72_1"),
        ("cuda-cuobjdump", "13.2.51", "hffce074_0"),
        ("libcudnn-dev", "9.20.0.48", "h7bcfba5_0"),
        ("libcufile-dev", "1.17.0.44", "h676940d_0"),
    ] {
        let sandbox = Sandbox::online();
        let spec = format!("{name} =={version} {build}");
        mirror(&sandbox, &[&spec], |record| {
            record.package_record.name.as_normalized() == name
        });
        let info = sandbox.unpack("published/*/*.conda") + "/info";
        let arguments = restore_recipe(&sandbox, &info);

        let index = sandbox.json(&format!("{info}/index.json"));
        let mut hashed = sandbox.json(&format!("{info}/hash_input.json"));
        // Virtual packages join the variant only with `--solve`.
        hashed
            .as_object_mut()
            .unwrap()
            .retain(|key, _| !key.starts_with("__"));
        let ours = &outputs_named(&sandbox, name, &arguments)[0];
        assert_eq!(ours["version"], index["version"], "{name}");
        assert_eq!(ours["build_number"], index["build_number"], "{name}");
        assert_eq!(ours["variant"], hashed, "{name}");

        // The recipes only run this helper, and not every mirror of conda-forge has it.
        sandbox.publish("channel", "cf-nvidia-tools", "1.0", "");
        let solved = outputs_named(&sandbox, name, &format!("{arguments} --solve"));
        assert!(
            solved.iter().any(|output| output["build"] == build),
            "{name}: {solved:#?}"
        );
    }
}

#[test]
fn repodata_equals_conda_indexes_and_healthy_packages_raise_no_error() {
    let sandbox = Sandbox::online();
    let libraries = [
        "libzlib",
        "zstd",
        "libpng",
        "libsqlite",
        "libffi",
        "libexpat",
        "libuv",
        "lz4-c",
        "libjpeg-turbo",
        "yaml-cpp",
    ];
    let mut specs = vec!["tzdata", "pthread-stubs 0.4 h36c2ea0_1001"];
    specs.extend(libraries);
    mirror(&sandbox, &specs, |_| true);
    sandbox.ok("mkdir theirs; cp -r published/{linux-64,noarch} theirs");
    sandbox.ok("rm -r theirs/*/{*.json,*.zst,shards}");
    sandbox.ok(&format!("{} --run-exports theirs", tool("conda-index")));
    for file in [
        "linux-64/repodata.json",
        "noarch/repodata.json",
        "linux-64/run_exports.json",
    ] {
        // conda-index gives no times of first listing.
        let mut ours = sandbox.json(&format!("published/{file}"));
        for map in ["packages", "packages.conda"] {
            for record in ours[map].as_object_mut().unwrap().values_mut() {
                record.as_object_mut().unwrap().remove("indexed_timestamp");
            }
        }
        assert_eq!(ours, sandbox.json(&format!("theirs/{file}")), "{file}");
    }
    for name in libraries {
        sandbox
            .ok(&format!(
                "repack inspect --audit published/linux-64/{name}-[0-9]*"
            ))
            .omits("skipped[");
    }
    sandbox
        .ok("repack test published/linux-64/libpng-*")
        .says("test scripts passed")
        .says("libraries load");
}

/// What two builders must agree on.
#[derive(Debug, PartialEq)]
struct Summary {
    depends: Vec<String>,
    constrains: Value,
    paths: Vec<Value>,
}

impl Summary {
    fn of(sandbox: &Sandbox, package: &str) -> Self {
        let mut index = sandbox.packed_json(package, "info/index.json");
        let mut depends: Vec<String> = serde_json::from_value(index["depends"].take()).unwrap();
        depends.sort();
        let listing = sandbox.packed_json(package, "info/paths.json");
        let entries = listing["paths"].as_array().unwrap();
        Self {
            depends,
            constrains: index["constrains"].take(),
            paths: entries.iter().map(|entry| entry["_path"].clone()).collect(),
        }
    }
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
    sandbox.ok("repack build a");
    let path = format!("PATH=$(dirname {}):$PATH", tool("rattler-build"));
    sandbox.ok(&format!(
        "{path} rattler-build build -r a --output-dir theirs --test skip"
    ));
    assert_eq!(sandbox.listed("channel"), sandbox.listed("theirs"));
    for file in sandbox.listed("channel") {
        let ours = Summary::of(&sandbox, &format!("channel/linux-64/{file}"));
        let theirs = Summary::of(&sandbox, &format!("theirs/linux-64/{file}"));
        assert_eq!(ours, theirs);
    }
    sandbox
        .ok("repack test theirs/linux-64/libanswer-*")
        .says("test scripts passed; 1 of 1 libraries load");
}
