"""`verify` finds a wrong join, and says only what it has checked."""

import pytest
from pyiceberg.types import StringType

from following.network import POSTGRES, Source, followed, on, pipeline, region_step
from kafka.cluster import Cluster
from support.database import MARIADB, MYSQL, Database
from support.lake import Lake
from support.process import FAILED, Tenon
from support.specs import ZONE, Spec, step

from .depots import (
    EVERY_KIND,
    FILE,
    FOLLOW,
    LATER,
    QUERY,
    SQLITE,
    TARGETS,
    TIER,
    Depots,
    InDatabase,
    InFile,
    InSqlite,
    using,
)
from .edits import BOTH, planned
from .planting import AT_ONCE, JUDGED, NOT_JOINED, UNCHECKED, add, alter, remove, reports

from_the_source = pytest.mark.parametrize("kind", [QUERY, FOLLOW])


def reference(source: Source, kind: str, name: str) -> Spec:
    return {"follow": name} if kind == FOLLOW else source.reference(f"SELECT * FROM {name}")


def by_each_join(source: Source, lake: Lake, of: Spec, **settings: object) -> Spec:
    tables = (
        source.table("parcel", step(of, joinType=kind, **settings), target=name)
        for name, kind in TARGETS.items()
    )
    return pipeline(source, lake.sink, *tables)


def verdicts(found: dict[str, str]) -> list[str]:
    return [found[name].partition("\n")[0] for name in TARGETS]


@using(*EVERY_KIND)
def test_values_of_another_time_are_unchecked_and_a_miss_that_would_hit_is_a_fault(
    tenon: Tenon, source: Source, depots: Depots, lake: Lake
) -> None:
    source.create_parcels((1, 7), (2, 8), (3, 9), (4, 9), (5, 99))
    spec = by_each_join(source, lake, depots.reference)
    tenon.once(spec)
    found = reports(tenon.verify(spec, "--strict", *AT_ONCE))
    assert verdicts(found) == [f"ok, {n} rows equal" for n in (5, 2, 2, 3)]
    is_on_the_source = "follow" in depots.reference or depots.reference["uri"] == source.uri
    assert (JUDGED in found["left"]) == is_on_the_source

    depots.hold(LATER[0])
    for name in ("left", "inner"):
        report = reports(tenon.verify(spec, name, *AT_ONCE))[name]
        assert report.startswith("partly checked, ")
        assert f"  2 rows {UNCHECKED}" in report
    strict = reports(tenon.verify(spec, "left", "--strict", *AT_ONCE, status=FAILED))["left"]
    assert strict.startswith("differs, 3 rows equal\n")

    depots.hold(*LATER)
    found = reports(tenon.verify(spec, *AT_ONCE, status=FAILED))
    assert [verdict.partition(",")[0] for verdict in verdicts(found)] == ["differs"] * 4
    assert f"  2 rows {NOT_JOINED}\n" in found["left"]
    assert f"  2 rows {NOT_JOINED}\n" in found["left_anti"]


@using(*EVERY_KIND)
def test_joined_columns_that_were_rewritten_or_never_filled_are_caught(
    tenon: Tenon, source: Source, depots: Depots, lake: Lake
) -> None:
    source.create_parcels((1, 7), (2, 8), (3, 7))
    names = "rewritten", "emptied", "unfilled", "deleted"
    inner = depots.step(joinType="inner", **BOTH)
    spec = pipeline(source, lake.sink, *(source.table("parcel", inner, target=n) for n in names))
    tenon.once(spec)
    alter(lake, "rewritten", {ZONE: "west"}, 1, 2)
    alter(lake, "emptied", {ZONE: None, TIER: None}, 1, 2)
    alter(lake, "unfilled", {TIER: None}, 1, 2)
    remove(lake, "deleted", 1, 2)
    found = reports(tenon.verify(spec, *AT_ONCE, status=FAILED))
    assert found.pop("rewritten").startswith("partly checked, 1 row equal\n")
    assert all(report.startswith("differs, 1 row equal\n") for report in found.values()), found
    assert f"2 rows {NOT_JOINED}" in found["emptied"]
    assert f"2 rows {NOT_JOINED}" in found["unfilled"]
    assert "2 rows missing from the target" in found["deleted"]
    tenon.verify(spec, "rewritten", "--strict", *AT_ONCE, status=FAILED)


def assert_a_join_by_bytes_is_caught(tenon: Tenon, lake: Lake, spec: Spec) -> dict[str, str]:
    """Parcel 1 has a depot's key as it is written, 2 and 3 in other ways, and 4 and 5 have none."""
    tenon.once(spec)
    right = reports(tenon.verify(spec, "--strict", *AT_ONCE))
    assert verdicts(right) == [f"ok, {n} rows equal" for n in (5, 3, 3, 2)]

    missed = [record for record in lake.records("left_semi") if record["id"] in (2, 3)]
    alter(lake, "left", {ZONE: None}, 2, 3)
    remove(lake, "inner", 2, 3)
    remove(lake, "left_semi", 2, 3)
    add(lake, "left_anti", *missed)
    wrong = reports(tenon.verify(spec, *AT_ONCE, status=FAILED))
    equal = "3 rows", "1 row", "1 row", "2 rows"
    assert verdicts(wrong) == [f"differs, {rows} equal" for rows in equal]
    assert all("id = 2" in report and "id = 3" in report for report in wrong.values()), wrong
    return right


CHILDREN = "ACME", "acme", "JOSE", "nobody", None


@from_the_source
@pytest.mark.parametrize(
    ("source", "parent", "child", "parents", "children"),
    [
        (MYSQL, "VARCHAR(9)", "VARCHAR(9)", ("ACME", "JOSÉ"), CHILDREN),
        (MARIADB, "VARCHAR(9)", "VARCHAR(9)", ("ACME", "JOSÉ"), ("ACME", "ACME ", *CHILDREN[2:])),
        (
            MYSQL,
            "VARCHAR(9) CHARACTER SET latin1",
            "VARCHAR(9) COLLATE utf8mb4_bin",
            ("ACME", "jose"),
            CHILDREN,
        ),
        (POSTGRES, "citext", "text", ("ACME", "jose"), CHILDREN),
        (POSTGRES, "numeric", "numeric", ("1.5", "2"), ("1.5", "1.50", "2.0", "3", None)),
    ],
    ids=["mysql", "mariadb", "two collations", "citext", "numeric"],
    indirect=["source"],
)
def test_the_database_judges_keys_under_the_collation_of_the_reference(
    tenon: Tenon,
    source: Source,
    lake: Lake,
    kind: str,
    parent: str,
    child: str,
    parents: tuple[str, ...],
    children: tuple[str | None, ...],
) -> None:
    if parent == "citext":
        source.run("CREATE EXTENSION citext")
    source.create("depot", f"id {parent} PRIMARY KEY, zone TEXT", *((p, "north") for p in parents))
    source.create("parcel", f"id INT PRIMARY KEY, depot_id {child}", *enumerate(children, 1))
    spec = by_each_join(source, lake, reference(source, kind, "depot"))
    right = assert_a_join_by_bytes_is_caught(tenon, lake, spec)
    assert all(f"{JUDGED}\n" in report for report in right.values()), right


@using((MYSQL, SQLITE))
def test_so_does_tenon_where_the_reference_is_elsewhere(
    tenon: Tenon, source: Source, depots: InSqlite, lake: Lake
) -> None:
    depots.run(
        "CREATE TABLE hub (id TEXT COLLATE NOCASE, zone TEXT);"
        "INSERT INTO hub VALUES ('ACME', 'north'), ('jose', 'south')"
    )
    source.create("parcel", "id INT PRIMARY KEY, depot_id VARCHAR(9)", *enumerate(CHILDREN, 1))
    spec = by_each_join(source, lake, depots.reference | {"query": "SELECT * FROM hub"})
    assert_a_join_by_bytes_is_caught(tenon, lake, spec)


@on(MYSQL, MARIADB, POSTGRES)
def test_the_database_judges_a_chain_of_a_query_and_a_followed_table(
    tenon: Tenon, source: Source, lake: Lake
) -> None:
    source.create_parcels((1, 7), (2, 7), (3, 8), (4, 99), (5, None))
    source.create("depot", "id INT PRIMARY KEY, region_id INT", (7, 1), (8, 2))
    source.create("region", "id INT PRIMARY KEY, name VARCHAR(9)", (1, "one"))
    query = source.reference("SELECT id, region_id FROM depot ORDER BY id; -- all of them")
    depot = step(query, select=["region_id"])
    tables = (
        source.table("parcel", depot, region_step({"follow": "region"}, joinType=kind), target=name)
        for name, kind in TARGETS.items()
    )
    spec = pipeline(source, lake.sink, *tables)
    tenon.once(spec)
    found = reports(tenon.verify(spec, "--strict", *AT_ONCE))
    assert verdicts(found) == [f"ok, {n} rows equal" for n in (5, 2, 2, 3)]
    assert all(JUDGED in report for report in found.values()), found

    source.insert("region", (2, "two"))
    found = reports(tenon.verify(spec, *AT_ONCE, status=FAILED))
    for name, kind in TARGETS.items():
        assert found[name].startswith("differs, ")
        assert "id = 3" in found[name]
        assert "id = 1" not in found[name]
        assert (NOT_JOINED in found[name]) == (kind in ("left", "left anti"))


def test_only_the_sources_own_login_has_the_server_run_the_join(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    def joins(of: Spec, *others: Spec) -> tuple[bool, bool]:
        """Whether `verify` says that the server ran the join, and whether it did."""
        name = f"parcel_{len(db.query('SHOW TABLES'))}"
        db.create(name, "id INT PRIMARY KEY, depot_id INT", (1, 7))
        spec = db.pipeline(lake.sink, db.table(name, step(of), *others))
        tenon.once(spec)
        said = JUDGED in tenon.verify(spec, *AT_ONCE).stdout
        logged = "SELECT 1 FROM mysql.general_log WHERE user_host LIKE %s AND argument LIKE %s"
        return said, bool(
            db.query(f"{logged} AND argument LIKE '%%FROM depot%%'", [f"{db.user}%", f"%{name}%"])
        )

    db.set_global("log_output", "TABLE")
    db.set_global("general_log", "ON")
    own = InDatabase(db).reference
    assert joins(own) == (True, True)
    assert joins(own, InFile(tenon).step(table="file")) == (False, False)
    with Database(db.server) as other:
        assert joins(own | {"uri": db.server.uri(db.name, other.user)}) == (False, False)


@on(MYSQL, POSTGRES)
def test_the_settings_of_a_step_hold_whoever_joins(
    tenon: Tenon, source: Source, lake: Lake
) -> None:
    source.create("depot", "id VARCHAR(9) PRIMARY KEY, zone VARCHAR(9)", ("ACME", "north"))
    parcels = (1, "ACME", "own"), (2, "acme", "own"), (3, "ÁCME", None)
    source.create("parcel", "id INT PRIMARY KEY, depot_id VARCHAR(9), zone VARCHAR(9)", *parcels)
    settings: dict[str, Spec] = {
        "bytes": {"compare": "bytes"},
        "folded": {"ignoreCase": True},
        "under": {"merge": "stream"},
        "over": {"merge": "table"},
        "named": {"as": {ZONE: 'an "odd` name'}},
    }
    tables = (source.table("parcel", followed(**s), target=name) for name, s in settings.items())
    spec = pipeline(source, lake.sink, *tables)
    tenon.once(spec)
    lake.assert_rows("bytes", [(1, "north"), (2, None), (3, None)], "id", ZONE)
    found = reports(tenon.verify(spec, "--strict", *AT_ONCE))
    assert [found[name].partition("\n")[0] for name in settings] == ["ok, 3 rows equal"] * 5


@on(MYSQL, MARIADB, POSTGRES)
@from_the_source
def test_rows_of_one_key_count_as_one_if_they_agree_and_must_be_chosen_among_if_not(
    tenon: Tenon, source: Source, lake: Lake, kind: str
) -> None:
    rows = (1, 7, "north"), (2, 7, "north"), (3, 8, "south")
    source.create("depot", "n INT PRIMARY KEY, id BIGINT, zone VARCHAR(9)", *rows)
    source.create_parcels((1, 7), (2, 7), (3, 8), (4, 99), (5, None))
    query = source.reference("SELECT * FROM depot ORDER BY n")
    spec = by_each_join(source, lake, {"follow": "depot"} if kind == FOLLOW else query)
    tenon.once(spec)
    found = reports(tenon.verify(spec, "--strict", *AT_ONCE))
    assert verdicts(found) == [f"ok, {n} rows equal" for n in (5, 3, 3, 2)]
    alter(lake, "left", {ZONE: None}, 1, 2)
    assert f"2 rows {NOT_JOINED}" in tenon.verify(spec, "left", *AT_ONCE, status=FAILED).stdout

    source.run("UPDATE depot SET zone = 'west' WHERE n = 2")
    run = tenon.verify(spec, "inner", *AT_ONCE, status=FAILED)
    assert "duplicate key" in run.stdout + run.stderr
    tenon.verify(spec, "left_semi", "--strict", *AT_ONCE)
    inner = spec["tables"][1]["enrich"][0]
    inner["duplicates"] = "first"
    tenon.verify(spec, "inner", "--strict", *AT_ONCE)
    inner["duplicates"] = "last"
    run = tenon.verify(spec, "inner", "--strict", *AT_ONCE, status=FAILED)
    assert reports(run)["inner"].startswith("differs, 1 row equal\n")


def test_a_row_that_passed_a_blocklist_with_one_record_left_is_caught(
    tenon: Tenon, db: Database, kafka: Cluster, lake: Lake
) -> None:
    kafka.table.fill([("r1", {"user": "eve"}), ("r2", {"user": "eve"}), ("r2", None)])
    db.create("parcel", "id INT PRIMARY KEY, user VARCHAR(9)", (1, "eve"), (2, "ana"))
    blocked = step(kafka.reference(), on={"user": "user"}, joinType="left anti")
    spec = db.pipeline(lake.sink, db.table("parcel", blocked))
    tenon.once(spec)
    assert tenon.verify(spec, *AT_ONCE).stdout == "lake.parcel: ok, 1 row equal\n"
    add(lake, "parcel", {"id": 1, "user": "eve"})
    assert f"1 row {NOT_JOINED}\n    id = 1" in tenon.verify(spec, *AT_ONCE, status=FAILED).stdout


@using((MYSQL, FILE), (POSTGRES, FOLLOW), (MARIADB, QUERY))
def test_an_edit_that_no_run_has_applied_is_a_fault(
    tenon: Tenon, source: Source, depots: Depots, lake: Lake
) -> None:
    def spec_of(settings: Spec, **table: object) -> Spec:
        return pipeline(source, lake.sink, source.table("parcel", depots.step(**settings), **table))

    source.create("parcel", "id INT PRIMARY KEY, depot_id INT, email TEXT", (1, 7, ""), (2, 8, ""))
    tenon.once(spec_of({}))
    renamed = BOTH | {"as": {ZONE: "area"}}
    for spec, line in (
        (spec_of(BOTH), f"fills `{TIER}`"),
        (spec_of(renamed), f"renames `{ZONE}` to `area`"),
        (spec_of(renamed, columnFilter=["id", "depot_id"]), "drops `email`"),
    ):
        run = tenon.verify(spec, *AT_ONCE, status=FAILED)
        assert run.stdout.startswith("lake.parcel: differs")
        assert planned(run) == [line]
        tenon.once(spec)
        assert "ok, 2 rows equal" in tenon.verify(spec, "--strict", *AT_ONCE).stdout

    with lake.table("parcel").update_schema() as schema:
        schema.rename_column("area", "older")
    with lake.table("parcel").update_schema() as schema:
        schema.add_column("area", StringType())
    assert "area" in tenon.verify(spec, *AT_ONCE, status=FAILED).stdout
