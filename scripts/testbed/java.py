"""Builds the testbed's small Java programs, once, into the cache folder."""

import re
import shutil
import subprocess
from pathlib import Path

from .install import Unavailable, install_once

JAVA_RELEASE = 17
LOCAL_FILE_IO = Path(__file__).parent / "catalog_server" / "LocalFileIO.java"
QUICK_START = (
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    "-XX:-UsePerfData",
    "-XX:+UnlockDiagnosticVMOptions",
    "-XX:-BytecodeVerificationRemote",
)
"""Options that favour a quick start on few cores."""


def build(title: str, folder: Path, *more_sources: Path) -> str:
    """The class path of the sources in `folder`, with the jars that its `pom.xml` lists."""
    if not _has_jdk():
        raise Unavailable(f"{title} is missing: install a JDK, {JAVA_RELEASE} or later")

    def copy_jars(into: Path) -> list[str]:
        if not shutil.which("mvn"):
            raise Unavailable(f"{title} is missing: install Maven, which fetches its jars")
        return [
            "mvn",
            "--batch-mode",
            "--quiet",
            f"--file={folder / 'pom.xml'}",
            "dependency:copy-dependencies",
            f"-DoutputDirectory={into}",
            f"-DmarkersDirectory={into}",
        ]

    jars = install_once(f"{folder.name}-jars", (folder / "pom.xml").read_text(), copy_jars)
    sources = sorted({*folder.glob("*.java"), *more_sources})

    def compile_sources(into: Path) -> list[str]:
        options = [f"--release={JAVA_RELEASE}", "-proc:none", "-encoding", "UTF-8"]
        return ["javac", *options, "-cp", f"{jars}/*", "-d", str(into), *map(str, sources)]

    recipe = jars.name + "".join(source.read_text() for source in sources)
    return f"{install_once(folder.name, recipe, compile_sources)}:{jars}/*"


def _has_jdk() -> bool:
    if not shutil.which("javac"):
        return False
    done = subprocess.run(["javac", "-version"], capture_output=True, text=True, check=False)
    release = re.search(r"javac (\d+)", done.stdout)
    return release is not None and int(release[1]) >= JAVA_RELEASE
