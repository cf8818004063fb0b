"""Runs the suites that are named, or all of them, and prints Markdown tables."""

import sys

import builds
import channels
import endurance
import growth
import imports
import sandbox
import security
import slim

SUITES = {
    "build": builds.run_build,
    "feedstock": builds.run_feedstock,
    "other-sources": builds.run_other_sources,
    "large-payload": builds.run_large_payload,
    "render": builds.run_render,
    "import": imports.run_import,
    "large-stack": imports.run_large_stack,
    "sandbox": sandbox.run_sandbox,
    "slim": slim.run_slim,
    "slim-mirror": slim.run_slim_mirror,
    "slim-kernels": slim.run_slim_kernels,
    "index": channels.run_index,
    "index-growth": channels.run_index_growth,
    "growth": growth.run_growth,
    "serve": channels.run_serve,
    "publish": channels.run_publish,
    "endurance": endurance.run_endurance,
    "scan": security.run_scan,
    "large-proxy": endurance.run_large_proxy,
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(SUITES):
        sys.exit(f"no suite is called {', '.join(unknown)}; choose from {', '.join(SUITES)}")
    for name in sys.argv[1:] or SUITES:
        SUITES[name]()
