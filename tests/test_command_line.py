"""Signals, the closing summary, `tenon show`, exit statuses and secrets.

Every run in the suite is searched for secrets; the tests here provoke the likeliest leaks.
"""

import signal

import pytest

from support.database import Database
from support.lake import Lake
from support.process import BAD_SPEC, FAILED, NEVER_PRINTED, REFUSED, WRONG_PASSWORD, Tenon
from support.rows import ordered, parse_jsonl, pick
from support.specs import ZONE, Spec, from_files, step, table
from support.valve import Valve
from support.wait import wait_until
from testbed import Postgres, RestCatalog
from testbed.ports import free_port


@pytest.fixture
def spec(db: Database, lake: Lake) -> Spec:
    db.create_depots((7, "north"), (8, "south"))
    db.create_parcels((1, 7), (2, 7), (3, 8), (4, 99), (5, None))
    return db.pipeline(lake.sink, db.table("parcel", step(db.reference())))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["SIGINT", "SIGTERM"])
def test_a_signal_commits_what_was_read_and_exits_cleanly(
    tenon: Tenon, db: Database, lake: Lake, spec: Spec, number: signal.Signals
) -> None:
    tenon.once(spec)
    db.insert("parcel", (6, 7))
    # A reader that is further into this than sockets can buffer has seen the row before it.
    db.create("filler", "id INT PRIMARY KEY, padding LONGTEXT")
    db.insert("filler", *((row, "x" * 100_000) for row in range(300)))
    with Valve(db.server, budget=25_000_000) as valve:
        spec["source"]["uri"] = valve.route(db.uri)
        spec["sink"] = lake.sink | {"commitInterval": "1h"}
        run = tenon.follow(spec)
        run.wait_for_log("reference depot: loaded")
        run.wait_until(valve.is_holding, "most of the filler")
        assert "parcel: 1 read, 1 written" in run.stop(number).stderr
    assert lake.rows("parcel")[-1] == (6, 7, "north")


def test_a_signal_ends_a_run_that_is_waiting_for_its_source(
    tenon: Tenon, db: Database, spec: Spec
) -> None:
    with Valve(db.server, budget=0) as valve:
        spec["source"]["uri"] = valve.route(db.uri)
        run = tenon.start(spec)
        run.wait_until(valve.has_clients, "a connection")
        run.stop()


def test_once_ends_while_the_source_is_still_being_written(
    tenon: Tenon, db: Database, lake: Lake, spec: Spec
) -> None:
    run = tenon.command("run", spec, "--once")

    def ended() -> bool:
        db.run("UPDATE parcel SET depot_id = depot_id + 1 WHERE id = 4")
        return run.status is not None

    wait_until(ended, "the run to end")
    run.finish()
    assert lake.rows("parcel", "id") == [(n,) for n in range(1, 6)]


def test_the_summary_accounts_for_every_row(tenon: Tenon, spec: Spec) -> None:
    tenon.write("closed.csv", "id\n8\n")
    depots = spec["tables"][0]["enrich"][0] | {"joinType": "inner"}
    spec["tables"][0]["enrich"] = [depots, step("closed.csv", table="closed", joinType="left anti")]
    run = tenon.once(spec)
    assert run.stdout == ""
    for line in [
        "lake.parcel: 5 read, 2 written",
        "  depot: 3 hits, 2 misses, 2 dropped",
        "  closed: 1 hit, 2 misses, 1 dropped",
        "reference depot: 2 rows, 1 load, 0 failed refreshes",
        "reference closed: 1 row, 1 load, 0 failed refreshes",
    ]:
        assert line in run.stderr.splitlines()


@pytest.mark.parametrize("lake", ["embedded", "oauth_catalog"], indirect=True)
def test_show_prints_the_live_rows_and_changes_nothing(
    tenon: Tenon, db: Database, lake: Lake, spec: Spec
) -> None:
    tenon.once(spec)
    db.run("DELETE FROM parcel WHERE id = 2", "UPDATE parcel SET depot_id = 8 WHERE id = 1")
    tenon.once(spec)
    before = lake.table("parcel").metadata_location

    def show(*options: str) -> str:
        return tenon.command("show", spec, f"{lake.namespace}.parcel", *options).finish().stdout

    records = parse_jsonl(show("--format", "jsonl"))
    assert ordered(pick(records, "id", "depot_id", ZONE)) == lake.rows("parcel")
    assert len(parse_jsonl(show("--format", "jsonl", "-n", "3"))) == 3
    screen = show()
    assert (ZONE in screen, screen.count("south"), screen.count("north")) == (True, 2, 0)
    assert lake.table("parcel").metadata_location == before


def test_show_needs_a_name_only_among_several_targets(
    tenon: Tenon, db: Database, spec: Spec
) -> None:
    db.run("DELETE FROM parcel")
    tenon.once(spec)
    assert "it has no rows" in tenon.command("show", spec).finish().stderr
    spec["tables"].append(db.table("depot"))
    assert "lake.parcel, lake.depot" in tenon.command("show", spec).finish(BAD_SPEC).errors


def test_show_of_a_missing_table_names_it_and_creates_nothing(tenon: Tenon, spec: Spec) -> None:
    assert "lake.parcel" in tenon.command("show", spec, "lake.parcel").finish(REFUSED).errors
    assert tenon.files() == {}


@pytest.mark.parametrize("words", [[], ["frobnicate"], ["run"], ["run", "absent.yaml"]])
def test_bad_usage_exits_with_2(tenon: Tenon, words: list[str]) -> None:
    run = tenon.spawn(tenon.binary, *words).finish(BAD_SPEC)
    assert run.stderr
    assert not run.stdout


def test_help_and_version_are_printed(tenon: Tenon) -> None:
    usage = tenon.spawn(tenon.binary, "--help").finish().stdout
    assert all(command in usage for command in ("run", "check", "show"))
    assert tenon.spawn(tenon.binary, "--version").finish().stdout.startswith("tenon ")


def test_a_refused_reference_login_shows_no_password(tenon: Tenon, postgres: Postgres) -> None:
    tenon.write("in/parcels.csv", "id,depot_id\n1,7\n")
    uri = postgres.uri().replace(postgres.password, WRONG_PASSWORD)
    depots = step({"uri": uri, "query": "SELECT 7 AS id, 'north' AS zone"})
    run = tenon.run(from_files(table("parcels.csv", "parcels.csv", depots)), FAILED)
    assert "password authentication failed" in run.errors
    assert "uri: postgres" in run.errors


def test_an_unreachable_catalog_is_named_without_its_secret(tenon: Tenon) -> None:
    tenon.write("in/parcels.csv", "id\n1\n")
    address = f"127.0.0.1:{free_port()}"
    sink = {"uri": f"http://{address}", "clientId": "root", "clientSecret": WRONG_PASSWORD}
    spec = from_files(table("parcels.csv", "lake.parcel"), sink=sink)
    assert address in tenon.check(spec, "--wait", "0s", status=FAILED).errors


def test_refused_s3_keys_stop_the_run_and_are_not_shown(
    tenon: Tenon, strict_catalog: RestCatalog
) -> None:
    tenon.write("in/parcels.csv", "id\n1\n")
    sink = Lake.rest(strict_catalog).sink
    sink["properties"] = sink["properties"] | {"s3.secret-access-key": WRONG_PASSWORD}
    run = tenon.run(from_files(table("parcels.csv", "parcel"), sink=sink), FAILED)
    assert "s3://" in run.errors
    assert run.stderr.count("warning") <= 1, "a refusal is not a passing fault"


@pytest.mark.parametrize("lake", ["strict_catalog"], indirect=True)
def test_no_secret_is_stored_in_a_table(tenon: Tenon, lake: Lake, spec: Spec) -> None:
    tenon.once(spec)
    metadata = lake.table("parcel").metadata.model_dump_json()
    assert not [text for text in NEVER_PRINTED if text in metadata]
