"""Imports one project's modules, then loads each of its libraries in a copy of that process.

Usage: probe.py REQUEST REPORT. The report gets a line of JSON for each module and library, in order.
"""

from __future__ import annotations

import ctypes
import importlib
import json
import os
import signal
import sys
import traceback
from typing import TypedDict

IMPORT_SECONDS = 600
LOAD_SECONDS = 120


class Failure(TypedDict):
    message: str
    lacks_project: bool


def is_top_level(module: str) -> bool:
    """A namespace, such as `google`, has no file, and its members belong to different projects."""
    parent = sys.modules.get(module.rpartition(".")[0])
    return getattr(parent, "__file__", None) is None


def try_import(module: str) -> Failure | None:
    signal.alarm(IMPORT_SECONDS)
    try:
        importlib.import_module(module)
    except BaseException as error:
        lacked = error.name if isinstance(error, ModuleNotFoundError) else None
        lacks_project = lacked is not None and lacked != module and is_top_level(lacked)
        return {"message": traceback.format_exc(limit=-3).strip(), "lacks_project": lacks_project}
    finally:
        signal.alarm(0)
    return None


def load(path: str, by_name: dict[str, str]) -> None:
    """What the loader cannot find is loaded first from the environment, as vendors' Python code does."""
    while True:
        try:
            ctypes.CDLL(path)
            return
        except OSError as error:
            name, _, cause = str(error).partition(": ")
            if not cause.startswith("cannot open shared object") or name not in by_name:
                raise
            load(by_name.pop(name), by_name)


def try_load(path: str, by_name: dict[str, str]) -> Failure | None:
    """A plug-in may crash without its host, and one library must not help the next."""
    reader, writer = os.pipe()
    child = os.fork()
    if child == 0:
        signal.alarm(LOAD_SECONDS)
        try:
            load(path, by_name)
        except OSError as error:
            os.write(writer, str(error).encode())
        os._exit(0)
    os.close(writer)
    with open(reader) as pipe:
        message = pipe.read()
    _, status = os.waitpid(child, 0)
    if not message and not status:
        return None
    return {"message": message or f"it ends the process (wait status {status})", "lacks_project": False}


def main() -> None:
    with open(sys.argv[1]) as file:
        request = json.load(file)
    with open(sys.argv[2], "w", buffering=1) as report:
        # Some modules read the arguments when they are imported.
        del sys.argv[1:]
        for module in request["modules"]:
            print(json.dumps(try_import(module)), file=report)
        for library in request["libraries"]:
            print(json.dumps(try_load(library, request["by_name"])), file=report)
    # A module's threads or exit handlers could hang without a GPU.
    os._exit(0)


if __name__ == "__main__":
    main()
