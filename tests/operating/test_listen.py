"""`--listen`: health checks, metrics that Prometheus accepts, and the rules that use them."""

import json
import re
import shutil
import socket
import subprocess
from pathlib import Path

import pytest
import yaml

from conftest import unavailable
from support.database import Database
from support.lake import Lake
from support.postgres import PgDatabase
from support.process import BAD_SPEC, FAILED, ROOT, Tenon
from support.specs import Spec, step
from testbed import Postgres, Unavailable
from testbed.install import unpack_from_debian

LISTEN = ("--listen", "0")
MONITORING = ROOT / "deploy/monitoring"
DOCUMENTED = set(re.findall(r"`(tenon_\w+)`", (ROOT / "docs/monitoring.md").read_text()))


def promtool(*words: str | Path, stdin: str = "") -> None:
    try:
        program = (
            shutil.which("promtool")
            or unpack_from_debian("promtool", "prometheus") / "usr/bin/promtool"
        )
    except Unavailable as reason:
        unavailable(reason)
    command = [program, *words]
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def test_it_is_alive_throughout_and_ready_only_while_it_runs(
    tenon: Tenon, db: Database, parcels: Spec
) -> None:
    parcels["tables"][0]["enrich"][0]["source"]["query"] += f" WHERE {db.gate} OR id < 0"
    with db.closed_gate():
        run = tenon.start(parcels, *LISTEN)
        run.wait_for(lambda: run.get("/readyz"), (503, "loading references\n"))
        assert run.get("/healthz") == (200, "ok\n")
    run.wait_for(lambda: run.get("/readyz"), (200, "ready\n"))
    db.server.stop()
    try:
        run.wait_for(lambda: run.get("/readyz"), (503, "retrying\n"))
        assert (run.get("/healthz")[0], run.metric("tenon_ready")) == (200, 0)
    finally:
        db.server.start()
        db.reconnect()
    run.wait_for(lambda: run.get("/readyz"), (200, "ready\n"))
    assert run.metric("tenon_retries_total")


def test_it_only_reads_and_a_bare_port_is_on_loopback(tenon: Tenon, parcels: Spec) -> None:
    run = tenon.start(parcels, *LISTEN)
    listening = f"0100007F:{run.port:04X} 00000000:0000 0A"
    assert listening in Path("/proc/net/tcp").read_text()
    assert [run.get("/", method)[0] for method in ("POST", "DELETE", "HEAD")] == [405, 405, 200]
    assert run.get("/../pipeline.yaml")[0] == 404
    with socket.create_connection(("127.0.0.1", run.port)):  # One that says nothing.
        assert run.get("/healthz")[0] == 200
    taken = tenon.start(parcels, "--listen", str(run.port)).finish(FAILED)
    assert f"cannot listen on 127.0.0.1:{run.port}" in taken.errors
    assert "such as 9464" in tenon.start(parcels, "--listen", "70000").finish(BAD_SPEC).stderr


def test_the_metrics_account_for_every_row(tenon: Tenon, db: Database, parcels: Spec) -> None:
    depots = parcels["tables"][0]["enrich"][0]
    depots |= {"joinType": "inner", "refresh": "100ms"}
    run = tenon.start(parcels | {"pipeline": 'a "b"\\\n'}, *LISTEN)
    run.wait_for(lambda: run.metric("tenon_committed_rows_total", target="lake.parcel"), 3)
    expected = {"read_rows_total": 4, "hits_total": 3, "misses_total": 1, "reference_rows": 2}
    assert {name: run.metric(f"tenon_{name}") for name in expected} == expected
    assert (
        run.metric("tenon_drops_total", reason="join_type") == run.metric("tenon_drops_total") == 1
    )
    for name in ("reference_bytes", "commits_total", "commit_seconds_total", "commit_age_seconds"):
        assert run.metric(f"tenon_{name}"), name
    db.run("DROP TABLE depot")
    run.wait_until(lambda: run.metric("tenon_reference_failed_refreshes_total"), "a failure")

    metrics = run.get("/metrics")[1]
    promtool("check", "metrics", stdin=metrics)
    others = {"tenon_partitions", "tenon_retained_wal_bytes"}
    assert set(re.findall(r"# TYPE (\w+)", metrics)) | others == DOCUMENTED


def test_the_lag_is_the_age_of_what_is_not_committed(
    tenon: Tenon, db: Database, parcels: Spec
) -> None:
    tenon.once(parcels)
    db.insert("parcel", (5, 7))
    parcels["sink"]["commitInterval"] = "1h"
    run = tenon.start(parcels, *LISTEN)
    run.wait_for(lambda: run.metric("tenon_uncommitted_rows"), 1)
    first = run.metric("tenon_source_lag_seconds") or 0
    run.wait_until(lambda: (run.metric("tenon_source_lag_seconds") or 0) > first + 0.2, "more lag")
    run.stop()
    run = tenon.start(parcels, *LISTEN)
    run.wait_for(lambda: run.metric("tenon_ready"), 1)
    assert run.metric("tenon_source_lag_seconds") == 0


def test_the_log_that_a_slot_keeps_is_measured(
    tenon: Tenon, postgres: Postgres, lake: Lake
) -> None:
    with PgDatabase(postgres) as pg:
        pg.create_depots((7, "north"))
        pg.create_parcels((1, 7))
        spec = pg.pipeline(lake.sink, pg.table("parcel", step(pg.reference())))
        tenon.once(spec)
        pg.run("INSERT INTO parcel SELECT n, 7 FROM generate_series(2, 20000) n")
        spec["sink"]["commitInterval"] = "1h"
        run = tenon.start(spec, *LISTEN)
        run.wait_until(lambda: (run.metric("tenon_retained_wal_bytes") or 0) > 1e6, "the gauge")
        run.stop()


def test_the_rules_are_valid_and_fire_for_a_sick_pipeline_alone() -> None:
    promtool("check", "rules", MONITORING / "alerts.yaml")
    promtool("test", "rules", Path(__file__).with_name("alerts_test.yaml"))


def test_the_queries_of_the_dashboard_are_valid(tmp_path: Path) -> None:
    panels = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    rules = [{"record": "r", "expr": q.replace("$__rate_interval", "1m")} for q in queries]
    rules = [rule | {"record": f"r{number}"} for number, rule in enumerate(rules)]
    (tmp_path / "rules.yaml").write_text(
        yaml.safe_dump({"groups": [{"name": "g", "rules": rules}]})
    )
    promtool("check", "rules", tmp_path / "rules.yaml")


@pytest.mark.parametrize("name", ["alerts.yaml", "dashboard.json"])
def test_they_name_only_metrics_that_exist(name: str) -> None:
    used = set(re.findall(r"tenon_\w+", (MONITORING / name).read_text()))
    assert used
    assert used <= DOCUMENTED
