"""Columns that another engine adds keep their defaults, their values and their types."""

import pyarrow.parquet
import pytest

from support.lake import Lake
from support.process import FAILED, Tenon
from support.rows import Record, by_id, parse_jsonl, pick
from support.specs import step

from . import metadata, storage
from .feed import Feed, parcels
from .java import Java
from .marks import in_both_catalogs, on_catalog
from .metadata import Json

in_format_3 = pytest.mark.parametrize("version", [3])


def shown(tenon: Tenon, feed: Feed) -> list[Record]:
    run = tenon.command("show", feed.spec, "--format", "jsonl").finish()
    return by_id(parse_jsonl(run.stdout))


def repair_from_depots(tenon: Tenon, feed: Feed, owner: str) -> None:
    """Joins every parcel to a row with that owner."""
    tenon.write("depots.csv", f"zone,owner\nnorth,{owner}\nsouth,{owner}\n")
    depots = step("depots.csv", on={"zone": "zone"}, select=["owner"], onChange="repair")
    feed.table["enrich"] = [depots]


def struct(first_id: int, **fields: object) -> Json:
    members = [
        {"id": key, "name": name, "type": kind, "required": False}
        for key, (name, kind) in enumerate(fields.items(), first_id)
    ]
    return {"type": "struct", "fields": members}


def list_of(element: object) -> Json:
    return {"type": "list", "element-id": 1, "element": element, "element-required": False}


def map_to(value: object) -> Json:
    keys = {"type": "map", "key-id": 1, "key": "string"}
    return keys | {"value-id": 2, "value": value, "value-required": False}


@in_format_3
@on_catalog("embedded", "open_catalog")
def test_new_rows_get_the_write_default_and_old_ones_keep_the_initial_default(
    tenon: Tenon, feed: Feed, lake: Lake, java: Java
) -> None:
    feed.commit(*parcels(range(4)))
    both = {"value": "string", "initial_default": "old", "write_default": "new"}
    java.do("add column", name="state", **both)
    java.do("add column", name="origin", **both | {"write_default": None})
    java.do("add column", name="note", **both | {"initial_default": None})
    java.do(
        "add column", name="rank", value="int", required=True, initial_default=1, write_default=2
    )
    columns = "id", "state", "origin", "note", "rank"
    old, new = ("old", "old", None, 1), ("new", None, "new", 2)

    feed.commit(*parcels([4]))
    expected = [*((key, *old) for key in range(4)), (4, *new)]
    assert java.rows("parcel", *columns) == expected
    assert pick(shown(tenon, feed), *columns) == expected

    feed.commit(delete=[0])
    assert lake.operations("parcel")[-1] == "replace"
    java.assert_all_read(expected[1:], *columns)


@in_format_3
def test_an_empty_list_as_a_default_is_filled_in(feed: Feed, lake: Lake, java: Java) -> None:
    feed.commit(*parcels(range(4)))
    java.do("add column", name="marks", value=list_of("string"))
    with metadata.edited(lake) as document:
        [schema] = (
            s for s in document["schemas"] if s["schema-id"] == document["current-schema-id"]
        )
        schema["fields"][-1] |= {"initial-default": [], "write-default": []}
    before = set(metadata.path(lake).parents[1].rglob("*.parquet"))
    feed.commit(*parcels([4]), delete=[0])
    # Java and pyiceberg take no default for a list, so the new files are read as they are.
    written = set(metadata.path(lake).parents[1].rglob("*.parquet")) - before
    marks = [pyarrow.parquet.read_table(path)["marks"].to_pylist() for path in written]
    assert sorted(marks, key=len) == [[[]], [[]] * 4]


@in_format_3
def test_a_repaired_row_keeps_the_values_of_columns_that_the_pipeline_lacks(
    tenon: Tenon, feed: Feed, java: Java
) -> None:
    repair_from_depots(tenon, feed, "Ada")
    feed.commit(*parcels([0]))
    java.do("add column", name="state", value="string", initial_default="old", write_default="new")
    java.do("add column", name="size", value=struct(1, width="int"))
    java.do("append", rows=[{"id": 1, "zone": "south", "size": {"width": 3}}])
    feed.commit(*parcels([2]))
    repair_from_depots(tenon, feed, "Bo")
    tenon.run(feed.spec)
    assert java.rows("parcel", "id", "depot.owner", "state", "size") == [
        (0, "Bo", "old", None),
        (1, "Bo", None, {"width": "3"}),
        (2, "Bo", "new", None),
    ]


@in_both_catalogs
def test_nested_and_rare_types_keep_their_values_through_compaction(
    tenon: Tenon, feed: Feed, lake: Lake, java: Java, version: int
) -> None:
    point = struct(10, x="int", y="int", label="string")
    columns = {
        "size": (point, {"x": 1, "y": 2, "label": "a"}),
        "route": (list_of(point), [{"x": 3, "y": 4, "label": "b"}, None]),
        "stops": (map_to(point), {"first": {"x": 5, "y": 6}, "last": None}),
        "marks": (list_of("string"), ["fragile", None]),
        "seal": ("fixed[3]", "00ff7f"),
    }
    if version == 3:
        columns["seen"] = "timestamp_ns", "2031-03-04T05:06:07.123456789"
        columns["sent"] = "timestamptz_ns", "1969-12-31T23:59:59.999999999Z"
    feed.commit(*parcels(range(4)))
    for name, (kind, _) in columns.items():
        java.do("add column", name=name, value=kind)
    values = {name: value for name, (_, value) in columns.items()}
    java.do(
        "append", rows=[{"id": 100} | values, {"id": 101, "size": {}, "route": [], "stops": {}}]
    )
    for parent in ("size", "route.element", "stops.value"):
        java.do("drop column", name=f"{parent}.y")
        java.do("rename column", name=f"{parent}.label", value="y")
        java.do("widen column", name=f"{parent}.x", value="long")
        java.do("add column", parent=parent, name="label", value="string")
    java.do("move column first", name="size.y")
    before = by_id(java.records())
    assert before[4]["size"] == {"y": "a", "x": "1", "label": None}

    assert "warning" not in feed.commit(*parcels([200]), delete=[0]).stderr
    assert len(lake.live_files("parcel")) == 1
    added = dict.fromkeys(columns) | {"id": 200, "zone": "north", "weight": 0}
    assert by_id(java.records()) == [*before[1:], added]
    assert shown(tenon, feed)[3]["size"] == {"y": "a", "x": 1, "label": None}


OPAQUE = {
    "payload": "variant",
    "place": "geometry(srid:4326)",
    "region": "geography",
    "nothing": "unknown",
    "details": struct(1, count="int", rest="variant"),
}


@in_format_3
@on_catalog("embedded", "open_catalog")
def test_types_that_tenon_lacks_outlast_its_writes_its_changes_of_schema_and_its_expiry(
    tenon: Tenon, feed: Feed, java: Java
) -> None:
    def types() -> dict[str, str]:
        return dict(java.do("read", where={"id": -1})["columns"])

    feed.commit(*parcels(range(4)))
    first = java.do("plan")
    for name, kind in OPAQUE.items():
        java.do("add column", name=name, value=kind)
    before = types()

    feed.columns["note"] = "string"
    feed.sink["maintenance"] = {"keepSnapshots": 1, "deleteAfter": "0s"}
    assert "warning" not in feed.commit((4, "north", 0, "new"), delete=[0]).stderr
    assert types() == before | {"note": "string"}
    assert java.rows("parcel", "id", "note") == [(1, None), (2, None), (3, None), (4, "new")]
    assert not any(storage.local(path).exists() for path in first)

    assert list(shown(tenon, feed)[0]) == list(feed.columns)
    said = tenon.command("show", feed.spec).finish().stderr
    assert [name for name in OPAQUE if name not in said] == []


@in_format_3
def test_a_file_with_values_of_such_a_type_is_left_uncompacted_with_one_warning(
    feed: Feed, lake: Lake, java: Java
) -> None:
    feed.commit(*parcels(range(4)))
    java.do("add column", name="payload", value="variant")
    java.do("append", rows=[{"id": key, "payload": f"theirs {key}"} for key in (100, 101)])
    [theirs] = java.do("plan", where={"id": 100})

    printed = feed.commit(*parcels([1], 5), delete=[0, 100]).stderr
    [warning] = [line for line in printed.splitlines() if "warning" in line]
    assert "payload" in warning
    assert metadata.operations(lake)[-1] == "replace"
    assert theirs in java.do("plan")
    expected = [(1, None), (2, None), (3, None), (101, "theirs 101")]
    assert java.rows("parcel", "id", "payload") == expected


@in_format_3
def test_a_repair_stops_rather_than_lose_a_value_of_such_a_type(
    tenon: Tenon, feed: Feed, java: Java
) -> None:
    repair_from_depots(tenon, feed, "Ada")
    feed.commit(*parcels([0]))
    java.do("add column", name="payload", value="variant")
    java.do("append", rows=[{"id": 1, "zone": "south", "payload": "theirs"}])
    repair_from_depots(tenon, feed, "Bo")
    assert "`payload` is a variant" in tenon.run(feed.spec, FAILED).errors
    assert java.rows("parcel", "id", "payload") == [(0, None), (1, "theirs")]
