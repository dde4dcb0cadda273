"""The log leaves a long value out of an update that does not change it. An upsert still has it."""

from concurrent.futures import ThreadPoolExecutor

from kafka.cluster import Cluster
from kafka.conftest import kafka
from support.lake import Lake
from support.postgres import PgDatabase
from support.process import Tenon
from support.rows import by_id
from support.specs import ZONE, step

from .actions import (
    LONG,
    OTHER_LONG,
    create_partitioned,
    follow,
    on_one_version,
    on_versions_in_turn,
)
from .pipeline import COPYING_AGAIN, Pipeline, repaired, running_and_stopped, stopped_and_running

__all__ = ["kafka"]

TOUCH = "UPDATE {t} SET n = n + 1"
INSERT = f"INSERT INTO {{t}} VALUES (3, 0, '{OTHER_LONG}')"
REWRITE = f"UPDATE {{t}} SET body = '{OTHER_LONG}' WHERE id = 1"
WRITES = {
    "key_changed": ["UPDATE {t} SET id = 9 WHERE id = 1"],
    "key_changed_twice": ["UPDATE {t} SET id = id + 10", "UPDATE {t} SET id = id + 10"],
    "key_taken_by_another_row": ["DELETE FROM {t} WHERE id = 1", "UPDATE {t} SET id = 1"],
    "inserted_in_the_transaction": ["BEGIN", INSERT, TOUCH, "COMMIT"],
    "deleted_later": [TOUCH, "DELETE FROM {t} WHERE id = 1"],
    "rewritten_between": [TOUCH, REWRITE, TOUCH],
    "null_later": [TOUCH, "UPDATE {t} SET body = NULL WHERE id = 1"],
    "renamed_later": [TOUCH, "ALTER TABLE {t} RENAME body TO content", TOUCH],
    "second_long_column": [
        "ALTER TABLE {t} ADD more bytea",
        f"UPDATE {{t}} SET more = '\\x{OTHER_LONG}'",
        REWRITE,
    ],
}


def create_notes(pg: PgDatabase, name: str = "note", identity: str = "DEFAULT") -> None:
    rows = (1, 0, LONG), (2, 0, LONG[::-1])
    pg.create(name, "id int PRIMARY KEY, n int, body text", *rows, identity=identity)


def write(pg: PgDatabase, name: str, *statements: str) -> None:
    pg.run(*(statement.format(t=name) for statement in statements))


@on_versions_in_turn("identity", ["FULL", "DEFAULT"])
def test_a_value_stored_out_of_line_survives_updates_of_other_columns(
    tenon: Tenon, pg: PgDatabase, lake: Lake, identity: str
) -> None:
    create_notes(pg, identity=identity)
    pipeline = Pipeline(tenon, pg, lake, "running", pg.table("note"))
    write(pg, "note", "BEGIN", INSERT, TOUCH, "COMMIT")
    pipeline.assert_equal("note")
    write(pg, "note", TOUCH, "UPDATE note SET body = NULL WHERE id = 2")
    pipeline.assert_equal("note")
    pipeline.finish()
    write(pg, "note", TOUCH, "UPDATE note SET id = 9 WHERE id = 3")
    pipeline.assert_equal("note")
    assert COPYING_AGAIN not in pipeline.finish()


@stopped_and_running
def test_the_default_identity_is_enough_for_an_upsert_whatever_becomes_of_the_row(
    tenon: Tenon, pg: PgDatabase, lake: Lake, moment: str
) -> None:
    for name in WRITES:
        create_notes(pg, name)
    pg.create("first_long_column", "id int PRIMARY KEY, n int", (1, 0), identity="DEFAULT")
    create_partitioned(pg, "moved_between_partitions", "text")
    pg.insert("moved_between_partitions", (1, 0, LONG), (11, 0, OTHER_LONG))
    writes = WRITES | {
        "first_long_column": ["ALTER TABLE {t} ADD body text", REWRITE, TOUCH],
        "moved_between_partitions": [TOUCH, "UPDATE {t} SET id = 12 WHERE id = 1", TOUCH],
    }
    pipeline = Pipeline(tenon, pg, lake, moment, *map(pg.table, writes))
    for name, statements in writes.items():
        write(pg, name, *statements)
    pipeline.assert_equal(*writes)
    assert not pg.query("SELECT relname FROM pg_class WHERE relreplident = 'f'")


@on_one_version
def test_a_commit_that_is_in_the_log_before_any_query_sees_it_keeps_its_long_values(
    tenon: Tenon, pg: PgDatabase, lake: Lake
) -> None:
    create_notes(pg)
    spec = pg.pipeline(lake.sink, pg.table("note"))
    tenon.once(spec)
    run = follow(tenon, pg, spec)
    script = f"BEGIN; {REWRITE}; {INSERT}; {TOUCH}; UPDATE note SET id = 9 WHERE id = 2; COMMIT"
    waiting = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
    asking = f"SELECT 1 FROM pg_stat_activity WHERE usename = '{pg.user}' AND query ~ 'pg_locks'"
    before = pg.rows("TABLE note")
    with ThreadPoolExecutor(1) as pool:
        with pg.configured("synchronous_standby_names", "absent"):
            # It is the checkpointer that puts this setting into effect.
            pg.run("CHECKPOINT")
            commit = pool.submit(pg.server.execute, script.format(t="note"), pg.name)
            run.wait_until(lambda: pg.query(waiting), "the commit to wait for the standby")
            run.wait_until(lambda: pg.query(asking), "the run to ask whether the commit is done")
            assert pg.rows("TABLE note") == before
        commit.result()
    run.wait_for(lambda: lake.rows("note"), pg.rows("TABLE note"))
    run.stop()


@running_and_stopped
def test_a_followed_table_has_its_long_values_as_of_each_event(
    tenon: Tenon, pg: PgDatabase, lake: Lake, moment: str
) -> None:
    create_notes(pg, "depot")
    pg.create_parcels()
    pg.publish("public.depot")
    taken = {"select": ["n", "body"], "as": {"depot.body": ZONE}}
    history = pg.table("parcel", step({"follow": "depot"}, **taken), writeMode="append")
    latest = pg.table("parcel", repaired("depot", **taken), target="latest")
    pipeline = Pipeline(tenon, pg, lake, moment, history, latest)
    joined = f"""SELECT p.*, n AS "depot.n", body AS "{ZONE}"
    FROM parcel p LEFT JOIN depot d ON d.id = depot_id"""
    as_of_each = []
    for number, (statement, depot) in enumerate(
        [
            (TOUCH, 1),
            (f"{REWRITE}; {TOUCH}", 1),
            ("UPDATE {t} SET id = 9 WHERE id = 1", 9),
            ("UPDATE {t} SET id = 1 WHERE id = 2", 1),
            (f"{INSERT}; {TOUCH}", 3),
            ("UPDATE {t} SET body = 'short' WHERE id = 1", 1),
            ("DELETE FROM {t} WHERE id = 9", 9),
        ]
    ):
        write(pg, "depot", statement)
        pg.insert("parcel", (number, depot))
        as_of_each += pg.query(f"{joined} WHERE p.id = {number}")
    columns = "id", "depot_id", "depot.n", ZONE
    pipeline.assert_reaches(lambda name: lake.rows(name, *columns), {"parcel": as_of_each})
    pipeline.assert_selects({"latest": joined})


@on_one_version
def test_an_upserted_topic_needs_no_full_identity_either(
    tenon: Tenon, pg: PgDatabase, kafka: Cluster
) -> None:
    create_notes(pg)
    spec = pg.pipeline(kafka.sink, pg.table("note", target=kafka.output.name))
    tenon.once(spec)
    write(pg, "note", TOUCH, "UPDATE note SET id = 9 WHERE id = 1")
    tenon.once(spec)
    latest = {str(key): value for key, value in kafka.output.pairs()}
    assert by_id(filter(None, latest.values())) == by_id(pg.records("TABLE note"))
