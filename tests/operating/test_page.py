"""The status page, in a real browser. A failed test keeps its screenshot."""

import os
import re
import shutil
import subprocess
from html import unescape
from pathlib import Path

from conftest import unavailable
from support.database import Database
from support.process import Tenon
from support.specs import Spec, step
from support.wait import DEADLINE_SECONDS

QUIET = ("--no-first-run", "--disable-background-networking", "--disable-component-update")


def render(url: str, folder: Path) -> str:
    """The document once its script has drawn it."""
    if not (browser := shutil.which("chromium")):
        unavailable("Chromium is missing: put `chromium` on PATH")
    command = [browser, "--headless", "--disable-gpu", "--disable-quic", "--disable-sync", *QUIET]
    command += ["--no-sandbox"] if os.geteuid() == 0 else []
    command += [f"--user-data-dir={folder / 'profile'}", f"--screenshot={folder / 'page.png'}"]
    command += ["--window-size=1280,600", "--virtual-time-budget=2500", "--dump-dom", url]
    done = subprocess.run(command, capture_output=True, text=True, timeout=DEADLINE_SECONDS)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_it_draws_the_pipeline_and_shows_names_as_text(
    tenon: Tenon, db: Database, parcels: Spec, tmp_path: Path
) -> None:
    db.create("<script>", "id BIGINT PRIMARY KEY, depot_id BIGINT", (1, 7))
    hostile = '<img src=x onerror="document.title=1">'
    parcels["tables"].append(db.table("<script>", step(db.reference(), table=hostile)))
    run = tenon.start(parcels | {"pipeline": "</title><b>"}, "--listen", "0")
    run.wait_for(lambda: run.metric("tenon_committed_rows_total"), 5)

    page = render(f"http://127.0.0.1:{run.port}/", tmp_path)
    body = page.partition("<body")[2]
    assert not re.search(r"<(script|img|b)\b", body)
    texts = [unescape(text) for text in re.findall(r">([^<>]+)<", body) if text.strip()]
    for text in ("</title><b>", "running", f"{db.name}.<script>", "lake.<script>", hostile):
        assert text in texts
    for text in ("MySQL", "4 read", "left join", "75.0% hit", "3 hits, 1 miss", "4 committed"):
        assert text in texts
    assert sum(text.endswith("/s") for text in texts) == 4
    for path in ("/", "/page.js", "/page.css"):
        assert "//" not in re.sub(r"(?m)^\s*// .*", "", run.get(path)[1])
