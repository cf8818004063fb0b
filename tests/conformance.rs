//! Comparisons with packages that conda-forge published, and with conda-index.

use rattler_conda_types::{RepoDataRecord, Subdir};
use repack_env::Solve;

use crate::support::Sandbox;
use crate::support::tools::{tool, with_conda_forge};

/// Fetches what `specs` solve to into the sandbox's `published` channel.
fn mirror(sandbox: &Sandbox, specs: &[&str], wanted: impl Fn(&RepoDataRecord) -> bool) {
    let specs = Vec::from_iter(specs.iter().map(|spec| spec.to_string()));
    let records = with_conda_forge(async |conda_forge| {
        conda_forge
            .solve(Solve {
                specs: &specs,
                platform: Subdir::Linux64,
                fresh: &[],
                for_any_machine: true,
            })
            .await
            .unwrap()
    });
    let lines = records
        .iter()
        .filter(|record| wanted(record))
        .map(|record| {
            format!(
                "{}#{}\n",
                record.url,
                hex::encode(record.package_record.sha256.unwrap())
            )
        });
    sandbox.write("explicit.txt", String::from_iter(lines));
    sandbox.ok("repack mirror explicit.txt --to published");
}

#[test]
fn feedstocks_render_to_what_was_published() {
    for file in [
        "cuda-cudart-dev-12.0.107-hd3aeb46_8",
        "cuda-nvtx-dev-12.9.79-ha770c72_1",
        "cuda-cuobjdump-13.2.51-hffce074_0",
        "libcudnn-dev-9.20.0.48-h7bcfba5_0",
        "libcufile-dev-1.17.0.44-h676940d_0",
    ] {
        let (sandbox, parts) = (Sandbox::online(), Vec::from_iter(file.rsplitn(3, '-')));
        mirror(
            &sandbox,
            &[&format!("{} =={} {}", parts[2], parts[1], parts[0])],
            |record| record.package_record.name.as_normalized() == parts[2],
        );
        let info = sandbox.unpack("published/*/*.conda") + "/info";
        sandbox.ok(&format!("cd {info}; mv recipe/conda_build_config.yaml .; if [ -d recipe/parent ]; then mv recipe/parent original; else mv recipe original; mv original/meta.yaml{{.template,}}; fi"));
        let outputs = sandbox
            .ok(&format!(
                "repack render {info}/original -m {info}/conda_build_config.yaml --json"
            ))
            .json();
        let ours = outputs
            .as_array()
            .unwrap()
            .iter()
            .find(|output| output["name"] == parts[2])
            .unwrap();
        let (index, mut hashed) = (
            sandbox.json(&format!("{info}/index.json")),
            sandbox.json(&format!("{info}/hash_input.json")),
        );
        hashed
            .as_object_mut()
            .unwrap()
            .retain(|key, _| !key.starts_with("__"));
        assert_eq!(
            [&ours["version"], &ours["build_number"], &ours["variant"]],
            [&index["version"], &index["build_number"], &hashed],
            "{file}"
        );
        // The recipes only run this helper, and not every mirror of conda-forge has it.
        sandbox.ok(&format!(
            "repack publish {} --to channel",
            sandbox.package("in", "cf-nvidia-tools", "1.0", "")
        ));
        let solved = sandbox
            .ok(&format!(
                "repack render {info}/original -m {info}/conda_build_config.yaml --json --solve"
            ))
            .json();
        assert!(
            solved
                .as_array()
                .unwrap()
                .iter()
                .any(|output| output["name"] == parts[2] && output["build"] == parts[0]),
            "{file}: {solved:#}"
        );
    }
}

#[test]
fn repodata_equals_conda_indexes_and_healthy_packages_raise_no_error() {
    let (sandbox, libraries) = (
        Sandbox::online(),
        [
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
        ],
    );
    mirror(
        &sandbox,
        &[
            &libraries[..],
            &["tzdata", "pthread-stubs 0.4 h36c2ea0_1001"],
        ]
        .concat(),
        |_| true,
    );
    sandbox.ok(&format!("mkdir theirs; cp -r published/{{linux-64,noarch}} theirs; rm -r theirs/*/{{*.json,*.zst,shards}}; {} --run-exports theirs", tool("conda-index")));
    for file in [
        "linux-64/repodata.json",
        "noarch/repodata.json",
        "linux-64/run_exports.json",
    ] {
        assert_eq!(
            sandbox.json(&format!("published/{file}")),
            sandbox.json(&format!("theirs/{file}")),
            "{file}"
        );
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
