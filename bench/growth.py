"""What each channel command, route and page costs at two sizes of channel."""

import json
import random
import resource
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path

from channels import start_server, write_conda
from harness import WORK, shell

SIZES = [5_000, 50_000]
NIGHTLY_NAMES = 50
SERVER = "http://127.0.0.1:8022"
ROUTES = [
    "linux-64/repodata.json",
    "linux-64/repodata.json.zst",
    "linux-64/repodata_shards.msgpack.zst",
    "channeldata.json",
    "linux-64/extra-1-0.conda",
    "index.html",
    "packages/p-00001.html",
    "metrics",
]
AFTER_PRUNE = {"prune": "prune grown --keep 3 -c ./grown", "trash": "trash grown"}
ROUTES_AFTER_PRUNE = ["history.json", "trash.json"]


def write_wide(folder: Path, number: int) -> None:
    """Ten versions to a name. Each name needs six earlier ones, mostly the first."""
    family, minor = divmod(number, 10)
    generator = random.Random(family)
    needs = sorted({int(family * generator.random() ** 3) for _ in range(min(family, 6))})
    depends = [f"p-{other:05} >=1.{minor},<2" for other in needs]
    write_conda(folder, f"p-{family:05}", f"1.{minor}", depends, b"x", number)


def write_nightly(folder: Path, number: int) -> None:
    """Every name has a version for each night, which pins three others of that night."""
    night, family = divmod(number, NIGHTLY_NAMES)
    depends = [f"p-{other:05} ==1.{night} 0" for other in range(max(0, family - 3), family)]
    write_conda(folder, f"p-{family:05}", f"1.{night}", depends, b"x", number)


def commands(last_name: str) -> dict[str, str]:
    """In an order that leaves the channel as the next one needs it."""
    first = "p-00000-1.0-0.conda --from grown"
    return {
        "index, cold": "index grown",
        "index": "index grown",
        "publish": "publish extra/extra-1-0.conda --to grown",
        "yank": f"yank {first}",
        "unyank": f"unyank {first}",
        "remove": "remove extra-1-0.conda --from grown",
        "restore": "restore extra-1-0.conda --in grown",
        "search": "search grown",
        "history": "history grown",
        "promote": f"promote {last_name} --from grown --to promoted",
        "promote '*'": "promote '*' --from grown --to promoted",
        "mirror": f"mirror {last_name} -c ./grown --to mirrored",
        "verify": "verify grown",
        "verify --solve": "verify grown --solve -c ./grown",
    }


def command_cost(arguments: str) -> float:
    def so_far() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = so_far()
    shell(f"exec repack {arguments} >last.log 2>&1")
    return so_far() - before


def processor_seconds(process: int) -> float:
    threads = Path(f"/proc/{process}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


def route_costs(routes: list[str]) -> dict[str, float]:
    """The server's processor time for one request."""
    server = start_server("grown --listen 127.0.0.1:8022 --allow-anonymous")
    costs = {}
    try:
        for route in routes:
            before, start, count = processor_seconds(server.pid), time.monotonic(), 0
            while time.monotonic() < start + 1:
                with urllib.request.urlopen(f"{SERVER}/{route}") as reply:
                    reply.read()
                count += 1
            costs[f"GET /{route}"] = (processor_seconds(server.pid) - before) / count
    finally:
        server.terminate()
        server.wait()
    return costs


def corrected_promotion_cost(packages: Path) -> float:
    shell(f"rm -rf grown promoted; cp -al {packages.parent} grown")
    patches = {"packages.conda": {file.name: {"license": "corrected"} for file in packages.iterdir()}}
    (WORK / "grown" / "linux-64" / "patch_instructions.json").write_text(json.dumps(patches))
    command_cost("index grown")
    return command_cost("promote '*' --from grown --to promoted")


def costs(write: Callable[[Path, int], None], count: int) -> dict[str, float]:
    packages = WORK / f"{write.__name__}-{count}" / "linux-64"
    if not packages.exists():
        packages.mkdir(parents=True)
        for number in range(count):
            write(packages, number)
    shell(f"rm -rf grown promoted mirrored extra; cp -al {packages.parent} grown; mkdir extra")
    write_conda(WORK / "extra", "extra", "1", [], b"x", 0)
    last_name = max(packages.iterdir()).name.rsplit("-", 2)[0]
    found: dict[str, float] = {}
    for lines, routes in [(commands(last_name), ROUTES), (AFTER_PRUNE, ROUTES_AFTER_PRUNE)]:
        found |= {name: command_cost(line) for name, line in lines.items()}
        found |= route_costs(routes)
    return found | {"promote '*', all corrected": corrected_promotion_cost(packages)}


def shown(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 0.01 else f"{seconds * 1000:.2f} ms"


def run_growth() -> None:
    shapes = [[costs(write, count) for count in SIZES] for write in (write_wide, write_nightly)]
    print("\n### Processor time at 5,000 and 50,000 packages\n")
    print("| | Wide, 5,000 | 50,000 | Ratio | Nightly, 5,000 | 50,000 | Ratio |\n|---|" + "--:|" * 6)
    for name in shapes[0][0]:
        pairs = [(small[name], large[name]) for small, large in shapes]
        cells = [f"{shown(small)} | {shown(large)} | {large / small:.1f}×" for small, large in pairs]
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)
