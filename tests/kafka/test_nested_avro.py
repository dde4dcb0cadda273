"""Nested values of random shape are written as Avro, and read from it."""

from datetime import timedelta

from nested.shapes import EPOCH, PLAIN_NAMES, Shapes, assert_same, from_python, to_arrow
from support.envelopes import INT, LONG, TEXT, Captured, kind, struct
from support.lake import Lake
from support.parquet import parquet
from support.process import Tenon
from support.rows import by_id, jsonl
from support.specs import from_files, table

from .cluster import Cluster
from .serde import Serde, logical, record


def test_random_shapes_go_from_parquet_to_avro_and_on_to_iceberg(
    tenon: Tenon, kafka: Cluster, lake: Lake, serde: Serde
) -> None:
    shapes = Shapes(names=PLAIN_NAMES)
    columns = shapes.columns(30)
    rows = shapes.rows(columns, range(24))
    tenon.write("in/rows.parquet", parquet(to_arrow(columns, rows)))
    sink = kafka.sink | serde.options()
    tenon.run(kafka.named(from_files(table("rows.parquet", kafka.stream.name), sink=sink)))
    assert_same(columns, serde.read(kafka.stream), from_python, rows)

    tenon.once(kafka.pipeline(kafka.route(target="p"), sink=lake.sink, **serde.options()))
    assert_same(columns, lake.appended("p").to_pylist(), from_python, rows)


def test_members_with_odd_names_get_names_that_avro_allows(
    tenon: Tenon, kafka: Cluster, serde: Serde
) -> None:
    tenon.write("in/parcels.jsonl", jsonl({"box": {"odd name": 1, "lid": {"box": {"x.y": 2}}}}))
    box = 'struct<"odd name": int, lid: struct<box: struct<"x.y": int>>>'
    parcels = table("parcels.jsonl", kafka.output.name, columns={"box": box})
    tenon.run(kafka.named(from_files(parcels, sink=kafka.sink | serde.options())))
    assert serde.read(kafka.output) == [{"box": {"odd_name": 1, "lid": {"box": {"x_y": 2}}}}]


def test_a_record_that_grows_between_messages_grows_the_struct(
    tenon: Tenon, kafka: Cluster, lake: Lake, serde: Serde
) -> None:
    first = record(id="long", box=record("Box", n="int"))
    second = record(id="long", box=record("Box", label="string", n="long"))
    serde.fill(kafka.stream, first, [{"id": 1, "box": {"n": 1}}])
    spec = kafka.pipeline(kafka.route(target="p"), sink=lake.sink, **serde.options())
    tenon.once(spec)
    serde.fill(kafka.stream, second, [{"id": 2, "box": {"label": "a", "n": 2**40}}])
    serde.fill(kafka.stream, first, [{"id": 3, "box": {"n": 3}}])
    tenon.once(spec)
    boxes = [{"n": 1, "label": None}, {"n": 2**40, "label": "a"}, {"n": 3, "label": None}]
    assert [row["box"] for row in by_id(lake.records("p"))] == boxes


def test_nanoseconds_are_cut_and_counted_at_any_depth(
    tenon: Tenon, kafka: Cluster, lake: Lake, serde: Serde
) -> None:
    nanos = logical("long", "local-timestamp-nanos")
    schema = record(id="long", seen=nanos, scans={"type": "map", "values": nanos})
    serde.fill(kafka.stream, schema, [{"id": 1, "seen": -1, "scans": {"a": 1999, "b": 1000}}])
    run = tenon.once(kafka.pipeline(kafka.route(target="p"), sink=lake.sink, **serde.options()))
    before, after = EPOCH - timedelta(microseconds=1), EPOCH + timedelta(microseconds=1)
    assert lake.records("p") == [{"id": 1, "seen": before, "scans": [("a", after), ("b", after)]}]
    assert "2 times cut to microseconds" in run.stderr


def test_connects_map_is_a_map_if_its_keys_are_text_and_json_otherwise(
    tenon: Tenon, kafka: Cluster, lake: Lake
) -> None:
    parcels = Captured(
        {
            "id": LONG,
            "named": kind("map", keys=TEXT, values=struct({"n": INT})),
            "numbered": kind("map", keys=INT, values=kind("array", items=TEXT)),
        }
    )
    kafka.stream.fill([parcels.insert(id=1, named={"a": {"n": 2}}, numbered=[[7, ["x"]]])])
    tenon.once(kafka.pipeline(kafka.route(target="p"), sink=lake.sink, format="debezium"))
    assert lake.records("p") == [{"id": 1, "named": [("a", {"n": 2})], "numbered": '[[7, ["x"]]]'}]
