"""Builds Tenon and enters it as a contender."""

import json
import os
import shutil
import subprocess
import tomllib
from collections.abc import Callable
from pathlib import Path

from bench.digest import Digest
from bench.race import BenchError, Contender, Setup

ROOT = Path(__file__).resolve().parent.parent
BASELINE = "tenon-baseline"
"""The contender that runs TENON_BASELINE_BIN."""


def build() -> Path:
    """The binary named by TENON_BIN, or else a fresh release build."""
    return _executable("TENON_BIN", "tenon")


def baseline() -> Path | None:
    """The binary named by TENON_BASELINE_BIN, to compare with."""
    variable = "TENON_BASELINE_BIN"
    return _executable(variable, "tenon") if os.environ.get(variable) else None


def build_probe() -> Path:
    """The binary named by TENON_PROBE_BIN, or else a fresh release build of that example."""
    return _executable("TENON_PROBE_BIN", "probe", "--workspace", "--example", "probe")


def build_mmdb_lookup() -> Path:
    """The binary named by TENON_MMDB_BIN, or else a fresh release build of that example."""
    return _executable("TENON_MMDB_BIN", "mmdb_lookup", "--workspace", "--example", "mmdb_lookup")


def locked_version(crate: str) -> str:
    packages = tomllib.loads((ROOT / "Cargo.lock").read_text())["package"]
    return next(str(package["version"]) for package in packages if package["name"] == crate)


def _executable(variable: str, name: str, *selection: str) -> Path:
    if given := os.environ.get(variable):
        if shutil.which(given):
            return Path(given)
        raise BenchError(f"{variable} names {given}, which is not an executable")
    # Cargo says where the binary is, wherever its target folder is configured to be.
    options = ["--release", "--locked", *selection, "--message-format=json-render-diagnostics"]
    output = subprocess.check_output(["cargo", "build", *options], cwd=ROOT, text=True)
    for message in map(json.loads, output.splitlines()):
        if message.get("executable") and message["target"]["name"] == name:
            return Path(message["executable"])
    raise BenchError(f"cargo built no binary named {name}")


def contender(
    setup: Setup, spec: str, settings: str, read: Callable[[], Digest], name: str = "tenon"
) -> Contender:
    """Writes the spec beside the output folder, where it stays for profiling by hand."""
    path = setup.folder / f"{name}.yaml"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(spec)
    banner = subprocess.check_output([setup.binary, "--version"], text=True) if setup.binary else ""
    version = banner.removeprefix("tenon").strip()
    command: list[str | Path] = [setup.binary or "tenon", "run", path, "--once"]
    return Contender(name, version, settings, command, read)
