"""Scanning a channel, beside osv-scanner."""

import json
import zipfile

from channels import write_conda
from harness import WORK, measure, median_of_three, shell, table

ADVISORIES = 20_000
# osv-scanner compares every package with every advisory, and needs minutes for the larger channel.
FEW, MANY = 1_000, 20_000
DATABASE = "osv/osv-scanner/PyPI/all.zip"
VECTOR = "CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:H/I:H/A:H"


def write_advisories() -> None:
    """As long as real ones. Each of 2,000 projects has ten, of which one affects its version 1.0."""
    path = WORK / DATABASE
    path.parent.mkdir(parents=True, exist_ok=True)
    versions = [f"0.{minor}.{patch}" for minor in range(10) for patch in range(10)]
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for number in range(ADVISORIES):
            events = [{"introduced": "0"}, {"fixed": "1.0" if number % 10 else "1.1"}]
            package = {"ecosystem": "PyPI", "name": f"p-{number // 10:05}"}
            affected = {"package": package, "ranges": [{"type": "ECOSYSTEM", "events": events}], "versions": versions}
            record = {"id": f"PYSEC-2026-{number}", "aliases": [f"CVE-2026-{number}"], "affected": [affected]}
            facts = {"modified": "2026-01-01T00:00:00Z", "severity": [{"type": "CVSS_V3", "score": VECTOR}]}
            archive.writestr(f"{record['id']}.json", json.dumps(record | facts | {"details": "word " * 200}))


def write_channel_and_sbom(count: int) -> None:
    shell("rm -rf scanned")
    folder = WORK / "scanned" / "linux-64"
    folder.mkdir(parents=True)
    components = []
    for number in range(count):
        name, version = f"p-{number // 10:05}", f"1.{number % 10}"
        metadata = f"site-packages/{name.replace('-', '_')}-{version}.dist-info/METADATA"
        write_conda(folder, name, version, [], b"x", number, metadata)
        components.append({"type": "library", "name": name, "version": version, "purl": f"pkg:pypi/{name}@{version}"})
    sbom = {"bomFormat": "CycloneDX", "specVersion": "1.6", "version": 1, "components": components}
    (WORK / "scanned.cdx.json").write_text(json.dumps(sbom))
    shell("repack index scanned")


def run_scan() -> None:
    write_advisories()
    # Both exit with 1 when they find something.
    peer = "osv-scanner scan source --offline --format json -L scanned.cdx.json >theirs.json || test $? = 1"
    own = f"repack scan scanned --advisories {DATABASE} --json >ours.json || test $? = 1"
    write_channel_and_sbom(FEW)
    results = [
        measure(f"osv-scanner, {FEW:,} packages", f"OSV_SCANNER_LOCAL_DB_CACHE_DIRECTORY=osv {peer}"),
        median_of_three(f"repack, {FEW:,} packages", own),
    ]
    theirs = json.loads((WORK / "theirs.json").read_text())["results"][0]["packages"]
    ours = json.loads((WORK / "ours.json").read_text())["findings"]
    if {found["id"] for package in theirs for found in package["vulnerabilities"]} != {found["id"] for found in ours}:
        raise SystemExit("the two have found different advisories")
    write_channel_and_sbom(MANY)
    table(f"Scan against {ADVISORIES:,} advisories", [*results, median_of_three(f"repack, {MANY:,} packages", own)])
