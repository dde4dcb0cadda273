"""What scripts/package builds works away from the checkout."""

import hashlib
import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest

from support.lake import Lake
from support.process import ROOT, Tenon

PACKAGE = ROOT / "scripts/package"


def output(*argv: str | Path, env: dict[str, str] | None = None) -> str:
    done = subprocess.run(argv, env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def built(binary: Path, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Path]:
    if not shutil.which("dpkg-shlibdeps"):
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("dpkg-shlibdeps is missing: install dpkg-dev")
    folder = tmp_path_factory.mktemp("package") / "new folder"
    # Compressing a debug binary well takes a minute.
    quickly = {"DPKG_DEB_COMPRESSOR_TYPE": "gzip", "DPKG_DEB_COMPRESSOR_LEVEL": "1"}
    output(PACKAGE, folder, env=os.environ | quickly | {"TENON_BIN": str(binary)})
    yield folder
    shutil.rmtree(folder)


def assert_usable(tenon: Tenon, program: Path, manual: Path) -> None:
    example = shutil.copytree(manual / "examples/quickstart", tenon.folder / "quickstart")
    assert not (example / "warehouse").exists()
    tenon.spawn(program, "run", example / "pipeline.yaml").finish()
    rows = Lake.embedded(example / "warehouse", "shop").rows("orders", "id", "customer")
    assert len(rows) == 6
    assert (1001, "Harbour Bakery") in rows
    for link in re.findall(r"\]\((?!https?:)([^)#]+)", (manual / "README.md").read_text()):
        assert (manual / link).exists(), f"the README links to {link}"


def test_the_checksums_cover_both_files(built: Path) -> None:
    files = [*built.glob("*.tar.gz"), *built.glob("*.deb")]
    lines = [f"{hashlib.sha256(file.read_bytes()).hexdigest()}  {file.name}" for file in files]
    assert len(lines) == 2
    assert (built / "SHA256SUMS").read_text().splitlines() == lines


def test_the_archive_runs_the_quickstart(tenon: Tenon, built: Path) -> None:
    [archive] = built.glob("*.tar.gz")
    output("tar", "--extract", "--file", archive, "--directory", tenon.folder)
    [root] = tenon.folder.iterdir()
    assert_usable(tenon, root / "tenon", root)
    for name in ("tenon.bash", "_tenon", "tenon.fish"):
        assert "resync" in (root / "completions" / name).read_text()


def test_the_debian_package_runs_the_quickstart(tenon: Tenon, built: Path) -> None:
    [deb] = built.glob("*.deb")
    root = tenon.folder / "root"
    output("dpkg-deb", "--extract", deb, root)
    assert_usable(tenon, root / "usr/bin/tenon", root / "usr/share/doc/tenon")
    assert "resync" in (root / "usr/share/bash-completion/completions/tenon").read_text()

    unit = (root / "usr/lib/systemd/system/tenon@.service").read_text()
    [program] = re.findall(r"^ExecStart=/(\S+)", unit, re.MULTILINE)
    assert os.access(root / program, os.X_OK)
    [user] = re.findall(r"^User=(\S+)", unit, re.MULTILINE)
    assert (root / "usr/lib/sysusers.d/tenon.conf").read_text().split()[:2] == ["u", user]


def test_the_debian_package_states_its_version_and_libraries(built: Path, binary: Path) -> None:
    [deb] = built.glob("*.deb")
    version = output("dpkg-deb", "--field", deb, "Version").replace("~", "-")
    assert output(binary, "--version").split()[1] == version.strip()
    depends = output("dpkg-deb", "--field", deb, "Depends")
    assert all(name in depends for name in ("libc6 (>=", "libssl", "ca-certificates")), depends


def test_packaging_something_else_fails_and_leaves_nothing(tenon: Tenon, built: Path) -> None:
    tenon.env["TENON_BIN"] = str(tenon.write("notes.txt", "not a program"))
    assert "is not a program" in tenon.spawn(PACKAGE, tenon.folder / "dist").finish(1).errors
    assert not (tenon.folder / "dist").exists()
