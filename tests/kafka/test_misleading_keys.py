"""Message keys that are not the primary key, or that look like something else."""

from dataclasses import replace

from support.envelopes import DEPOTS, INT, PARCELS
from support.lake import Lake
from support.process import Tenon
from support.specs import PARCEL_COLUMNS, ZONE, Spec, step

from .cluster import Cluster, apart, side_by_side
from .serde import KEY, PARCEL, Serde

BARE = replace(PARCELS, described=False)
KEYED: Spec = {"primaryKey": ["id"], "columns": PARCEL_COLUMNS}
TRUNCATION = (None, BARE.envelope("t", None, None))


def test_a_long_that_starts_like_a_schemas_id_stays_a_long(
    tenon: Tenon, kafka: Cluster, serde: Serde
) -> None:
    # Its last three bytes are a whole record of that schema.
    number = (serde.register(f"{kafka.name}-other-key", KEY) << 24) + 0x818101
    kafka.table.send(str(number), {"zone": "north"})
    (value,) = serde.values(kafka.stream, PARCEL, {"id": 1, "depot_id": 7})
    kafka.stream.send(number.to_bytes(8), value)
    by_key = kafka.lookup(on={"$key": "$key"})
    tenon.once(kafka.pipeline(kafka.route(by_key), **serde.options()))
    (sent,) = kafka.output.read()
    assert sent.key == number.to_bytes(8)
    assert b"north" in (sent.value or b"")


def test_the_text_of_a_struct_is_never_base64(tenon: Tenon, kafka: Cluster, lake: Lake) -> None:
    kafka.stream.fill((f"Struct{{id={id}}}", BARE.insert(id=id)[1]) for id in (1234, 5))
    kafka.stream.send("Struct{id=1234}", BARE.envelope("d", None, None))
    route = kafka.route(target="parcel") | KEYED
    tenon.once(kafka.pipeline(route, sink=lake.sink, format="debezium"))
    assert lake.rows("parcel", "id") == [(5,)]


def test_a_tombstone_under_another_key_deletes_no_row_after_a_restart(
    tenon: Tenon, kafka: Cluster, lake: Lake
) -> None:
    first, second = {"id": 1, "depot_id": 2}, {"id": 2, "depot_id": 8}
    changes = [BARE.insert(**first), BARE.insert(**second), BARE.delete(**first)]
    kafka.stream.fill(zip(["2", "8", "2"], (value for _, value in changes), strict=True))
    spec = kafka.pipeline(kafka.route(target="parcel") | KEYED, sink=lake.sink, format="debezium")
    tenon.once(spec)
    kafka.stream.send("2", None)
    tenon.once(spec)
    assert lake.rows("parcel") == [(2, 8)]


def test_a_reference_loses_a_record_whose_key_has_a_new_schema(
    tenon: Tenon, kafka: Cluster
) -> None:
    narrow = DEPOTS.altered(id=INT)
    kafka.table.fill([narrow.insert(id=id, zone="north") for id in (7, 8)])
    kafka.table.fill([DEPOTS.tombstone(id=7)])
    kafka.stream.fill((None, {"depot_id": id}) for id in (7, 8))
    tenon.once(kafka.joining(step(kafka.reference(format="debezium"))))
    assert [value.get(ZONE) for value in kafka.output.values()] == [None, "north"]


def test_a_topic_is_not_compacted_by_keys_that_rows_may_share(tenon: Tenon, kafka: Cluster) -> None:
    union = [kafka.filled(name, [BARE.insert(id=1)]).name for name in ("eu", "us")]
    of_nothing, of_union = kafka.topic("of-nothing"), kafka.topic("of-union")
    routes = (
        kafka.route(target=of_nothing.name) | KEYED,
        kafka.route(target=of_union.name, source=union),
    )
    side_by_side(tenon, *apart(kafka.pipeline(*routes, format="debezium")))
    assert {topic.setting("cleanup.policy") for topic in (of_nothing, of_union)} == {"delete"}


def test_rekeyed_envelopes_say_truncate_since_their_keys_name_no_row(
    tenon: Tenon, kafka: Cluster
) -> None:
    kafka.stream.fill([BARE.insert(id=1, depot_id=7), TRUNCATION])
    route = kafka.route(kafka.lookup(rekey=True)) | KEYED
    sink = kafka.sink | {"format": "debezium"}
    tenon.once(kafka.pipeline(route, sink=sink, format="debezium"))
    assert [value["op"] for value in kafka.output.values()] == ["c", "t"]


def test_the_owner_that_a_source_message_names_is_not_passed_on(
    tenon: Tenon, kafka: Cluster
) -> None:
    kafka.stream.fill([BARE.insert(id=1)], headers=[("tenon.table", "upstream/all/parcel")])
    kafka.stream.fill([TRUNCATION])
    tenon.once(kafka.pipeline(kafka.route(), format="debezium"))
    assert kafka.output.values() == [{"id": 1}, None]
