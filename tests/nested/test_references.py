"""Nested reference columns on the rows of a database, through repairs and fresh copies."""

import pyarrow as pa

from iceberg.java import Java
from support.database import Database
from support.lake import Lake
from support.parquet import parquet
from support.process import Tenon
from support.rows import Record, by_id
from support.specs import step

from .in_pyiceberg import assert_in_pyiceberg
from .shapes import Shapes, assert_same, from_java, to_arrow

REPAIRED = r"(\d+) rows? repaired"


def test_random_shapes_are_joined_repaired_and_copied_afresh(
    tenon: Tenon, db: Database, lake: Lake, java: Java
) -> None:
    shapes = Shapes()
    columns = shapes.columns(16)
    added = list(columns)[1:]
    target = {"id": columns["id"]} | {f"depot.{name}": columns[name] for name in added}
    depots: dict[int, Record] = {}

    def publish(*ids: int) -> None:
        depots.update({row["id"]: row for row in shapes.rows(columns, ids)})
        tenon.write("depots.parquet", parquet(to_arrow(columns, list(depots.values()))))

    def joined() -> list[Record]:
        return [
            {"id": number} | {f"depot.{name}": depots.get(depot, {}).get(name) for name in added}
            for number, depot in db.rows("SELECT id, depot_id FROM parcel")
        ]

    db.create_parcels(*((number, number % 6) for number in range(24)))
    publish(0, 1, 2, 3, 4)
    repairing = step("depots.parquet", select=added, onChange="repair")
    spec = db.pipeline(lake.sink, db.table("parcel", repairing, partitionBy=["bucket(2, id)"]))
    tenon.once(spec)

    del depots[0]
    publish(1, 5)
    assert tenon.once(spec).number(REPAIRED) == 12
    assert "replace" in lake.operations("parcel")
    assert_same(target, java.records(), from_java, joined())

    db.run("UPDATE parcel SET depot_id = 1 WHERE id = 2", "DELETE FROM parcel WHERE id = 3")
    assert "repaired" not in tenon.once(spec).stderr
    assert_in_pyiceberg(target, lake, joined())
    tenon.verify(spec, "--strict")

    db.unlogged("UPDATE parcel SET depot_id = 4 WHERE id < 9")
    tenon.resync(spec, "lake.parcel")
    tenon.once(spec)
    assert_same(target, java.records(), from_java, joined())


def test_a_repair_sees_each_small_change_inside_a_value(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    kind = pa.struct({"docks": pa.list_(pa.list_(pa.int32())), "by": pa.map_(pa.utf8(), pa.utf8())})
    changes = [
        (None, {}),
        ({}, {"docks": []}),
        ({"docks": [[]]}, {"docks": [None]}),
        ({"docks": [[0]]}, {"docks": [[None]]}),
        ({"docks": [[1], [2]]}, {"docks": [[1, 2], []]}),
        ({"by": {"a": "bc"}}, {"by": {"ab": "c"}}),
        ({"by": {"a": ""}}, {"by": {"a": None}}),
    ]
    sites = [*changes, ({"docks": [[1]], "by": {"a": "b"}},) * 2]
    ids = range(len(sites))
    db.create_parcels(*((number, number) for number in ids))
    repairing = step("depots.parquet", select=["site"], onChange="repair")
    spec = db.pipeline(lake.sink, db.table("parcel", repairing))
    for values in zip(*sites, strict=True):
        depots = pa.table({"id": ids, "site": pa.array(values, kind)})
        tenon.write("depots.parquet", parquet(depots))
        run = tenon.once(spec)
        found = [row["depot.site"] for row in by_id(lake.records("parcel"))]
        assert found == depots["site"].to_pylist()
    assert run.number(REPAIRED) == len(changes)


def test_a_struct_that_is_selected_later_fills_the_landed_rows_and_then_grows(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    def deliver(members: str, *select: str) -> list[object]:
        depots = {"uri": "depots.jsonl", "columns": {"id": "long", "site": f"struct<{members}>"}}
        repairing = step(depots, select=list(select), onChange="repair")
        tenon.once(db.pipeline(lake.sink, db.table("parcel", repairing)))
        return [row.get("depot.site") for row in by_id(lake.records("parcel"))]

    db.create_parcels((1, 7), (2, 8))
    tenon.write("depots.jsonl", '{"id": 7, "site": {"city": "Cork", "docks": [1, 2]}}\n')
    deliver("city: string", "id")
    assert deliver("city: string", "id", "site") == [{"city": "Cork"}, None]
    grown = deliver("city: string, docks: list<int>", "id", "site")
    assert grown == [{"city": "Cork", "docks": [1, 2]}, None]
