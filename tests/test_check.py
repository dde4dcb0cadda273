"""`tenon check` finds every problem in one run, shows where it is, and changes nothing."""

import re

import pytest

from support.database import Database
from support.lake import Lake
from support.process import BAD_SPEC, FAILED, WRONG_PASSWORD, Tenon
from support.rows import read_file
from support.specs import ZONE, from_files, step, table
from testbed import RestCatalog
from testbed.ports import free_port

SPEC = f"""\
pipeline: orders
source:
  kind: mysql
  uri: mysql://repl:{WRONG_PASSWORD}@127.0.0.1:{free_port()}/shop
sink:
  type: iceberg
tables:
  - source: shop.orders
    target: bronze.orders
    enrich:
      - table: customers
        source: {{uri: customers.csv}}
        on: {{customer_id: id}}
        select: [name, tier]
        joinType: left
"""
"""Valid, though nothing that it names exists."""


def problems(errors: str) -> dict[int, str]:
    """The text of the problems on each line of the spec."""
    found: dict[int, str] = {}
    for problem in re.split(r"^(?=error)", errors, flags=re.MULTILINE):
        if place := re.search(r"pipeline\.yaml:(\d+)", problem):
            found[int(place[1])] = found.get(int(place[1]), "") + problem
    return found


def test_offline_needs_no_server_and_no_file(tenon: Tenon) -> None:
    tenon.check(SPEC, "--offline")
    assert tenon.files() == {}


def test_an_unreachable_server_is_named(tenon: Tenon) -> None:
    tenon.write("customers.csv", "id,name,tier\n")
    assert "127.0.0.1" in tenon.check(SPEC, "--wait", "0s", status=FAILED).errors


@pytest.mark.parametrize("command", ["check", "run"])
def test_all_problems_come_at_once_with_line_snippet_and_fix(tenon: Tenon, command: str) -> None:
    spec = SPEC.replace("joinType", "jointype") + "        as: {name: x}\n        refresh: 5\n"
    run = tenon.command(command, spec.replace("kind: mysql", "kind: mysq")).finish(BAD_SPEC)
    found = problems(run.errors)
    for line, snippet, fix in [
        (3, "kind: mysq", "`mysql`"),
        (15, "jointype: left", "`joinType`"),
        (16, "as: {name: x}", "`customers.name`"),
        (17, "refresh: 5", "5m"),
    ]:
        assert snippet in found[line]
        assert fix in found[line]
    assert len(found) == 4
    assert run.stdout == ""


def appended(setting: str) -> tuple[str, str]:
    return "joinType: left", f"joinType: left\n        {setting}"


MISTAKES = {
    "no join type": ("        joinType: left\n", "", "joinType"),
    "unknown join type": ("joinType: left", "joinType: right", "left anti"),
    "no select": ("        select: [name, tier]\n", "", "select"),
    "select on a semi join": ("joinType: left", "joinType: left semi", "select"),
    "select on an anti join": ("joinType: left", "joinType: left anti", "select"),
    "wildcard among names": ("[name, tier]", '["*", name]', "only entry"),
    "rename of an unselected column": (*appended("as: {customers.city: c}"), "select"),
    "negative buffer": (*appended("bufferLimits: {maxEvents: -1}"), "maxEvents"),
    "unknown policy": (*appended("onColdStart: wait"), "buffer"),
    "repeated key": (*appended("joinType: inner"), "twice"),
    "columns of a database": ("    enrich:", "    columns: {id: long}\n    enrich:", "columns"),
    "shared target": ("tables:", "tables:\n  - {source: a.b, target: bronze.orders}", "target"),
    "unset variable": ("pipeline: orders", "pipeline: ${TENON_TEST_UNSET}", "TENON_TEST_UNSET"),
    "broken YAML": ("[name, tier]", "[name, tier", "pipeline.yaml"),
    "mistake on a line with a password": ("uri: mysql", "url: mysql", "`uri`"),
    "malformed URI": ("mysql://", "mysql:/", "mysql://"),
    "URI of another kind": ("kind: mysql", "kind: postgres", "postgres"),
    "unknown TLS mode": ("/shop", "/shop?sslmode=verify", "verify-ca"),
    "two passwords": ("kind: mysql", f"kind: mysql\n  password: {WRONG_PASSWORD}", "password"),
    "no workers": ("kind: mysql", "kind: mysql\n  copyWorkers: 0", "copyWorkers"),
    "unknown format": ("type: iceberg", "formatVersion: 4", "formatVersion"),
    "unknown transform": ("    enrich:", "    partitionBy: [week(at)]\n    enrich:", "week"),
    "young orphans": ("type: iceberg", "maintenance: {orphansAfter: 59m}", "1h"),
    "no snapshot kept": ("type: iceberg", "maintenance: {keepSnapshots: 0}", "keepSnapshots"),
    "unknown task": ("type: iceberg", "maintenance: {compakt: true}", "`compact`"),
}


@pytest.mark.parametrize("case", MISTAKES)
def test_what_cannot_run_is_refused_with_its_line(tenon: Tenon, case: str) -> None:
    right, wrong, expected = MISTAKES[case]
    errors = tenon.check(SPEC.replace(right, wrong), "--offline", status=BAD_SPEC).errors
    assert any(expected in problem for problem in problems(errors).values()), errors


def test_all_problems_with_live_schemas_come_at_once(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    db.create_depots()
    db.create_parcels()
    db.create("letter", "id INT PRIMARY KEY, depot_id INT")
    spec = db.pipeline(
        lake.sink,
        db.table("parcel", step(db.reference(), on={"depotid": "id"}, select=["zonne"])),
        db.table("letter", step(db.reference(), on={"depot_id": "zone"})),
    )
    found = list(problems(tenon.check(spec, status=BAD_SPEC).errors).values())
    assert len(found) == 3
    assert all(any(fix in text for text in found) for fix in ("`depot_id`?", "`zone`?", "CAST"))


@pytest.mark.parametrize("lake", ["embedded", "open_catalog"], indirect=True)
def test_check_prints_the_output_schema_and_changes_nothing(
    tenon: Tenon, db: Database, lake: Lake, open_catalog: RestCatalog
) -> None:
    db.create_depots((7, "north"))
    db.create_parcels((1, 7))
    before = db.gtids, open_catalog.log.count("POST")
    run = tenon.check(db.pipeline(lake.sink, db.table("parcel", step(db.reference()))))
    assert re.search(r"depot_id\W+long", run.stdout)
    assert re.search(rf"{ZONE}\W+string", run.stdout)
    assert (db.gtids, open_catalog.log.count("POST")) == before
    assert tenon.files() == {}


def test_check_does_not_disturb_a_running_pipeline(tenon: Tenon, db: Database, lake: Lake) -> None:
    db.create_parcels((1, 7))
    spec = db.pipeline(lake.sink, db.table("parcel"))
    run = tenon.follow(spec)
    tenon.check(spec)
    db.insert("parcel", (2, 7))
    run.wait_for(lambda: lake.rows("parcel"), [(1, 7), (2, 7)])
    assert "warning" not in run.stop().stderr


def test_check_of_files_writes_nothing(tenon: Tenon) -> None:
    tenon.write("in/parcels.csv", "id,depot_id\n1,7\n")
    tenon.write("depots.csv", "id,zone\n7,north\n")
    before = tenon.files()
    spec = from_files(table("parcels.csv", "parcels.csv", step("depots.csv")))
    tenon.check(spec | {"deadLetter": {"uri": "rejected.jsonl"}})
    assert tenon.files() == before


def test_variables_expand_to_text_and_never_to_yaml(tenon: Tenon) -> None:
    name = "a: {b} # c.csv"
    tenon.env["TARGET"] = name
    tenon.write("in/parcels.csv", "id\n1\n")
    tenon.run(from_files(table("${TENON_TEST_UNSET:-parcels}.csv", "${TARGET}")))
    assert read_file(tenon.folder / "out" / name) == [{"id": "1"}]
