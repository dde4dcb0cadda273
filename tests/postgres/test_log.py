"""Each thing in the log lands right."""

import os
import re
from itertools import pairwise
from pathlib import Path

from support.lake import Lake
from support.postgres import PgDatabase
from support.process import Tenon
from support.specs import Spec
from support.wait import reached

from .actions import on_one_version

HANDLED = {
    "keys_swapped": [
        "BEGIN",
        "UPDATE {t} SET id = 9 WHERE id = 1",
        "UPDATE {t} SET id = 1 WHERE id = 2",
        "COMMIT",
    ],
    "on_conflict": [
        "INSERT INTO {t} VALUES (1, 0), (3, 0) ON CONFLICT (id) DO UPDATE SET n = NULL",
        "INSERT INTO {t} VALUES (2, 0) ON CONFLICT DO NOTHING",
    ],
    "truncate": ["INSERT INTO {t} VALUES (3, 0)", "TRUNCATE {t}"],
    "truncate_between_writes": [
        "BEGIN",
        "INSERT INTO {t} VALUES (3, 0)",
        "TRUNCATE {t}, other",
        "INSERT INTO {t} VALUES (2, 0)",
        "COMMIT",
    ],
    "rollback": ["BEGIN", "TRUNCATE {t}", "INSERT INTO {t} VALUES (3, 0)", "ROLLBACK"],
    "rollback_to_a_savepoint": [
        "BEGIN",
        "INSERT INTO {t} VALUES (3, 0)",
        "SAVEPOINT s",
        "INSERT INTO {t} VALUES (4, 0)",
        "DELETE FROM {t} WHERE id = 1",
        "ROLLBACK TO s",
        "INSERT INTO {t} VALUES (5, 0)",
        "COMMIT",
    ],
    "logical_message": [
        "SELECT pg_logical_emit_message(true, 'a', 'b'), pg_logical_emit_message(false, 'a', 'b')",
        "UPDATE {t} SET n = 0",
    ],
    "change_from_a_subscription": [
        "SELECT pg_replication_origin_create(current_database())",
        "SELECT pg_replication_origin_session_setup(current_database())",
        "UPDATE {t} SET n = 0",
        "SELECT pg_replication_origin_session_reset()",
        "SELECT pg_replication_origin_drop(current_database())",
    ],
    "table_of_the_same_name_in_another_schema": [
        "CREATE SCHEMA archive CREATE TABLE {t} (label text PRIMARY KEY)",
        "ALTER PUBLICATION {publication} ADD TABLE archive.{t}",
        "INSERT INTO archive.{t} VALUES ('a')",
        "TRUNCATE archive.{t}",
        "DELETE FROM {t} WHERE id = 2",
    ],
}


def test_the_target_follows_the_source(tenon: Tenon, pg: PgDatabase, lake: Lake) -> None:
    for name in (*HANDLED, "other"):
        pg.create(name, "id int PRIMARY KEY, n int", (1, 10), (2, 20), identity="DEFAULT")
    spec = pg.pipeline(lake.sink, *map(pg.table, HANDLED))
    tenon.once(spec)
    for name, statements in HANDLED.items():
        pg.run(*(sql.format(t=name, publication=pg.publication) for sql in statements))
    expected = {name: pg.rows(f"SELECT * FROM {name}") for name in HANDLED}
    tenon.once(spec)
    for read in (lake.rows, lake.duckdb_rows):
        assert {name: read(name) for name in HANDLED} == expected


def test_a_transaction_that_began_first_and_commits_last_is_not_skipped_after_a_restart(
    tenon: Tenon, pg: PgDatabase, lake: Lake, copied: Spec
) -> None:
    with pg.server.connect(pg.name) as slow, slow.transaction():
        slow.execute("INSERT INTO parcel VALUES (3, 7)")
        pg.insert("parcel", (4, 7))
        tenon.once(copied)
        assert lake.rows("parcel", "id") == [(1,), (2,), (4,)]
    tenon.once(copied)
    assert lake.rows("parcel", "id") == [(1,), (2,), (3,), (4,)]


@on_one_version
def test_a_keyless_table_is_appended_with_a_row_for_each_change_and_truncate_removes_none(
    tenon: Tenon, pg: PgDatabase, lake: Lake
) -> None:
    pg.create("visit", "page text", ("a",), ("a",))
    spec = pg.pipeline(lake.sink, pg.table("visit"))
    tenon.once(spec)
    pg.run(
        "UPDATE visit SET page = 'b' WHERE ctid = '(0,1)'",
        "DELETE FROM visit WHERE page = 'a'",
        "TRUNCATE visit",
    )
    tenon.once(spec)
    expected = [("a", "insert"), ("a", "insert"), ("b", "update"), ("a", "delete")]
    lake.assert_rows("visit", expected, "page", "_op")


@on_one_version
def test_a_change_has_the_time_and_position_of_its_commit(
    tenon: Tenon, pg: PgDatabase, lake: Lake
) -> None:
    pg.create_parcels((1, 7))
    metadata = [{"from": "commit_ts"}, {"from": "position"}]
    spec = pg.pipeline(lake.sink, pg.table("parcel", metadata=metadata))
    tenon.once(spec)
    now = "SELECT clock_timestamp(), pg_current_wal_insert_lsn() - '0/0'"
    marks = pg.query(now)
    for number in range(2, 7):
        pg.insert("parcel", (number, 7))
        marks += pg.query(now)
    tenon.once(spec)
    copied, *logged = lake.rows("parcel", "id", "_commit_ts", "_position")
    assert copied == (1, None, None)
    for (_, time, position), (before, after) in zip(logged, pairwise(marks), strict=True):
        assert before[0] <= time <= after[0]
        assert before[1] < pg.query("SELECT %s::pg_lsn - '0/0'", [position])[0][0] <= after[1]
    assert any(time.microsecond % 1000 for _, time, _ in logged)


@on_one_version
def test_a_large_transaction_lands_whole_in_bounded_memory(
    tenon: Tenon, pg: PgDatabase, lake: Lake
) -> None:
    """`TENON_LARGE_TRANSACTION_ROWS=5000000` tries many narrow rows in place of a few wide ones."""
    rows = int(os.environ.get("TENON_LARGE_TRANSACTION_ROWS", 50_000))
    width = max(100, 400_000_000 // rows)
    pg.create("parcel", "id bigint PRIMARY KEY, padding text")
    tenon.once(pg.pipeline(lake.sink, pg.table("parcel")))
    print_pid = ("sh", "-c", 'echo $$ && exec "$0" "$@"')
    run = tenon.spawn(*print_pid, tenon.binary, "run", tenon.folder / "pipeline.yaml")
    numbers = f"generate_series(1, {rows}) n"
    pg.run(f"INSERT INTO parcel SELECT n, n || repeat('x', {width}) FROM {numbers}")

    def has_ended() -> bool:
        return run.status is not None or lake.table("parcel").scan().count() > 0

    assert any(reached(has_ended) for _ in range(1 + rows // 500_000)), run.stderr
    peak = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{int(run.stdout)}/status").read_text())
    run.stop()
    table = lake.table("parcel")
    assert {table.scan(snapshot_id=s.snapshot_id).count() for s in table.snapshots()} <= {0, rows}
    ids = table.scan(selected_fields=("id",)).to_arrow()["id"]
    assert len(ids.unique()) == rows
    key_index = 40 * rows
    assert peak
    assert int(peak[1]) * 1024 < 250_000_000 + key_index
