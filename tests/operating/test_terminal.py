"""Progress on a terminal, and plain or JSON lines anywhere else."""

import fcntl
import json
import os
import pty
import re
import signal
import struct
import subprocess
import termios
from datetime import datetime

import yaml

from support.database import Database
from support.process import BAD_SPEC, Tenon
from support.specs import Spec
from support.valve import Valve
from support.wait import reached


def test_a_terminal_gets_bars_with_the_time_left_and_then_a_status_line(
    tenon: Tenon, db: Database, parcels: Spec
) -> None:
    db.insert("parcel", *((n, 7) for n in range(10, 60_000)))
    db.insert("depot", *((n, "east") for n in range(100, 60_000)))
    db.run("ANALYZE TABLE parcel, depot")
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 90, 0, 0))
    os.set_blocking(screen, False)
    shown = ""

    def shows(pattern: str) -> bool:
        nonlocal shown
        shown += (os.fdopen(screen, "rb", 0, closefd=False).read() or b"").decode()
        return bool(re.search(pattern, shown))

    with Valve(db.server, 600_000, each=True) as valve:
        spec = tenon.write("pipeline.yaml", valve.route(yaml.safe_dump(parcels)))
        env = tenon.env | {"TERM": "xterm"}
        with subprocess.Popen([tenon.binary, "run", spec], stderr=terminal, env=env) as process:
            try:
                bar = r" \[=+> +\] +\d+% +[\d,]+ rows +[\d,]+/s +\d+\w left"
                for what in ("loading depot", rf"snapshotting {db.name}\.parcel"):
                    assert reached(lambda what=what: shows(what + bar)), shown[-2000:]
                valve.open()
                line = r"running \| 59,994 read \| [\d,]+/s \| 99.9% hit \| lag 0.0s \| committed"
                assert reached(lambda: shows(line)), shown
                process.send_signal(signal.SIGINT)
                assert reached(lambda: shows("59,994 read, 59,994 written")), shown
            finally:
                process.kill()
    os.close(screen)
    os.close(terminal)


def test_a_file_gets_plain_lines(tenon: Tenon, parcels: Spec) -> None:
    run = tenon.follow(parcels)
    run.wait_for_log("committed 4 changes")
    assert not re.search(r"[\x1b\r]", run.stop().stderr)


def test_every_line_can_be_json(tenon: Tenon, parcels: Spec) -> None:
    parcels["tables"][0]["enrich"][0]["onColdStart"] = "drop"
    good = tenon.command("run", parcels, "--once", "--log-format", "json").finish()
    bad = tenon.check(parcels | {"colour": "red"}, "--log-format", "json", status=BAD_SPEC)
    lines = [json.loads(line) for line in (good.stderr + bad.stderr).splitlines()]
    assert all(datetime.fromisoformat(line["time"]).tzinfo for line in lines)
    for level, text in (
        ("warn", "are lost"),
        ("info", "4 read"),
        ("error", "unknown key `colour`"),
    ):
        assert any(line["level"] == level and text in line["message"] for line in lines)


def test_json_lines_carry_their_fields(tenon: Tenon, parcels: Spec) -> None:
    run = tenon.command("run", parcels, "--once", "--log-format", "json").finish()
    lines = [json.loads(line) for line in run.stderr.splitlines()]
    commits = [line for line in lines if ": committed " in line["message"]]
    assert [(line["message"].split(":")[0], 4) for line in commits] == [
        (line["target"], line["changes"]) for line in commits
    ]
    assert len(commits) == 1
    assert any(line.get("reference") == "depot" and line["rows"] > 0 for line in lines)


def test_the_log_level_chooses_the_lines(tenon: Tenon, parcels: Spec) -> None:
    def log(level: str) -> str:
        return tenon.command("run", parcels, "--once", "--log-level", level).finish().stderr

    parcels["tables"][0]["enrich"][0]["onColdStart"] = "drop"
    marks = ("are lost", " read, ", "opened target=")
    for shown, level in enumerate(("error", "warn", "info", "debug")):
        text = log(level)
        assert [mark in text for mark in marks] == [at < shown for at in range(3)], text
    bad = tenon.check(parcels | {"colour": "red"}, "--log-level", "error", status=BAD_SPEC)
    assert "unknown key `colour`" in bad.errors
