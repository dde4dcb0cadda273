"""Tenon creates the publication and the slot if it may, and otherwise prints what to run."""

import pytest

from support.lake import Lake
from support.postgres import PgDatabase
from support.process import Tenon
from support.specs import Spec

from .actions import (
    NEWEST,
    OLDEST,
    on_one_version,
    on_versions_in_turn,
    refusal,
    run_printed_statements,
)

PUBLISHED = "SELECT pubname, tablename FROM pg_publication_tables"


def assert_delivers(tenon: Tenon, pg: PgDatabase, lake: Lake, spec: Spec) -> None:
    tenon.once(spec)
    pg.insert("parcel", (2, 8), (3, 9))
    pg.run("DELETE FROM parcel WHERE id = 3")
    tenon.once(spec)
    assert lake.rows("parcel") == [(1, 7), (2, 8)]


@pytest.mark.parametrize(
    ("version", "names", "slot", "publication"),
    [
        (OLDEST, {}, "tenon_parcels_2_b", "tenon_parcels_2_b"),
        (NEWEST, {"slotName": "mine", "publication": "Our feed"}, "mine", "Our feed"),
    ],
    ids=["derived", "named"],
)
def test_run_creates_the_publication_and_the_slot_and_check_creates_nothing(
    tenon: Tenon, pg: PgDatabase, lake: Lake, names: Spec, slot: str, publication: str
) -> None:
    pg.create_parcels((1, 7))
    pg.create_depots()
    pg.allow_publishing()
    spec = pg.pipeline(lake.sink, pg.table("parcel", source="parcel"), **names)
    spec["pipeline"] = "Parcels-2.b"
    tenon.check(spec)
    assert (pg.slots, pg.query("SELECT pubname FROM pg_publication"), tenon.files()) == ({}, [], {})
    assert_delivers(tenon, pg, lake, spec)
    assert (list(pg.slots), pg.query(PUBLISHED)) == ([slot], [(publication, "parcel")])


@pytest.mark.parametrize("exists", [False, True], ids=["create", "add the table"])
def test_a_login_that_may_not_publish_gets_a_statement_for_the_owner(
    tenon: Tenon, pg: PgDatabase, lake: Lake, exists: bool
) -> None:
    pg.create_parcels((1, 7))
    if exists:
        pg.publish()
    spec = pg.pipeline(lake.sink, pg.table("parcel"), publish=False)
    errors = refusal(tenon, spec, "PUBLICATION", pg.publication)
    assert not pg.slots
    run_printed_statements(pg, errors)
    assert_delivers(tenon, pg, lake, spec)


@on_one_version
def test_the_printed_grants_are_enough(tenon: Tenon, pg: PgDatabase, lake: Lake) -> None:
    pg.create_parcels((1, 7))
    pg.run(
        f"ALTER ROLE {pg.user} NOREPLICATION",
        f"REVOKE SELECT ON parcel FROM {pg.user}",
        "REVOKE USAGE ON SCHEMA public FROM PUBLIC",
    )
    spec = pg.pipeline(lake.sink, pg.table("parcel"))
    run_printed_statements(pg, refusal(tenon, spec, "REPLICATION", "GRANT SELECT", "GRANT USAGE"))
    assert_delivers(tenon, pg, lake, spec)


@on_versions_in_turn("tables", ["ALL TABLES", "TABLES IN SCHEMA public"])
def test_a_publication_of_many_tables_is_used_as_it_is(
    tenon: Tenon, pg: PgDatabase, lake: Lake, tables: str
) -> None:
    pg.create_parcels((1, 7))
    pg.run(f"CREATE PUBLICATION wide FOR {tables}")
    spec = pg.pipeline(lake.sink, pg.table("parcel"), publish=False, publication="wide")
    assert_delivers(tenon, pg, lake, spec)


@on_one_version
@pytest.mark.parametrize(
    "clause",
    [
        "WHERE (id > 1) WITH (publish_via_partition_root)",
        "(id) WITH (publish_via_partition_root)",
        "WITH (publish_via_partition_root, publish = 'insert, update, delete')",
        "",
    ],
    ids=["some rows", "some columns", "some operations", "by partition"],
)
def test_a_publication_that_leaves_something_out_is_refused(
    tenon: Tenon, pg: PgDatabase, lake: Lake, clause: str
) -> None:
    pg.run(
        "CREATE TABLE parcel (id int PRIMARY KEY, depot_id int) PARTITION BY RANGE (id)",
        "CREATE TABLE rest PARTITION OF parcel DEFAULT",
        f"CREATE PUBLICATION narrow FOR TABLE parcel {clause}",
    )
    spec = pg.pipeline(lake.sink, pg.table("parcel"), publish=False, publication="narrow")
    refusal(tenon, spec, "narrow")
    assert not lake.has("parcel")
