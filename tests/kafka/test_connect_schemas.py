"""The `schema` that Connect and Debezium send with each message types its values."""

from dataclasses import replace
from decimal import Decimal

from support.envelopes import (
    AGREED,
    AGREEING,
    AS_JSON,
    CONTRADICTING,
    DAY,
    DAY_COUNT,
    DAYS,
    DEPOTS,
    INT,
    LONG,
    PARCELS,
    SET_ASIDE,
    TEXT,
    TYPED,
    TYPES,
    VALUES,
    WRITTEN,
    Captured,
    dead_letters,
    decimal,
    kind,
    set_aside,
)
from support.lake import Lake
from support.process import BAD_SPEC, REFUSED, Tenon
from support.rows import by_id, pick
from support.specs import PARCEL_COLUMNS, ZONE, step, table

from .cluster import Cluster, follow


def test_columns_values_and_the_key_come_from_debeziums_schemas(
    tenon: Tenon, kafka: Cluster, lake: Lake
) -> None:
    nulls = dict.fromkeys(WRITTEN) | {"id": 1}
    kafka.stream.fill(
        [TYPED.insert(**WRITTEN | {"id": 1}), TYPED.insert(**WRITTEN), TYPED.update(**nulls)]
    )
    declared = kafka.route(target="declared", columns=AGREEING)
    tenon.once(kafka.pipeline(kafka.route(target="p"), declared, sink=lake.sink, format="debezium"))
    assert lake.types("p") == TYPES
    assert by_id(lake.records("p")) == [nulls, VALUES]
    assert lake.rows("declared", *AGREEING) == [(None,) * len(AGREED), AGREED, AGREED]


def test_documents_hold_the_decoded_values_of_the_stream_and_the_reference(
    tenon: Tenon, kafka: Cluster
) -> None:
    kafka.stream.fill([TYPED.insert(**WRITTEN)])
    kafka.table.fill([TYPED.insert(**WRITTEN)])
    same = step(kafka.reference(format="debezium"), on={"id": "id"}, select=list(AS_JSON))
    tenon.once(kafka.pipeline(kafka.route(same), format="debezium"))
    [document] = kafka.output.values()
    for prefix in ("", "depot."):
        assert {name: document[prefix + name] for name in AS_JSON} == AS_JSON


def test_columns_that_contradict_the_schema_are_refused(
    tenon: Tenon, kafka: Cluster, lake: Lake
) -> None:
    kafka.stream.fill([TYPED.insert(**WRITTEN)])
    kafka.table.fill([TYPED.insert(**WRITTEN)])
    text, unit = CONTRADICTING["text for a decimal"], CONTRADICTING["another unit"]
    depots = kafka.reference(format="debezium", columns={"id": "long"} | unit)
    routes = {
        "price": kafka.route(target="p", columns=text),
        "packed": kafka.route(step(depots, on={"id": "id"}, select=["packed"]), target="p"),
    }
    for column, route in routes.items():
        spec = kafka.pipeline(route, sink=lake.sink, format="debezium") | SET_ASIDE
        for run in (tenon.check(spec, status=BAD_SPEC), tenon.once(spec, BAD_SPEC)):
            assert f"`{column}`" in run.errors
    assert (lake.has("p"), dead_letters(tenon)) == (False, [])


def test_a_contradiction_that_comes_later_stops_the_run(tenon: Tenon, kafka: Cluster) -> None:
    route = kafka.route(columns=CONTRADICTING["text for days"])
    run = follow(tenon, kafka.pipeline(route, format="debezium") | SET_ASIDE)
    kafka.stream.fill([TYPED.insert(**WRITTEN)])
    assert "`due`" in run.finish(BAD_SPEC).errors
    assert (kafka.output.read(), dead_letters(tenon)) == ([], [])


def test_without_a_schema_a_decimal_that_could_be_base64_needs_a_format(
    tenon: Tenon, kafka: Cluster, lake: Lake
) -> None:
    bare = replace(PARCELS, described=False)
    kafka.stream.fill([bare.insert(id=1, price="1234")])
    plain = kafka.filled("plain", [bare.insert(id=1, price="12.34")])
    routes = [
        kafka.route(target=name, columns={"price": {"type": "decimal(12,2)", "format": format}})
        for name, format in {"unsaid": None, "base64": "base64", "text": "text"}.items()
    ]
    routes.append(table(plain.name, "plain", columns={"price": "decimal(12,2)"}))
    tenon.once(kafka.pipeline(*routes, sink=lake.sink, format="debezium") | SET_ASIDE)
    assert {route["target"]: lake.rows(route["target"], "price") for route in routes} == {
        "unsaid": [],
        "base64": [(Decimal("-26588.24"),)],
        "text": [(1234,)],
        "plain": [(Decimal("12.34"),)],
    }
    assert set_aside(tenon) == [kafka.stream.place(0, 0)]
    assert "format" in dead_letters(tenon)[0]["error"]


def test_later_schemas_add_and_widen_columns_and_any_other_change_stops_the_run(
    tenon: Tenon, kafka: Cluster, lake: Lake
) -> None:
    first = Captured({"id": LONG, "n": INT, "ratio": kind("float"), "price": decimal(5, 2)})
    second = first.altered(n=LONG, ratio=kind("double"), price=decimal(9, 2), note=TEXT)
    third = Captured({"id": LONG, "due": DAYS})
    kafka.stream.fill([first.insert(id=1, n=1, ratio=0.5, price="B88=")])
    declared = kafka.route(target="declared", columns={"id": "long"}, primaryKey=["id"])
    spec = kafka.pipeline(kafka.route(target="p"), declared, sink=lake.sink, format="debezium")
    run = follow(tenon, spec)
    run.wait_for(lambda: lake.rows("p", "id"), [(1,)])
    kafka.stream.fill(
        [
            second.insert(id=2, n=2**40, ratio=0.1, price="1234", note="new"),
            first.insert(id=3, n=3, ratio=1.5, price=None),
        ]
    )
    run.wait_for(lambda: lake.rows("p", "id"), [(1,), (2,), (3,)])
    run.stop()
    kafka.stream.fill([third.insert(id=4, due=DAY_COUNT)])
    tenon.once(spec)
    assert list(lake.types("p").values()) == [
        "long",
        "long",
        "double",
        "decimal(9,2)",
        "string",
        "date",
    ]
    expected = [
        (1, 1, 0.5, Decimal("19.99"), None, None),
        (2, 2**40, 0.1, Decimal("-26588.24"), "new", None),
        (3, 3, 1.5, None, None, None),
        (4, None, None, None, None, DAY),
    ]
    lake.assert_rows("p", expected)
    assert lake.rows("declared") == [(1,), (2,), (3,), (4,)]

    kafka.stream.fill([second.altered(note=LONG).insert(id=5, note=5)])
    assert "note" in tenon.once(spec | SET_ASIDE, REFUSED).errors
    assert (lake.rows("p"), dead_letters(tenon)) == (expected, [])


def test_a_run_waits_for_the_first_schema_and_follows_the_references(
    tenon: Tenon, kafka: Cluster, lake: Lake
) -> None:
    kafka.table.fill([DEPOTS.insert(id=7, zone="north")])
    depots = step(kafka.reference(format="debezium"), select=["*"])
    spec = kafka.pipeline(kafka.route(depots, target="p"), sink=lake.sink, format="debezium")
    assert kafka.stream.name in tenon.check(spec, "--wait", "0s", status=REFUSED).errors
    run = tenon.start(spec)
    run.wait_for_log(kafka.stream.name)
    kafka.stream.fill([PARCELS.insert(id=1, depot_id=7)])
    run.wait_for(lambda: lake.rows("p", "id", ZONE), [(1, "north")])
    kafka.table.fill([DEPOTS.altered(fee=decimal(5, 2)).insert(id=8, zone="south", fee="B88=")])
    kafka.stream.fill([PARCELS.insert(id=2, depot_id=8), PARCELS.insert(id=3, depot_id=7)])
    run.wait_for(lambda: lake.rows("p", "id"), [(1,), (2,), (3,)])
    run.stop()
    expected = [(1, "north", None), (2, "south", Decimal("19.99")), (3, "north", None)]
    lake.assert_rows("p", expected, "id", ZONE, "depot.fee")


def test_connects_wrapper_is_removed_from_values_keys_and_references(
    tenon: Tenon, kafka: Cluster, lake: Lake
) -> None:
    kafka.table.fill([DEPOTS.plain(id=7, zone="north")])
    parcels = [PARCELS.plain(id=n, depot_id=7) for n in (1, 2)]
    kafka.stream.fill([*parcels, PARCELS.tombstone(id=2)])
    by_key = step(kafka.reference(), on={"depot_id": "$key"})
    pointing = {name: {"type": "long", "from": f"/payload/{name}"} for name in PARCEL_COLUMNS}
    routes = (
        kafka.route(by_key, target="inferred", primaryKey=["id"]),
        kafka.route(kafka.lookup(), target="declared", columns=PARCEL_COLUMNS, primaryKey=["id"]),
        kafka.route(step(kafka.reference()), target="pointing", columns=pointing),
    )
    tenon.once(kafka.pipeline(*routes, sink=lake.sink))
    assert lake.rows("inferred") == lake.rows("declared") == [(1, 7, "north")]
    assert lake.rows("pointing") == [(1, 7, "north"), (2, 7, "north")]

    tenon.once(kafka.joining(step(kafka.reference())))
    *documents, tombstone = kafka.output.values()
    assert pick(documents, "id", "depot_id", ZONE) == lake.rows("pointing")
    assert tombstone is None
