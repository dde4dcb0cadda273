"""A slot has one pipeline. Nobody else moves it unnoticed, and it is not left behind unsaid."""

import pytest

from support.lake import Lake
from support.postgres import PgDatabase
from support.process import FAILED, REFUSED, Tenon
from support.specs import Spec, step
from support.valve import Valve
from support.wait import wait_until

from .actions import (
    HALF,
    NEWEST,
    OLDEST,
    assert_names,
    create_padded,
    follow,
    on_one_version,
    on_versions_in_turn,
    refusal,
    resync,
    wait_until_released,
)
from .pipeline import Pipeline

UNDELIVERABLE = "INSERT INTO rate VALUES ('NaN')"


def create_rates(pg: PgDatabase) -> None:
    pg.create("rate", "percent numeric(5, 2) PRIMARY KEY")


def published(pg: PgDatabase) -> list[str]:
    return [name for (name,) in pg.rows("SELECT tablename FROM pg_publication_tables")]


@pytest.fixture
def scratch(tenon: Tenon) -> Lake:
    return Lake.embedded(tenon.folder / "scratch")


@pytest.mark.parametrize(
    ("version", "options"), [(OLDEST, []), (NEWEST, ["--once"])], ids=["following", "once"]
)
def test_a_slot_that_is_advanced_during_the_first_copy_stops_every_run_until_a_resync(
    tenon: Tenon, pg: PgDatabase, lake: Lake, options: list[str]
) -> None:
    create_padded(pg, "parcel")
    with Valve(pg.server, budget=HALF) as valve:
        source = {"uri": valve.route(pg.uri), "chunkRows": 50, "copyWorkers": 1}
        spec = pg.pipeline(lake.sink, pg.table("parcel"), **source)
        run = tenon.start(spec, *options)
        run.wait_until(valve.is_holding, "half of the copy")
        run.wait_for(lambda: (0,) in lake.rows("parcel", "id"), True)
        pg.run(
            "INSERT INTO parcel VALUES (-1)",
            "DELETE FROM parcel WHERE id = 0",
            f"SELECT pg_replication_slot_advance('{pg.slot}', pg_current_wal_lsn())",
        )
        valve.open()
        assert_names(run.finish(REFUSED), "advanced", "tenon resync")
        assert_names(tenon.once(spec, REFUSED), "advanced", "tenon resync")
        resync(tenon, spec)
        tenon.once(spec)
    lake.assert_rows("parcel", pg.rows("SELECT id FROM parcel"), "id")


@on_versions_in_turn("mode", ["upsert", "append"])
def test_a_first_run_that_fails_before_any_commit_drops_its_slot(
    tenon: Tenon, pg: PgDatabase, lake: Lake, mode: str
) -> None:
    create_rates(pg)
    pg.run(UNDELIVERABLE)
    spec = pg.pipeline(lake.sink, pg.table("rate", writeMode=mode))
    run = tenon.once(spec, FAILED)
    assert_names(run, "percent")
    assert pg.slot not in pg.slots
    assert "pg_drop_replication_slot" not in run.stderr
    pg.run("UPDATE rate SET percent = 1")
    tenon.once(spec)
    assert lake.rows("rate", "percent") == pg.rows("TABLE rate")


@on_one_version
def test_a_first_run_that_is_stopped_before_any_commit_drops_its_slot(
    tenon: Tenon, pg: PgDatabase, lake: Lake
) -> None:
    create_padded(pg, "parcel")
    with Valve(pg.server, budget=HALF, each=True) as valve:
        table = pg.table("parcel", writeMode="append")
        run = tenon.start(pg.pipeline(lake.sink, table, uri=valve.route(pg.uri), copyWorkers=1))
        run.wait_until(valve.is_holding, "half of the copy")
        assert pg.slot in pg.slots
        run.stop()
        assert pg.slot not in pg.slots
    wait_until(lambda: not pg.slots, "the temporary slots to go")


@on_one_version
def test_a_first_run_that_fails_leaves_a_slot_that_it_did_not_make(
    tenon: Tenon, pg: PgDatabase, lake: Lake
) -> None:
    create_rates(pg)
    pg.run(UNDELIVERABLE)
    spec = pg.pipeline(lake.sink, pg.table("rate"))
    pg.query("SELECT pg_create_logical_replication_slot(%s, 'pgoutput')", [pg.slot])
    assert_names(tenon.once(spec, FAILED), "percent")
    assert pg.slot in pg.slots


@on_one_version
def test_a_fatal_error_names_the_slot_that_stays_and_how_to_drop_it(
    tenon: Tenon, pg: PgDatabase, lake: Lake
) -> None:
    create_rates(pg)
    spec = pg.pipeline(lake.sink, pg.table("rate"))
    tenon.once(spec)
    running = follow(tenon, pg, spec)
    pg.run(UNDELIVERABLE)
    running.finish(FAILED)
    pg.run("DROP TABLE rate")
    for run in (running, tenon.once(spec, REFUSED)):
        assert pg.slot in run.stderr
        assert "tenon drop SPEC" in run.stderr
    assert pg.slot in pg.slots


@on_one_version
def test_check_and_not_run_warns_of_a_slot_that_may_keep_any_amount_of_log(
    tenon: Tenon, pg: PgDatabase, copied: Spec
) -> None:
    setting = "max_slot_wal_keep_size"
    assert setting in tenon.check(copied).stderr
    assert setting not in tenon.once(copied).stderr
    with pg.configured(setting, "10GB"):
        assert setting not in tenon.check(copied).stderr


def test_a_table_that_leaves_the_spec_leaves_the_publication_and_needs_a_resync_to_return(
    tenon: Tenon, pg: PgDatabase, lake: Lake
) -> None:
    pg.create_parcels((1, 7))
    pg.create_depots((7, "north"))
    pg.create("leaver", "id int PRIMARY KEY", (1,), (2,))
    pg.allow_publishing()
    parcels = pg.table("parcel", step({"follow": "depot"}))
    both, one = pg.pipeline(lake.sink, parcels, pg.table("leaver")), pg.pipeline(lake.sink, parcels)
    tenon.once(both)
    tenon.check(one)
    assert published(pg) == ["depot", "leaver", "parcel"]
    tenon.once(one)
    assert published(pg) == ["depot", "parcel"]

    pg.run("DELETE FROM leaver WHERE id = 1")
    assert_names(tenon.once(both, REFUSED), "leaver", "tenon resync")
    resync(tenon, both, "leaver")
    tenon.once(both)
    lake.assert_rows("leaver", pg.rows("TABLE leaver"))


@on_versions_in_turn("publication", ["named in the spec", "of another owner"])
def test_a_publication_that_is_not_tenons_own_keeps_its_tables(
    tenon: Tenon, pg: PgDatabase, lake: Lake, publication: str
) -> None:
    pg.create_parcels((1, 7))
    pg.create_depots()
    source = {"publication": "shared"} if publication == "named in the spec" else {}
    if source:
        pg.allow_publishing()
    tenon.once(pg.pipeline(lake.sink, pg.table("parcel"), pg.table("depot"), **source))
    tenon.once(pg.pipeline(lake.sink, pg.table("parcel"), **source))
    assert published(pg) == ["depot", "parcel"]


@pytest.mark.parametrize(
    ("version", "moment", "owner"),
    [
        (OLDEST, "running", "tenon"),
        (NEWEST, "running", "another"),
        (NEWEST, "stopped", "tenon"),
        (OLDEST, "stopped", "another"),
    ],
)
def test_the_same_pipeline_into_another_warehouse_is_refused_until_the_slot_is_dropped(
    tenon: Tenon, pg: PgDatabase, lake: Lake, scratch: Lake, moment: str, owner: str
) -> None:
    pg.create_parcels((1, 7))
    if owner == "tenon":
        pg.allow_publishing()
    production = Pipeline(tenon, pg, lake, moment, pg.table("parcel"))
    pg.insert("parcel", (2, 7))
    trial = production.spec | {"sink": scratch.sink}
    refusal(tenon, trial, lake.sink["uri"], "slotName")
    assert not scratch.has("parcel")
    pg.insert("parcel", (3, 7))
    production.assert_equal("parcel")
    assert "snapshotting" not in production.finish()

    wait_until_released(pg)
    pg.query("SELECT pg_drop_replication_slot(%s)", [pg.slot])
    tenon.once(trial)
    scratch.assert_rows("parcel", pg.rows("TABLE parcel"))


@on_one_version
def test_with_a_slot_of_its_own_a_trial_of_fewer_tables_does_production_no_harm(
    tenon: Tenon, pg: PgDatabase, lake: Lake, scratch: Lake
) -> None:
    pg.create_parcels((1, 7))
    pg.create_depots((7, "north"))
    pg.allow_publishing()
    production = Pipeline(tenon, pg, lake, "stopped", pg.table("parcel"), pg.table("depot"))
    trial = pg.pipeline(scratch.sink, pg.table("parcel"), slotName=f"{pg.slot}_trial")
    for number in (2, 3):
        pg.run(f"INSERT INTO parcel VALUES ({number})", f"INSERT INTO depot VALUES ({number})")
        tenon.once(trial)
        scratch.assert_rows("parcel", pg.rows("TABLE parcel"))
    production.assert_equal("parcel", "depot")
    assert "snapshotting" not in production.finish()
