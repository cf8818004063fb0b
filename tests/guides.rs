//! Runs each guide's `sh` blocks in order, with tiny packages under the real ones' names.

use serde_json::json;

use crate::manual::pages;
use crate::s3::in_a_bucket;
use crate::support::fixtures::{self, ANSWER, TWO_CUDAS};
use crate::support::gpu_code::fatbin_for;
use crate::support::http::closed_port;
use crate::support::tools::tool;
use crate::support::{Sandbox, project};

/// A guide's `repack serve` runs in a terminal of its own. Here it goes to the background, and replaces the one before.
const PRELUDE: &str = r#"
server=
stop() { if [ -n "$server" ]; then kill $server; wait $server || true; server=; fi; }
trap stop EXIT
repack() {
    if [ "$1" != serve ] || [[ "$*" == *--dry-run* ]]; then command repack "$@"; return; fi
    stop
    [[ "$*" == *--listen* ]] || set -- "$@" --listen 127.0.0.1:8000
    : >serve.log
    (exec repack "$@" >/dev/null 2>serve.log) &
    server=$!
    until grep -q Serving serve.log; do kill -0 $server || { cat serve.log; false; }; sleep 0.1; done
}
micromamba() { "$MICROMAMBA" "$@" --yes; }
pixi() { "$PIXI" "$@"; }
openssl() { "$OPENSSL" "$@"; }
jq() { "$JQ" "$@"; }
set -x
"#;

/// Nothing large may be downloaded. The tiny mirror has no Python, and the tiny cuDNN has another hash.
const STAND_INS: [(&str, &str); 5] = [
    ("python=3.13", "zlib"),
    ("cudnn python=3.12", "cudnn zlib"),
    ("hf1872a9_0", "0"),
    ("conda.example.com", "127.0.0.1"),
    ("0.0.0.0", "127.0.0.1"),
];

fn blocks<'a>(text: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    text.split("```")
        .filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

/// `replacements` are further stand-ins. A YAML block that starts with `# NAME` is written to that file.
#[track_caller]
fn follow(sandbox: &Sandbox, page: &str, replacements: &[(&str, &str)]) -> String {
    let text = std::fs::read_to_string(project(page)).unwrap();
    for block in blocks(&text, "yaml") {
        if let Some((name, _)) = block
            .strip_prefix("# ")
            .and_then(|rest| rest.split_once('\n'))
        {
            sandbox.write(name, block);
        }
    }
    let mut script = String::from_iter(blocks(&text, "sh"));
    for (real, stand_in) in replacements.iter().chain(&STAND_INS) {
        script = script.replace(real, stand_in);
    }
    let programs = ["micromamba", "pixi", "openssl", "jq"]
        .into_iter()
        .filter(|name| script.contains(&format!("{name} ")));
    let variables =
        String::from_iter(programs.map(|name| format!("{}={}\n", name.to_uppercase(), tool(name))));
    let port = format!(":{}", closed_port());
    let script = format!("export MAMBA_ROOT_PREFIX=$PWD/mamba\n{variables}{PRELUDE}{script}");
    let ran = sandbox.ok(&script.replace(":8000", &port).replace(":8443", &port));
    ran.out + &ran.err
}

/// A tiny library with code for two GPUs, in a recipe with a variant for each of two CUDAs.
fn gpu_recipe(sandbox: &Sandbox, folder: &str, name: &str, version: &str, rest: &str) {
    let code = sandbox.gpu_code(".nv_fatbin", &[fatbin_for("sm_80 sm_90")]);
    sandbox.library(&format!("{folder}/files/lib/lib{name}.so.1"), &code, "");
    sandbox.vendor_recipe(folder, "", rest, "");
    let recipe = sandbox.read(&format!("{folder}/meta.yaml"));
    let (_, body) = recipe.split_once("source:").unwrap();
    sandbox.write(
        &format!("{folder}/meta.yaml"),
        format!("package: {{name: {name}, version: '{version}'}}\nsource:{body}"),
    );
    sandbox.write(
        &format!("{folder}/conda_build_config.yaml"),
        TWO_CUDAS.replace("  - 11.8\n", ""),
    );
}

fn with_cudnn(sandbox: Sandbox) -> Sandbox {
    gpu_recipe(
        &sandbox,
        "recipes/cudnn",
        "cudnn",
        "8.9.7.29",
        "# {{ cuda_compiler_version }}",
    );
    sandbox
}

fn with_built_cudnn() -> Sandbox {
    let sandbox = with_cudnn(Sandbox::new());
    sandbox.ok("repack build cudnn --no-test");
    sandbox
}

/// In the channel `upstream`, as conda-forge has them.
fn add_pytorch(sandbox: &Sandbox) {
    gpu_recipe(sandbox, "libcublas", "libcublas", "12.9", "");
    sandbox.recipe(
        "pytorch",
        "build: {string: cuda129_0}\nrequirements: {run: [libcublas]}",
    );
    sandbox.ok("sed -i \"s/'1.0'/'2.10'/\" pytorch/meta.yaml; repack build libcublas pytorch --no-test --output-dir upstream");
    sandbox.publish("upstream", "zlib", "1", "x");
}

/// For the guides that need nothing of the real one.
const NO_CONDA_FORGE: (&str, &str) = ("-c conda-forge", "-c ./upstream");

#[test]
fn readme() {
    let sandbox = with_cudnn(Sandbox::for_wheels());
    sandbox.plain_wheel("torch-2.11.0", "");
    add_pytorch(&sandbox);
    follow(
        &sandbox,
        "README.md",
        &[("--to mirror", "--to mirror -c ./upstream")],
    );
    sandbox.ok("cd mamba/envs; test -f cudnn/lib/libcudnn.so.1; ls torch/lib/python3.12/site-packages/torch.py slim/conda-meta/libcublas-*_sm90_*");
}

#[test]
fn first_package() {
    let sandbox = Sandbox::for_wheels();
    sandbox.library("built/libnccl.so.2", ANSWER, "");
    let files = [
        (
            "nvidia/nccl/lib/libnccl.so.2",
            &sandbox.bytes("built/libnccl.so.2")[..],
        ),
        ("nvidia/nccl/include/nccl.h", b""),
    ];
    let wheel = fixtures::wheel("nvidia_nccl_cu12", "2.32.7", "License: MIT", &files);
    sandbox.write(
        "wheels/nvidia_nccl_cu12-2.32.7-py3-none-manylinux_2_17_x86_64.whl",
        wheel,
    );
    assert!(follow(&sandbox, "docs/first-package.md", &[]).contains("is up to date"));
    assert!(sandbox.path("mamba/envs/nccl/include/nccl.h").exists());
}

#[test]
fn python_stack() {
    let sandbox = Sandbox::for_wheels();
    sandbox.plain_wheel("zqapp-1.0", "");
    sandbox.write("requirements.txt", "zqapp");
    sandbox.write("smoke.py", "import zqapp");
    assert!(follow(&sandbox, "docs/python-stack.md", &[]).contains("smoke.py passed"));
}

#[test]
fn project_files() {
    let sandbox = Sandbox::for_wheels();
    sandbox.plain_wheel("zqplot-1.0", "");
    sandbox.write(
        "pyproject.toml",
        "[project]\nname = 'forecast'\nversion = '1'\noptional-dependencies.plots = ['zqplot']",
    );
    sandbox.write(
        "environment.yml",
        "name: lab\ndependencies: [python=3.12, pip, pip: [zqplot]]",
    );
    let output = follow(
        &sandbox,
        "docs/project-files.md",
        &[("repack import", "repack import --no-test")],
    );
    assert!(output.contains("stack-forecast=1") && output.contains("stack-lab=1"));
}

#[test]
fn slim_mirror() {
    let sandbox = Sandbox::new();
    add_pytorch(&sandbox);
    assert!(
        follow(
            &sandbox,
            "docs/slim-mirror.md",
            &[(" pip --from", " --from")]
        )
        .contains("slimmed, with all the vendor's code for sm_90")
    );
}

#[test]
fn slimming() {
    let sandbox = with_cudnn(Sandbox::new());
    follow(&sandbox, "docs/slimming.md", &[NO_CONDA_FORGE]);
    sandbox.ok("ls mamba/envs/cudnn/conda-meta/cudnn-*sm90_*");
}

#[test]
fn catalog() {
    assert!(
        follow(&with_cudnn(Sandbox::new()), "docs/catalog.md", &[])
            .contains("1 of 1 libraries load")
    );
}

#[test]
fn feedstocks() {
    let sandbox = with_cudnn(Sandbox::new());
    gpu_recipe(&sandbox, "feedstock/recipe", "fed", "1", "");
    sandbox.write(
        "feedstock/.ci_support/linux_64_cuda_compiler_version12.9.yaml",
        "cuda_compiler_version: ['12.9']",
    );
    follow(&sandbox, "docs/feedstocks.md", &[]);
    sandbox.ok("cmp {again,channel}/linux-64/cudnn-*.conda");
}

#[test]
fn sandbox() {
    let sandbox = Sandbox::new();
    sandbox.write("home/.cargo/config.toml", "");
    sandbox.recipe(
        "my-crate",
        "build: {script: cp ~/.cargo/config.toml $PREFIX}",
    );
    let page = std::fs::read_to_string(project("docs/sandbox.md")).unwrap();
    let hint = blocks(&page, "text")
        .next()
        .unwrap()
        .trim()
        .trim_start_matches("help: ");
    sandbox.fails("repack build my-crate").says(hint);
    follow(&sandbox, "docs/sandbox.md", &[]);
}

#[test]
fn firewall() {
    let sandbox = with_cudnn(Sandbox::new());
    sandbox.publish("upstream", "zlib", "1", "x");
    follow(&sandbox, "docs/firewall.md", &[NO_CONDA_FORGE]);
    assert!(sandbox.path("mamba/envs/gpu/lib/libcudnn.so.1").exists());
}

#[test]
fn hosting() {
    let sandbox = with_built_cudnn();
    sandbox.certificate();
    sandbox.package("new", "a", "1", "x");
    let roots = sandbox.path("cert.pem");
    let sandbox = sandbox
        .with("SSL_CERT_FILE", roots.display())
        .with("MAMBA_SSL_VERIFY", roots.display());
    follow(
        &sandbox,
        "docs/hosting.md",
        &[NO_CONDA_FORGE, ("chain.pem", "cert.pem")],
    );
    assert!(
        sandbox.path("mamba/envs/gpu/lib/libcudnn.so.1").exists()
            && sandbox.path("channel/linux-64/a-1-0.conda").exists()
    );
}

#[test]
fn proxy() {
    let sandbox = with_built_cudnn();
    let (_upstream, host) = sandbox.serve("upstream");
    follow(
        &sandbox,
        "docs/proxy.md",
        &[("=conda-forge", &format!("=http://{host}"))],
    );
    assert!(
        sandbox
            .path("gpu/.pixi/envs/default/lib/libcudnn.so.1")
            .exists()
    );
}

#[test]
fn s3() {
    in_a_bucket(|place, _| {
        place.sandbox.package("channel/linux-64", "a", "1", "x");
        assert!(follow(place.sandbox, "docs/s3.md", &[]).contains("added linux-64/a-1-0.conda"));
    });
}

#[test]
fn lifecycle() {
    let sandbox = with_built_cudnn();
    sandbox.write(
        "projects/a/pixi.lock",
        "@EXPLICIT\nhttps://conda.example.com/linux-64/cudnn-8.9.7.29-0.conda",
    );
    assert!(follow(&sandbox, "docs/lifecycle.md", &[]).contains("runs on sm_90"));
}

#[test]
fn securing() {
    let sandbox = Sandbox::new();
    sandbox.publish("channel", "openssl", "1.1", "x");
    sandbox.advisory("A-1", "other", "2", json!({}));
    sandbox.write(
        "all.zip",
        fixtures::zip(&[("A-1.json", &sandbox.bytes("osv/A-1.json"))]),
    );
    assert!(
        follow(&sandbox, "docs/securing.md", &[]).contains("rule `deny`: it matches `openssl <3`")
    );
}

#[test]
fn every_page_with_commands_is_followed() {
    for page in pages() {
        if blocks(&std::fs::read_to_string(&page).unwrap(), "sh")
            .next()
            .is_some()
        {
            let name = page.file_name().unwrap().to_str().unwrap();
            assert!(
                include_str!("guides.rs").contains(&format!("{name}\",")),
                "{name}"
            );
        }
    }
}
