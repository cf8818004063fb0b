"""Runs one framework's operations in this environment, and prints a line of JSON for each."""

import hashlib
import importlib
import json
import re
import statistics
import sys
import time
from pathlib import Path
from types import ModuleType

from operation import Operation

REPEATS = 15
REPEAT_SECONDS = 0.3
GPU_LIBRARY = re.compile(r"/lib(cublas|cudnn|cufft|curand|cusolver|cusparse|nccl)[^/]*\.so")


def measure(framework: ModuleType, operation: Operation) -> dict[str, object]:
    digest = hashlib.sha256()
    for chunk in framework.to_bytes(operation()):
        digest.update(chunk)
    times: list[float] = []
    while len(times) < 3 or (len(times) < REPEATS and sum(times) < REPEAT_SECONDS):
        start = time.perf_counter()
        framework.wait_for(operation())
        times.append(time.perf_counter() - start)
    return {"digest": digest.hexdigest(), "seconds": statistics.median(times)}


def foreign_libraries() -> list[str]:
    """With one of these, the run would say nothing about the environment's own."""
    paths = {line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
    prefix = Path(sys.prefix).resolve()
    return sorted(path for path in paths if GPU_LIBRARY.search(path) and not Path(path).is_relative_to(prefix))


def main() -> None:
    framework = importlib.import_module(f"{sys.argv[1]}_operations")
    for name, operation in framework.operations():
        try:
            outcome = measure(framework, operation)
        except Exception as error:
            outcome = {"error": f"{type(error).__name__}: {error}".splitlines()[0][:200]}
        print(json.dumps({"operation": name, "outcome": outcome}), flush=True)
    print(json.dumps({"foreign_libraries": foreign_libraries()}), flush=True)


if __name__ == "__main__":
    main()
