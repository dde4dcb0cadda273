"""Spark maintains a table while Tenon writes to it. Only `scripts/spark-check` collects this."""

import random
from collections.abc import Iterator
from contextlib import AbstractContextManager

import pytest

from conftest import serving
from support.database import Database
from support.lake import POSITION, Lake
from support.process import Tenon
from support.rows import ordered
from support.specs import step
from support.wait import repeating
from support.workload import DEPOTS
from testbed import RestCatalog
from testbed.spark import Spark, SparkError

from . import storage
from .java import Java
from .marks import in_both_formats, on_catalog

PARTITIONS, WIDTH = 4, 10_000
JOIN = "SELECT p.*, d.zone FROM parcel p LEFT JOIN depot d ON d.id = p.depot_id"


@pytest.fixture(scope="module")
def spark(open_catalog: RestCatalog) -> Iterator[Spark]:
    with serving(Spark(open_catalog)) as server:
        yield server


def changing(db: Database, keys: range) -> AbstractContextManager[None]:
    """Inserts, updates and deletes about 200 rows a second, on the database's one connection."""
    dice = random.Random(keys.start)

    def change() -> None:
        row = dice.choice(keys), dice.randrange(30), dice.randrange(10**9)
        if dice.random() < 0.3:
            db.query("DELETE FROM parcel WHERE id = %s", row[:1])
        else:
            db.query("REPLACE INTO parcel VALUES (%s, %s, %s)", row)

    return repeating(change, pause=0.005)


@in_both_formats
@on_catalog("open_catalog")
def test_a_table_that_spark_compacts_and_expires_meanwhile_equals_the_join(
    tenon: Tenon, db: Database, lake: Lake, java: Java, spark: Spark, version: int
) -> None:
    name = f"{lake.namespace}.parcel"

    def call(procedure: str, *arguments: str) -> dict[str, int]:
        listed = ", ".join([f"table => '{name}'", *arguments])
        [counts] = spark.sql(f"CALL system.{procedure}({listed})")
        print(f"format {version}: {procedure}", {k: count for k, count in counts.items() if count})
        return counts

    def catch_up() -> None:
        gtids = db.gtids
        run.wait_until(lambda: gtids in lake.table("parcel").properties[POSITION], gtids)

    db.create_depots(*DEPOTS)
    rows = ((key, key % 30, 0) for key in range(0, PARTITIONS * WIDTH, 2))
    db.create("parcel", "id INT PRIMARY KEY, depot_id INT, weight INT", *rows)
    sink = lake.sink | {"formatVersion": version, "commitInterval": "1s"}
    sink["maintenance"] = {"compact": False, "expire": False}
    target = db.table("parcel", step(db.reference()), partitionBy=[f"truncate({WIDTH}, id)"])
    run = tenon.follow(db.pipeline(sink, target))
    catch_up()
    java.do("set", name="commit.retry.num-retries", value=20)

    # Iceberg fails a compaction of files that lose rows meanwhile, so Spark takes the partitions
    # that are quiet. Each round then changes rows that the one before has moved.
    everything = "options => map('rewrite-all', 'true')"
    for start in range(0, PARTITIONS * WIDTH, WIDTH):
        with changing(db, range(start, start + WIDTH)):
            head = lake.head("parcel")
            run.wait_until(lambda head=head: lake.head("parcel") != head, "a commit")
            quiet = f"where => 'id < {start} OR id >= {start + WIDTH}'"
            call("rewrite_position_delete_files", quiet, everything)
            assert call("rewrite_data_files", quiet, everything)["rewritten_data_files_count"]
            expired = call("expire_snapshots", "older_than => TIMESTAMP '9999-01-01 00:00:00'")
            assert expired["deleted_data_files_count"]
        catch_up()

    with changing(db, range(PARTITIONS * WIDTH)):
        try:
            call("rewrite_data_files", everything)
        except SparkError as error:
            if "ValidationException" not in str(error):
                raise
            print(f"format {version}: Iceberg refused the compaction of busy partitions")
    catch_up()
    assert run.stop().stderr.count("following the binary log") == 1, run.stderr

    expected = db.rows(JOIN)
    assert ordered(tuple(r.values()) for r in spark.sql(f"SELECT * FROM {name}")) == expected
    java.assert_all_read(expected)
    storage.assert_whole(lake)
    print(f"format {version}: {len(expected)} rows equal the join\n{run.stderr}")
