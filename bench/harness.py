"""Measuring a command, and printing ratios."""

import os
import shutil
import statistics
import subprocess
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
WORK = ROOT / "target" / "bench"
REPACK = ROOT / "target" / "release" / "repack"
ENVIRONMENT = {
    **os.environ,
    "PATH": f"{REPACK.parent}:{WORK / 'peers' / 'bin'}:{os.environ['PATH']}",
    "REPACK_CACHE_DIR": str(WORK / "cache"),
    "REPACK_TOKENS_FILE": str(WORK / "no-tokens.json"),
    "RATTLER_CACHE_DIR": str(WORK / "rattler-cache"),
    "CONDA_PKGS_DIRS": str(WORK / "conda-cache"),
    "CONDA_OVERRIDE_CUDA": "",
}


@dataclass
class Result:
    """Seconds and bytes. `memory` is the largest process's peak, `disk` the peak growth of the file system."""

    name: str
    wall: float
    cpu: float
    memory: int
    disk: int
    size: int = 0


def shell(command: str) -> str:
    bash = ["bash", "-eo", "pipefail", "-c", command]
    done = subprocess.run(bash, cwd=WORK, env=ENVIRONMENT, stdout=subprocess.PIPE, check=True)
    return done.stdout.decode()


def measure(name: str, command: str) -> Result:
    os.sync()
    before, peak, finished = shutil.disk_usage(WORK).used, [0], threading.Event()

    def watch_disk() -> None:
        while not finished.wait(0.1):
            peak[0] = max(peak[0], shutil.disk_usage(WORK).used - before)

    threading.Thread(target=watch_disk, daemon=True).start()
    with (WORK / "last.log").open("wb") as log:
        start = time.perf_counter()
        # A direct child would start from this process's own peak of memory.
        timed = ["time", "--format=%U %S %M", "--output=usage", "bash", "-ec", command]
        status = subprocess.call(timed, cwd=WORK, env=ENVIRONMENT, stdout=log, stderr=log)
        wall = time.perf_counter() - start
    finished.set()
    if status:
        raise SystemExit(f"{name} failed; see {WORK / 'last.log'}")
    user, system, kibibytes = (WORK / "usage").read_text().split()
    return Result(name, wall, float(user) + float(system), int(kibibytes) * 1024, peak[0])


def median_of_three(name: str, command: str) -> Result:
    return sorted((measure(name, command) for _ in range(3)), key=lambda run: run.wall)[1]


def alternating_medians(trials: list[Callable[[], float]], rounds: int) -> list[float]:
    """The trials take turns, so that a slow spell of the machine falls on them all."""
    figures = [[trial() for trial in trials] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*figures, strict=True)]


def table(title: str, results: list[Result]) -> None:
    """The first result is the baseline of the ratios."""
    columns = ["Wall", "Speed", "CPU", "Memory", *(["Disk", "Package"] if results[0].size else [])]
    print(f"\n### {title}\n\n| | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for result in results:
        speed = results[0].wall / result.wall
        wall = f"{result.wall:.{3 if result.wall < 1 else 1}f} s"
        cells = [result.name, wall, f"{speed:.{2 if speed < 1 else 1}f}×", f"{result.cpu:.1f} s"]
        cells += [f"{result.memory / 1e6:.0f} MB", f"{result.disk / 1e6:.0f} MB", f"{result.size / 1e6:.1f} MB"]
        print("|", " | ".join(cells[: 1 + len(columns)]), "|", flush=True)


def chart(results: list[Result], path: Path) -> None:
    scale, parts = 420 / max(result.wall for result in results), []
    for row, result in enumerate(results):
        top, width = 12 + 28 * row, result.wall * scale
        colour = "#1a7f37" if result.name.startswith("repack") else "#8c959f"
        parts += [
            f'<text x="190" y="{top + 15}" text-anchor="end">{result.name}</text>',
            f'<rect x="200" y="{top}" width="{width:.0f}" height="20" fill="{colour}"/>',
            f'<text x="{208 + width:.0f}" y="{top + 15}">{result.wall:.0f} s, {result.size / 1e6:.0f} MB</text>',
        ]
    frame = f'width="760" height="{16 + 28 * len(results)}" font-family="sans-serif" font-size="14"'
    body = "\n".join(['<rect width="100%" height="100%" fill="white"/>', *parts])
    path.write_text(f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>\n{body}\n</svg>\n')
