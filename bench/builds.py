"""Building cuDNN 8.9.7.29 with each tool: sources cold, environments warm, no tests."""

import hashlib
import json
import re
from functools import partial
from pathlib import Path

from harness import WORK, Result, alternating_medians, chart, measure, median_of_three, shell, table

STEM = "cudnn-linux-x86_64-8.9.7.29_cuda12-archive"
XZ_OPTIONS = {"many-block": "-T2", "single-block": "-T1"}
COMMANDS = {
    "rattler-build": "rattler-build build -r {0}/recipe.yaml --output-dir out --test skip",
    "rattler-build, level 9": "rattler-build build -r {0}/recipe.yaml --output-dir out --test skip"
    " --package-format conda:9",
    "conda-build": "conda-build {0} --override-channels -c conda-forge --no-test --package-format 2"
    " --no-anaconda-upload --croot out",
    "repack": "repack build {0} --output-dir out --no-test",
    "repack, fast": "repack build {0} --output-dir out --no-test --compression fast",
    "repack, max": "repack build {0} --output-dir out --no-test --compression max",
}
EXTRACTORS = {
    "micromamba": "micromamba package extract {} extracted",
    "conda's extractor": "cph extract {} --dest extracted",
    "pixi's extractor": "python -c \"import rattler.package_streaming as r; r.extract('{}', 'extracted')\"",
}
Requirements = dict[str, list[str]]
MINIMAL: Requirements = {"host": ["libzlib"], "run": ["libgcc", "libstdcxx", "libzlib"]}
# What conda-forge's recipe asks for, under the variant that it was built with.
FEEDSTOCK: Requirements = {
    "build": ["gcc_linux-64 12.*", "gxx_linux-64 12.*", "cuda-nvcc_linux-64 12.0.*", "sysroot_linux-64 2.17.*"],
    "host": ["cuda-version 12.0.*", "patchelf >=0.12", "libzlib 1.2.*"],
    "run": ["cuda-version >=12.0,<13.0a0", "cuda-nvrtc", "libcublas"],
}
COLD = "rm -rf out cache/sources; repack cache prune 2>/dev/null"


def download(spec: str, folder: str) -> None:
    """Unpacks one published package into `folder`."""
    if not (WORK / folder).exists():
        url = json.loads(shell(f"micromamba search -c conda-forge --json '{spec}'"))["result"]["pkgs"][0]["url"]
        name = url.rpartition("/")[2]
        shell(f"curl -fsSO '{url}'; cph extract {name} --dest {folder}; rm {name}")


def archive(kind: str) -> Path:
    """NVIDIA's layout, remade from the untouched libraries that conda-forge publishes."""
    if kind == "wheel":
        # rattler-build unpacks a zip, but not a file whose name ends in .whl.
        shell("test -f wheel.zip || { pip download -q --no-deps nvidia-cudnn-cu12==8.9.7.29; mv *.whl wheel.zip; }")
        return WORK / "wheel.zip"
    path = WORK / f"{kind}.tar.xz"
    if not path.exists():
        download("cudnn=8.9.7.29=h092f7fd_3", STEM)
        shell(f"cp {STEM}/info/licenses/LICENSE {STEM}")
        shell(f"tar c {STEM}/LICENSE {STEM}/include {STEM}/lib | xz -1 {XZ_OPTIONS[kind]} > partial; mv partial {path}")
    return path


def origin_of(source: Path) -> dict[str, str]:
    with source.open("rb") as file:
        return {"url": source.as_uri(), "sha256": hashlib.file_digest(file, "sha256").hexdigest()}


def write_recipes(source: Path, summary: str = "cuDNN", copies: int = 1, requirements: Requirements = MINIMAL) -> None:
    """The same build in both formats."""
    shell("rm -rf meta recipe")
    inside = "nvidia/cudnn/" if source.suffix == ".zip" else ""
    script = f"mkdir -p $PREFIX/include $PREFIX/lib; cp {inside}include/cudnn*.h $PREFIX/include"
    script += f"; mv {inside}lib/libcudnn*.so* $PREFIX/lib"
    script += "".join(f"; mkdir $PREFIX/{copy}; ln $PREFIX/lib/libcudnn* $PREFIX/{copy}" for copy in range(1, copies))
    shared = {
        "package": {"name": "cudnn", "version": "8.9.7.29"},
        "source": origin_of(source),
        "requirements": requirements,
        "about": {"summary": summary},
    }
    unrelocated = {"binary_relocation": False}
    formats: dict[str, dict[str, object]] = {"meta": {**unrelocated}, "recipe": {"dynamic_linking": unrelocated}}
    for name, settings in formats.items():
        (WORK / name).mkdir(exist_ok=True)
        recipe = {**shared, "build": {"script": script, **settings}}
        # conda-build runs the script twice unless it finds the text `package:`.
        sections = [f"{key}: {json.dumps(value)}\n" for key, value in recipe.items()]
        (WORK / name / f"{name}.yaml").write_text("".join(sections))


def command(tool: str) -> str:
    return COMMANDS[tool].format("recipe" if tool.startswith("rattler") else "meta")


def kept(tool: str) -> Path:
    """A folder for each tool, because conda reads a package only under its own name."""
    return WORK / "built" / "".join(filter(str.isalnum, tool))


def build(tool: str, prepare: str = COLD) -> Result:
    shell(prepare)
    result = measure(tool, command(tool))
    result.size = next((WORK / "out" / "linux-64").glob("*.conda")).stat().st_size
    shell(f"rm -rf {kept(tool)}; mkdir -p {kept(tool)}; ln out/linux-64/*.conda {kept(tool)}")
    return result


def tiny_archive() -> Path:
    shell("mkdir -p tiny/include tiny/lib; cd tiny; touch LICENSE include/cudnn.h lib/libcudnn.so")
    shell("tar cf tiny.tar tiny")
    return WORK / "tiny.tar"


def warm_up() -> None:
    write_recipes(tiny_archive())
    for tool in ["rattler-build", "conda-build", "repack"]:
        build(tool)


def extract(line: str, tool: str) -> float:
    (package,) = kept(tool).iterdir()
    shell(f"rm -rf extracted; cat {package} >/dev/null")
    return measure(tool, line.format(package)).wall


def time_extraction(tools: list[str]) -> None:
    print(f"\n### Extracting each package\n\n| | {' | '.join(tools)} |\n|---|{'--:|' * len(tools)}")
    for client, line in EXTRACTORS.items():
        medians = alternating_medians([partial(extract, line, tool) for tool in tools], rounds=7)
        print("|", client, "|", " | ".join(f"{wall:.2f} s" for wall in medians), "|", flush=True)


def run_build() -> None:
    source = archive("many-block")
    warm_up()
    write_recipes(source)
    results = [build(tool) for tool in COMMANDS]
    table("Build from the many-block archive", results)
    chart(results, WORK / "build.svg")
    time_extraction(["rattler-build", "conda-build", "repack", "repack, fast", "repack, max"])
    build("repack")
    write_recipes(source, summary="a new summary")
    table(
        "Rebuild after a change to the summary", [build(t, "rm -rf out/linux-64") for t in ["rattler-build", "repack"]]
    )


def write_feedstock(source: Path) -> None:
    """repack gets the recipe in conda-forge's package. rattler-build cannot read that, and gets the same work."""
    write_recipes(source, requirements=FEEDSTOCK)
    shell(f"cp -rT {STEM}/info/recipe meta")
    text = (WORK / "meta" / "meta.yaml.template").read_text()
    for key, value in origin_of(source).items():
        text = re.sub(rf"(?m)^  {key}: [^#]*", f"  {key}: {value}  ", text)
    (WORK / "meta" / "meta.yaml").write_text(text)


def run_feedstock() -> None:
    source = archive("many-block")
    tools = ["rattler-build", "repack"]
    write_feedstock(tiny_archive())
    for tool in tools:
        build(tool)
    write_feedstock(source)
    table("Build of conda-forge's recipe", [build(tool) for tool in tools])


def run_other_sources() -> None:
    sources = {kind: archive(kind) for kind in ["single-block", "wheel"]}
    warm_up()
    for kind, source in sources.items():
        write_recipes(source)
        table(
            f"Build from the {kind} source", [build(t) for t in ["rattler-build", "rattler-build, level 9", "repack"]]
        )


def run_large_payload() -> None:
    results = []
    for copies in [1, 10]:
        write_recipes(archive("many-block"), copies=copies)
        results.append(build("repack"))
        results[-1].name = f"repack, {copies} × 1.1 GB"
    table("Memory at ten times the payload", results)


def run_render() -> None:
    download("libcudnn-dev=9.20.0.48=h7bcfba5_0", "split")
    shell("cp split/info/recipe/conda_build_config.yaml variant.yaml; cp -rT split/info/recipe/parent split-recipe")
    render = "api.render('split-recipe', variant_config_files=['variant.yaml'], finalize=False, bypass_env_check=True)"
    commands = {
        "conda-build": f'python -c "from conda_build import api; assert {render}"',
        "repack": "repack render split-recipe -m variant.yaml",
    }
    table("Render of the split cuDNN 9 recipe", [median_of_three(name, line) for name, line in commands.items()])
