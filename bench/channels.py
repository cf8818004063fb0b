"""Indexing and serving a channel."""

import io
import json
import random
import re
import subprocess
import tarfile
import time
import zipfile
from functools import partial
from pathlib import Path

import zstandard

from harness import ENVIRONMENT, WORK, Result, alternating_medians, measure, median_of_three, shell, table

INDEXERS = {
    "conda-index": "python -m conda_index --zst --write-shards --run-exports --channeldata {}",
    "rattler": "python -c \"import asyncio, rattler.index as r; asyncio.run(r.index_fs('{}'))\"",
    "repack": "repack index {}",
}
NGINX = """daemon off; user root; worker_processes auto; pid {0}/nginx.pid; error_log stderr; events {{}}
http {{ access_log {0}/access.log; sendfile on; tcp_nopush on; server {{ listen 127.0.0.1:{1}; root {0}/served; }} }}"""


def member(files: dict[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for name, contents in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(contents)
            tar.addfile(entry, io.BytesIO(contents))
    return bytes(zstandard.compress(buffer.getvalue()))


def write_package(folder: Path, number: int, size: int = 8000) -> None:
    """Ten versions to a name, each with `size` random bytes and depending on earlier names."""
    generator, name, version = random.Random(number), f"package-{number // 10:05}", f"1.{number % 10}"
    depends = sorted({f"package-{generator.randrange(number // 10 + 1):05} >=1.0" for _ in range(4)})
    write_conda(folder, name, version, depends, generator.randbytes(size), number)


def write_conda(
    folder: Path, name: str, version: str, depends: list[str], contents: bytes, number: int, path: str = ""
) -> None:
    size, path = len(contents), path or name
    info = {
        "index": {"name": name, "version": version, "build": "0", "build_number": 0, "subdir": "linux-64"}
        | {"depends": depends, "license": "MIT", "timestamp": 1_700_000_000_000 + number},
        "about": {"summary": f"The package {name}", "license": "MIT"},
        "run_exports": {"weak": [f"{name} >={version}"]},
        "paths": {"paths_version": 1, "paths": [{"_path": path, "path_type": "hardlink", "size_in_bytes": size}]},
    }
    stem = f"{name}-{version}-0"
    with zipfile.ZipFile(folder / f"{stem}.conda", "w") as package:
        package.writestr("metadata.json", '{"conda_pkg_format_version": 2}')
        package.writestr(f"pkg-{stem}.tar.zst", member({path: contents}))
        files = {f"info/{kind}.json": json.dumps(fields).encode() for kind, fields in info.items()}
        package.writestr(f"info-{stem}.tar.zst", member(files))


def lay_out_packages(count: int) -> None:
    """Fills the folder `indexed` with packages, and no index."""
    packages = WORK / f"packages-{count}" / "linux-64"
    if not packages.exists():
        packages.mkdir(parents=True)
        for number in range(count):
            write_package(packages, number)
    shell(f"rm -rf indexed; cp -al {packages.parent} indexed")


def index_three_ways(tool: str, count: int) -> list[Result]:
    """Cold, with one package more, and with no change."""
    lay_out_packages(count)
    # Every run starts with the packages in the page cache, which soon drops a file that was read only once.
    shell("sync; for _ in 1 2 3; do find indexed -type f -exec cat {} + >/dev/null; done")
    command = INDEXERS[tool].format("indexed")
    cold = measure(tool, command)
    write_package(WORK / "indexed" / "linux-64", count)
    return [cold, measure(tool, command), median_of_three(tool, command)]


def run_index() -> None:
    results = [index_three_ways(tool, 20_000) for tool in INDEXERS]
    for case, column in zip(["cold", "one package added", "no change"], zip(*results, strict=True), strict=True):
        table(f"Index of 20,000 packages: {case}", [*sorted(column[:2], key=lambda peer: peer.wall), column[2]])


def run_index_growth() -> None:
    results = [index_three_ways("repack", count) for count in [20_000, 200_000]]
    for case, small, large in zip(["cold", "one package added", "no change"], *results, strict=True):
        small.name, large.name = "20,000 packages", "200,000 packages"
        table(f"Growth of repack's index: {case}", [small, large])


def megabytes_per_second(channel: str, path: str, connections: int) -> float:
    """Counting requests would leave out the large downloads that are under way when the time is up."""
    report = shell(f"wrk -t1 -c{connections} -d4s --timeout 30s http://127.0.0.1:{channel}/linux-64/{path}")
    rate = re.search(r"Transfer/sec:\s+([\d.]+)([KMG])B", report)
    if rate is None or "Non-2xx" in report:
        raise SystemExit(report)
    return float(rate[1]) * {"K": 2**10, "M": 2**20, "G": 2**30}[rate[2]] / 1e6


def start_server(arguments: str, log: str = "serve.log") -> subprocess.Popen[bytes]:
    (WORK / log).write_text("")
    server = subprocess.Popen(["bash", "-c", f"exec repack serve {arguments} 2>{log}"], cwd=WORK, env=ENVIRONMENT)
    while "Serving" not in (WORK / log).read_text():
        if server.poll() is not None:
            raise SystemExit((WORK / log).read_text())
        time.sleep(0.05)
    return server


def peak_memory(process: int) -> int:
    return int(shell(f"awk '/VmHWM/ {{print $2}}' /proc/{process}/status")) * 1024


def run_serve() -> None:
    folder = WORK / "served" / "linux-64"
    shell(f"rm -rf served; mkdir -p {folder}")
    for number in range(2000):
        write_package(folder, number)
    write_package(folder, 2000, size=100_000_000)
    large, small = "package-00200-1.0-0.conda", "package-00000-1.0-0.conda"
    shell("repack index served")
    (WORK / "nginx.conf").write_text(NGINX.format(WORK, 8021))
    commands = [
        f"nginx -e stderr -c {WORK}/nginx.conf",
        "repack serve served --listen 127.0.0.1:8022 --allow-anonymous 2>serve.log",
        "repack serve --proxy up=http://127.0.0.1:8021 --listen 127.0.0.1:8023 --allow-anonymous 2>proxy.log",
    ]
    servers = [subprocess.Popen(["bash", "-c", f"exec {line}"], cwd=WORK, env=ENVIRONMENT) for line in commands]
    try:
        time.sleep(1)
        print("\n### Serve, in MB a second\n")
        print("| File | Clients | nginx | repack | Ratio | Proxy | Ratio |\n|---|--:|--:|--:|--:|--:|--:|")
        for path, clients in [(large, 8), (large, 64), (small, 64), ("repodata.json", 64), ("repodata.json.zst", 64)]:
            theirs, *ours = alternating_medians(
                [partial(megabytes_per_second, channel, path, clients) for channel in ("8021", "8022", "8023/up")],
                rounds=3,
            )
            name = "a package" if path.endswith(".conda") else f"`{path}`"
            size = (folder / path).stat().st_size / 1e6
            figures = " | ".join(f"{speed:.0f} | {speed / theirs:.2f}×" for speed in ours)
            print(f"| {name}, {size:.2f} MB | {clients} | {theirs:.0f} | {figures} |")
        own, proxy = (peak_memory(server.pid) / 1e6 for server in servers[1:])
        print(f"\nPeak memory: repack {own:.0f} MB, the proxy {proxy:.0f} MB", flush=True)
    finally:
        for server in servers:
            server.terminate()


def publish_at_once(writers: int, count: int) -> Result:
    """The clients' time, with the server's memory."""
    lay_out_packages(count)
    shell("repack index indexed; rm -rf uploads writers.json; mkdir uploads")
    for number in range(count, count + writers):
        write_package(WORK / "uploads", number)
    token = shell("repack token add bench --scope write --tokens writers.json").strip()
    server = start_server("indexed --listen 127.0.0.1:8022 --tokens writers.json")
    try:
        publish = f"REPACK_TOKEN={token} xargs -P{writers} -I{{}} repack publish {{}} --to http://127.0.0.1:8022"
        result = measure(f"{writers} at once", f"ls uploads/* | {publish}")
        result.memory = peak_memory(server.pid)
    finally:
        server.terminate()
        server.wait()
    listed = json.loads((WORK / "indexed/linux-64/repodata.json").read_bytes())["packages.conda"]
    if len(listed) != count + writers:
        raise SystemExit(f"{len(listed)} packages are listed, not {count + writers}")
    return result


def run_publish() -> None:
    table("Publishes to a server with 20,000 packages", [publish_at_once(writers, 20_000) for writers in (1, 40)])
