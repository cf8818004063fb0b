"""Converting wheels: sources cold, the channels' repodata warm, no tests."""

from harness import WORK, Result, measure, median_of_three, shell, table

CUDNN = "nvidia-cudnn-cu13==9.19.0.56"
TORCH = "torch==2.11.0"
LARGE_STACK = "vllm"
COLD = "rm -rf out unzipped pylock*.toml; repack cache prune 2>/dev/null"


def download(requirement: str, folder: str) -> None:
    """pip is the peers' own, so the wheels suit Python 3.12."""
    shell(f"test -d {folder} || {{ pip download -q -d partial-wheels {requirement}; mv partial-wheels {folder}; }}")


def import_line(requirement: str, folder: str) -> str:
    return f"repack import {requirement} --python 3.12 --no-index --find-links {folder} --output-dir out --no-test"


def unzip_and_zstd_line(wheels: str) -> str:
    """The least that a converter must do: no hashes, no audit, no metadata and no index."""
    pack = 'tar c -C unzipped . | zstd -q -5 --long=27 -T2 -o "out/$(basename "$wheel").zst"'
    return f'mkdir out; for wheel in {wheels}; do unzip -q "$wheel" -d unzipped; {pack}; rm -r unzipped; done'


def convert(name: str, line: str) -> Result:
    shell(COLD)
    result = measure(name, line)
    result.size = sum(file.stat().st_size for file in (WORK / "out").rglob("*") if file.is_file())
    return result


def run_import() -> None:
    download(TORCH, "torch-wheels")
    torch = import_line(TORCH, "torch-wheels")
    shell(f"{torch} --dry-run 2>/dev/null")

    # cuDNN needs cuBLAS, which the other tools leave out. It is in the channel already, so that only cuDNN is timed.
    (cudnn,) = (WORK / "torch-wheels").glob("nvidia_cudnn*.whl")
    others = [
        convert("whl2conda", f"whl2conda convert {cudnn} --out-dir out --allow-impure --batch"),
        convert("unzip and zstd", unzip_and_zstd_line(str(cudnn))),
    ]
    convert("cuBLAS", import_line(CUDNN, "torch-wheels"))
    shell("rm out/linux-64/nvidia-cudnn*; repack cache prune 2>/dev/null; repack index out 2>/dev/null")
    ours = measure("repack", import_line(CUDNN, "torch-wheels"))
    ours.size = next((WORK / "out" / "linux-64").glob("nvidia-cudnn*")).stat().st_size
    table("Import cuDNN's wheel", [*others, ours])

    results = [
        convert("unzip and zstd", unzip_and_zstd_line("torch-wheels/*.whl")),
        convert("repack --self-contained", f"{torch} --self-contained"),
        convert("repack", torch),
        median_of_three("repack, again", torch),
    ]
    results[-1].size = results[-2].size
    table("Import torch's wheels", results)


def run_large_stack() -> None:
    """Each tool resolves and downloads from the index, into an empty cache."""
    repack = f"repack import {LARGE_STACK} --python 3.12 --output-dir out --no-test"
    empty = f"rm -rf uv-cache uv-environment cache/sources cache/metadata; {COLD}"
    shell(f"{repack} --dry-run &>/dev/null; {empty}; uv venv -q --python 3.12 uv-environment")
    results = [measure("uv pip install", f"uv pip install --cache-dir uv-cache --python uv-environment {LARGE_STACK}")]
    for name, line in [("repack, fast", f"{repack} --compression fast"), ("repack", repack)]:
        shell(empty)
        results.append(measure(name, line))
    results.append(measure("repack, again", repack))
    table(f"Import {LARGE_STACK} from the index", results)
