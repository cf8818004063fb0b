"""A server under long load, and a proxy before a very large index."""

import json
import re
import subprocess
import sys
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256
from pathlib import Path

from channels import lay_out_packages, peak_memory, start_server, write_conda
from harness import ENVIRONMENT, WORK, shell
from security import DATABASE, write_advisories

SERVER = "http://127.0.0.1:8022"
MINUTES, CLIENTS, PUBLISHERS = 10, 200, 10
PROXIED_RECORDS = 300_000
POLICY = f"""
deny: ["p-0001*", "* 1.9"]
licenses: {{deny: [AGPL-3.0-only]}}
advisories: {{from: {DATABASE}, severity: high}}
min-age: 7d
except: [{{spec: p-00000, reason: it is the one that has a file}}]
"""
CLIENT_SCRIPT = """
local others = {"linux-64/repodata.json.zst", "linux-64/repodata_shards.msgpack.zst", "packages/own-0.html"}
function delay() return 50 end
function request()
  if math.random(10) == 1 then return wrk.format(nil, "/" .. others[math.random(#others)]) end
  return wrk.format(nil, string.format("/linux-64/package-%05d-1.0-0.conda", math.random(0, 1999)))
end
"""


def download(url: str) -> bytes:
    with urllib.request.urlopen(url) as reply:
        return bytes(reply.read())


def resident_memory(process: int) -> int:
    return int(shell(f"awk '/VmRSS/ {{print $2}}' /proc/{process}/status")) * 1024


def publish_until(number: int, token: str, end: float) -> int:
    """Replaces one package over and over, so that the channel keeps its size, and reads each back."""
    count, file = 0, f"own-{number}-1-0.conda"
    while count == 0 or time.monotonic() < end:
        write_conda(WORK / "uploads", f"own-{number}", "1", [], str(count).encode(), count)
        shell(f"REPACK_TOKEN={token} repack publish uploads/{file} --to {SERVER} --force 2>uploads/{number}.log")
        if download(f"{SERVER}/t/{token}/linux-64/{file}") != (WORK / "uploads" / file).read_bytes():
            raise SystemExit(f"{file} is not what was published")
        count += 1
    return count


def run_endurance() -> None:
    lay_out_packages(20_000)
    shell("repack index indexed; rm -rf uploads writers.json; mkdir uploads")
    (WORK / "clients.lua").write_text(CLIENT_SCRIPT)
    token = shell("repack token add bench --scope write --tokens writers.json").strip()
    server = start_server("indexed --listen 127.0.0.1:8022 --tokens writers.json --quiet")
    try:
        publish_until(0, token, 0)
        end = time.monotonic() + 60 * MINUTES
        wrk = f"wrk -t1 -c{CLIENTS} -d{MINUTES}m --timeout 30s -s clients.lua -H 'X-API-Key: {token}' {SERVER}"
        with ThreadPoolExecutor(PUBLISHERS + 1) as pool:
            clients = pool.submit(shell, wrk)
            publishers = [pool.submit(publish_until, number, token, end) for number in range(PUBLISHERS)]
            peaks = []
            for _ in range(MINUTES):
                samples = []
                for _ in range(58):
                    samples.append(resident_memory(server.pid))
                    time.sleep(1)
                peaks.append(max(samples))
    finally:
        server.terminate()
    report = clients.result()
    requests = re.search(r"(\d+) requests in", report)
    if requests is None or "Non-2xx" in report or "Socket errors" in report:
        raise SystemExit(report)
    print(f"\n### {CLIENTS} clients and {PUBLISHERS} publishers for {MINUTES} minutes\n")
    print(f"{requests[1]} downloads and {sum(each.result() for each in publishers)} publishes, of which none failed.")
    print("Peak memory in each minute, in MB:", ", ".join(f"{peak / 1e6:.0f}" for peak in peaks), flush=True)


def write_large_index(folder: Path, base_url: str) -> None:
    """With records as long as conda-forge's. Only the first has a file."""
    folder.mkdir(parents=True)
    (folder / "p-00000-1.0-0.conda").write_bytes(b"0")
    depends = [f"dependency-{number} >=1.2.3,<2.0a0" for number in range(11)] + ["python >=3.10"]
    records = {}
    for number in range(PROXIED_RECORDS):
        name, version, digest = f"p-{number // 10:05}", f"1.{number % 10}", sha256(str(number).encode()).hexdigest()
        fields = {"name": name, "version": version, "build": "0", "build_number": 0, "depends": depends}
        facts = {"license": "MIT", "md5": digest[:32], "sha256": digest, "size": 1, "timestamp": 1_700_000_000_000}
        records[f"{name}-{version}-0.conda"] = fields | facts
    index = {"info": {"base_url": base_url}, "packages": {}, "packages.conda": records, "repodata_version": 2}
    (folder / "repodata.json").write_text(json.dumps(index))
    shell(f"zstd -q {folder}/repodata.json")


def wait_for(file: str) -> str:
    start = time.perf_counter()
    download(f"{SERVER}/up/linux-64/{file}")
    return f"{time.perf_counter() - start:.2f} s"


def proxy_row(name: str, options: str, has_shards: bool) -> str:
    shell("rm -rf cache/proxy")
    proxy = start_server(f"--proxy up=http://127.0.0.1:8021 --listen 127.0.0.1:8022 --allow-anonymous {options}")
    try:
        waits = [wait_for(file) for file in ["repodata.json.zst", "repodata.json", "p-00000-1.0-0.conda"]]
        waits.append(wait_for("repodata_shards.msgpack.zst") if has_shards else "")
        # The old index and the new one are then in memory together.
        shell("cd large/linux-64; sed -i 's/MIT/ISC/' repodata.json; zstd -qf repodata.json; sleep 1.1")
        waits.append(wait_for("repodata.json.zst"))
        return f"| {name} | {' | '.join(waits)} | {peak_memory(proxy.pid) / 1e6:.0f} MB |"
    finally:
        proxy.terminate()
        proxy.wait()


def run_large_proxy() -> None:
    shell("rm -rf large")
    write_advisories()
    (WORK / "policy.yaml").write_text(POLICY)
    write_large_index(WORK / "large" / "linux-64", "http://127.0.0.1:8021/linux-64/")
    command = [sys.executable, "-m", "http.server", "8021", "--bind", "127.0.0.1", "--directory", "large"]
    upstream = subprocess.Popen(
        command, cwd=WORK, env=ENVIRONMENT, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    try:
        time.sleep(1)
        print(f"\n### The first requests to a proxy of {PROXIED_RECORDS:,} records\n")
        print("| | `repodata.json.zst` | `repodata.json` | A package | Shards | After a change | Memory |")
        print("|---|" + "--:|" * 6)
        print(proxy_row("Without a policy", "", has_shards=False), flush=True)
        print(proxy_row("With a policy", "--policy policy.yaml", has_shards=True), flush=True)
    finally:
        upstream.terminate()
