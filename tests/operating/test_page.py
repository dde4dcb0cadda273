"""The status page, in a real browser. A failed test keeps its screenshot."""

import json
import mimetypes
import os
import re
import shutil
import subprocess
from html import unescape
from pathlib import Path

from conftest import unavailable
from support.database import Database
from support.lake import Lake
from support.process import Run, Tenon
from support.relay import HttpRelay, Reply, Request
from support.specs import Spec, step
from support.wait import DEADLINE_SECONDS

QUIET = ("--no-first-run", "--disable-background-networking", "--disable-component-update")


def render(url: str, folder: Path) -> str:
    """The document once its script has drawn it."""
    if not (browser := shutil.which("chromium")):
        unavailable("Chromium is missing: put `chromium` on PATH")
    folder.mkdir(exist_ok=True)
    command = [browser, "--headless", "--disable-gpu", "--disable-quic", "--disable-sync", *QUIET]
    command += ["--no-sandbox"] if os.geteuid() == 0 else []
    command += [f"--user-data-dir={folder / 'profile'}", f"--screenshot={folder / 'page.png'}"]
    command += ["--window-size=1280,600", "--virtual-time-budget=2500", "--dump-dom", url]
    done = subprocess.run(command, capture_output=True, text=True, timeout=DEADLINE_SECONDS)
    assert done.returncode == 0, done.stderr
    return done.stdout


def texts_of(page: str) -> list[str]:
    found = re.findall(r">([^<>]+)<", page.partition("<body")[2])
    return [unescape(text) for text in found if text.strip()]


class Visitor(HttpRelay):
    """Serves a run's page with 500 tables, of which one lags, and types into its filter."""

    def __init__(self, run: Run, typed: str) -> None:
        super().__init__()
        self._run = run
        self._typed = typed

    def answer(self, request: Request) -> Reply:
        status, body = self._run.get(request.path)
        if request.path == "/status.json":
            data = json.loads(body)
            well, *paused = sorted(data["targets"], key=lambda target: bool(target["pause"]))
            many = [well | {"name": f"lake.t{n}", "source": f"shop.t{n}"} for n in range(499)]
            many[400]["lag"] = 600
            return Reply.json(status, data | {"targets": many + paused})
        if request.path == "/page.js":
            body += f"""setTimeout(() => {{
                const filter = document.getElementById("filter");
                filter.value = "{self._typed}";
                filter.dispatchEvent(new Event("input"));
            }}, 1200);"""
        kind = mimetypes.guess_type(request.path)[0] or "text/html"
        return Reply(status, body.encode(), {"Content-Type": f"{kind}; charset=utf-8"})


def test_of_500_tables_it_shows_the_troubled_first_and_finds_the_others(
    tenon: Tenon, db: Database, lake: Lake, tmp_path: Path
) -> None:
    db.create_parcels((1, 7))
    db.create("visits", "page INT")
    everything = {"source": f"{db.name}.*", "target": "{table}"}
    run = tenon.start(db.pipeline(lake.sink, everything), "--listen", "0")
    run.wait_for(lambda: run.metric("tenon_committed_rows_total"), 1)

    with Visitor(run, "") as visitor:
        page = render(visitor.endpoint, tmp_path)
    with Visitor(run, "T123") as visitor:
        filtered = texts_of(render(visitor.endpoint, tmp_path / "filtered"))

    texts = texts_of(page)
    assert {"500", "1 paused", "1 lagging", "499", "25 of 500 shown"} <= set(texts)
    names = [text for text in texts if re.fullmatch(r"lake\.\w+", text)]
    assert names[:3] == ["lake.visits", "lake.t400", "lake.t0"]
    assert len(names) == 25
    reasons = [text for text in texts if text.startswith(("Reason: ", "Fix: "))]
    assert "lacks the LOCK TABLES privilege" in reasons[0]
    assert reasons[1].startswith("Fix: run: GRANT LOCK TABLES")
    assert "backlog" in reasons[2]
    assert len(re.findall(r'<polyline points="\S+ \S+', page)) == 2
    assert [text for text in filtered if text.startswith("lake.")] == ["lake.t123"]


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
    texts = texts_of(page)
    for text in ("</title><b>", "running", f"{db.name}.<script>", "lake.<script>", hostile):
        assert text in texts
    for text in ("MySQL", "4 read", "left join", "75.0% hit", "3 hits, 1 miss", "4 committed"):
        assert text in texts
    assert sum(text.endswith("/s") for text in texts) == 5
    for path in ("/", "/page.js", "/page.css"):
        assert "//" not in re.sub(r"(?m)^\s*// .*", "", run.get(path)[1])
