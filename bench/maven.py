"""Builds the peers that are written in Java."""

import hashlib
import os
import shutil
import subprocess
from pathlib import Path

from bench.cache import cached
from bench.race import BenchError


def build(project: Path, cache: Path) -> Path:
    """The folder with the project's `classes` and `dependency` jars. Changed sources rebuild it."""
    sources = [project / "pom.xml", *sorted(filter(Path.is_file, project.glob("src/**/*")))]
    tag = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:8]

    def make(folder: Path) -> None:
        if not shutil.which("mvn"):
            raise BenchError(f"the {project.name} peer needs Maven and a JDK, 17 or later")
        options = ["--batch-mode", "--quiet", f"--file={project}", f"-Dbuild.folder={folder}"]
        command = ["mvn", *options, "compile", "dependency:copy-dependencies"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise BenchError(f"Maven could not build {project}:\n{done.stdout}{done.stderr}")

    return cached(cache / "peers" / f"{project.name}-{tag}", make)


def java(built: Path, *options: str) -> list[str]:
    """The command that runs one of the project's classes, up to that class's name."""
    return [
        "java",
        "-XX:+ExitOnOutOfMemoryError",
        "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
        f"--class-path={built}/classes{os.pathsep}{built}/dependency/*",
        *options,
    ]


def version(built: Path, artifact: str) -> str:
    [jar] = built.glob(f"dependency/{artifact}-[0-9]*.jar")
    return jar.stem.removeprefix(f"{artifact}-")
