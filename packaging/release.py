"""Builds the conda package, the archive and the wheel of each architecture. packaging/release supplies the tools."""

import argparse
import base64
import gzip
import hashlib
import json
import os
import shutil
import subprocess
import tarfile
import time
import zipfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
WORK = ROOT / "target" / "dist"
DIST = ROOT / "dist"
# The name `repack` belongs to others on PyPI and crates.io.
NAME = "repack-conda"
NATIVE = "x86_64"
SUBDIRS = {NATIVE: "linux-64", "aarch64": "linux-aarch64"}
GLIBC = (2, 28)
MAX_BINARY_BYTES = 50_000_000


def run(*command: str | Path, **variables: str) -> str:
    done = subprocess.run(command, cwd=ROOT, env=os.environ | variables, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        raise SystemExit(f"error: {command[0]} {command[1]} failed")
    return done.stdout.strip()


def rust_target(architecture: str) -> str:
    return f"{architecture}-unknown-linux-gnu"


def compile_binary(architecture: str) -> Path:
    """Against the old glibc that conda-forge's compiler carries."""
    target, tool = rust_target(architecture), f"{architecture}-conda-linux-gnu"
    cargo_home = os.environ.get("CARGO_HOME", Path.home() / ".cargo")
    variables = {
        f"CC_{target}": f"{tool}-gcc",
        f"AR_{target}": f"{tool}-ar",
        f"CARGO_TARGET_{target.upper().replace('-', '_')}_LINKER": f"{tool}-gcc",
        # Messages name their source files, which must not show the builder's folders.
        "CARGO_ENCODED_RUSTFLAGS": f"--remap-path-prefix={cargo_home}=cargo\x1f--remap-path-prefix={ROOT}=repack",
    }
    options = []
    if architecture != NATIVE:
        # From its source, since a mirror of conda-forge may lack this release's standard library for that target.
        options, variables["RUSTC_BOOTSTRAP"] = ["-Zbuild-std=std,panic_unwind"], "1"
    run("cargo", "build", "--release", "--locked", "--target", target, "--target-dir", WORK, *options, **variables)
    return WORK / target / "release" / "repack"


def check_binary(binary: Path, repack: Path) -> None:
    facts = json.loads(run(repack, "inspect", binary, "--json"))
    if tuple(map(int, facts["glibc"].split("."))) > GLIBC:
        raise SystemExit(f"error: {binary} needs glibc {facts['glibc']}")
    if facts["rpath"] or facts["runpath"]:
        raise SystemExit(f"error: {binary} looks for libraries in the builder's folders")
    if binary.stat().st_size > MAX_BINARY_BYTES:
        raise SystemExit(f"error: {binary} has {binary.stat().st_size:,} bytes")


def write_license(architecture: str) -> Path:
    """Ours, and then those of the crates in the binary, most of which ask to be passed on."""
    target = rust_target(architecture)
    tree = run("cargo", "tree", "--locked", "--target", target, "--edges", "normal,no-proc-macro", "--prefix", "none")
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    crates = json.loads(run("cargo", "metadata", "--locked", "--format-version=1", "--filter-platform", target))
    users: dict[str, list[str]] = {}
    for crate in crates["packages"]:
        if crate["source"] and (crate["name"], f"v{crate['version']}") in linked:
            folder = Path(crate["manifest_path"]).parent
            notices = ("LICEN", "COPYING", "NOTICE")
            files = sorted(file for file in folder.iterdir() if file.name.upper().startswith(notices))
            texts = [file.read_text(errors="replace") for file in files if file.is_file()]
            for text in texts or [f"Under {crate['license']}.\n"]:
                users.setdefault(text, []).append(f"{crate['name']} {crate['version']}")
    parts = [f"\n{'=' * 79}\nrepack contains {', '.join(names)}:\n\n{text}" for text, names in users.items()]
    path = WORK / target / "LICENSE"
    path.write_text((ROOT / "LICENSE").read_text() + "".join(parts))
    return path


@dataclass
class Release:
    """One architecture's. All its artefacts hold the files of its conda package."""

    architecture: str
    version: str
    date: int
    files: dict[str, Path]

    def write_archive(self) -> None:
        stem = f"{NAME}-{self.version}-linux-{self.architecture}"
        with gzip.GzipFile(DIST / f"{stem}.tar.gz", "w", mtime=self.date) as packed:
            with tarfile.open(fileobj=packed, mode="w") as archive:
                for name, file in self.files.items():
                    member = tarfile.TarInfo(f"{stem}/{name}")
                    member.size, member.mode, member.mtime = file.stat().st_size, mode_of(name), self.date
                    with file.open("rb") as contents:
                        archive.addfile(member, contents)

    def write_wheel(self, summary: str) -> None:
        stem = f"{NAME.replace('-', '_')}-{self.version}"
        tag = f"py3-none-manylinux_{GLIBC[0]}_{GLIBC[1]}_{self.architecture}"
        metadata = f"Metadata-Version: 2.4\nName: {NAME}\nVersion: {self.version}\nSummary: {summary}\n"
        members = {
            f"{stem}.data/scripts/repack": self.files["bin/repack"].read_bytes(),
            f"{stem}.dist-info/licenses/LICENSE": self.files["share/doc/repack/LICENSE"].read_bytes(),
            f"{stem}.dist-info/METADATA": f"{metadata}License-Expression: Apache-2.0\nLicense-File: LICENSE\n".encode(),
            f"{stem}.dist-info/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n".encode(),
        }
        record = f"{stem}.dist-info/RECORD"
        rows = [f"{name},sha256={wheel_hash(contents)},{len(contents)}\n" for name, contents in members.items()]
        members[record] = "".join([*rows, f"{record},,\n"]).encode()
        with zipfile.ZipFile(DIST / f"{stem}-{tag}.whl", "w") as wheel:
            for name, contents in members.items():
                member = zipfile.ZipInfo(name, time.gmtime(self.date)[:6])
                member.external_attr = (0o100000 | mode_of(name)) << 16
                wheel.writestr(member, contents, zipfile.ZIP_DEFLATED)


def mode_of(name: str) -> int:
    return 0o755 if name.endswith(("bin/repack", "scripts/repack")) else 0o644


def wheel_hash(contents: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(contents).digest()).decode().rstrip("=")


def release(architecture: str, repack: Path, date: int) -> None:
    binary = compile_binary(architecture)
    check_binary(binary, repack)
    options = ["--target-platform", SUBDIRS[architecture], "--output-dir", str(DIST), "--force"]
    package = run(
        repack,
        "build",
        "packaging",
        *options,
        REPACK_NATIVE_BINARY=str(repack),
        REPACK_TARGET_BINARY=str(binary),
        REPACK_LICENSE=str(write_license(architecture)),
        SOURCE_DATE_EPOCH=str(date),
    )
    unpacked = WORK / "unpacked"
    shutil.rmtree(unpacked, ignore_errors=True)
    run("micromamba", "package", "extract", package, unpacked)
    index, about = (json.loads((unpacked / "info" / name).read_text()) for name in ["index.json", "about.json"])
    files = {name: unpacked / name for name in (unpacked / "info" / "files").read_text().splitlines()}
    artefacts = Release(architecture, index["version"], date, files)
    artefacts.write_archive()
    artefacts.write_wheel(about["summary"])


def artefacts_in_dist() -> list[Path]:
    return sorted([*DIST.glob("repack[-_]conda-*"), *DIST.glob(f"*/{NAME}-*.conda")])


def main() -> None:
    parser = argparse.ArgumentParser("packaging/release", description="Builds a release into dist/.")
    parser.add_argument("architectures", nargs="*", metavar="|".join(SUBDIRS), help=f"default: {NATIVE}")
    architectures = parser.parse_args().architectures or [NATIVE]
    if unknown := set(architectures) - set(SUBDIRS):
        parser.error(f"no architecture is called {', '.join(unknown)}")
    if run("git", "status", "--porcelain", "--untracked-files=no"):
        raise SystemExit("error: there are uncommitted changes, and a release names its commit; commit or stash them")
    date = int(run("git", "log", "-1", "--format=%ct"))
    repack = compile_binary(NATIVE)
    for earlier in artefacts_in_dist():
        earlier.unlink()
    for architecture in architectures:
        release(architecture, repack, date)
    artefacts = artefacts_in_dist()
    sums = [f"{hashlib.sha256(file.read_bytes()).hexdigest()}  {file.relative_to(DIST)}\n" for file in artefacts]
    (DIST / "SHA256SUMS").write_text("".join(sums))
    print(*[file.relative_to(ROOT) for file in [*artefacts, DIST / "SHA256SUMS"]], sep="\n")


if __name__ == "__main__":
    main()
