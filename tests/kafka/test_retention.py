"""Topics that Tenon creates keep their data, and what other topics have lost does not go unseen."""

from following.network import followed
from support.database import Database
from support.envelopes import PARCELS
from support.lake import Lake
from support.process import FAILED, REFUSED, Tenon
from support.rows import pick
from support.specs import ZONE, Spec, step, table
from support.wait import wait_until

from .cluster import COMPACTED, POSITIONS, Cluster, Topic, apart, numbered, side_by_side

A_YEAR = str(365 * 24 * 3600 * 1000)
FOR_A_YEAR = {"retention.ms": A_YEAR}
BROKERS_OWN = ("delete", "-1")
KEYED: Spec = {"columns": {"id": "long"}, "primaryKey": ["id"]}


def keeping(topic: Topic) -> str | tuple[str | None, str | None]:
    policy = topic.setting("cleanup.policy")
    return "compact" if policy == "compact" else (policy, topic.setting("retention.ms"))


def test_a_created_topic_keeps_its_messages_as_long_as_its_source(
    tenon: Tenon, kafka: Cluster
) -> None:
    changes = [PARCELS.insert(id=1, depot_id=7)]
    kafka.stream = kafka.filled("parcels", changes, FOR_A_YEAR)
    twin = kafka.filled("twin", changes, FOR_A_YEAR)
    compacted = kafka.filled("latest", changes, COMPACTED)
    rekeying = kafka.lookup(rekey=True)
    routes = [
        ("appended", kafka.route(writeMode="append")),
        ("upserted", kafka.route()),
        ("rekeyed", kafka.route(rekeying)),
        ("otherwise-keyed", kafka.route(primaryKey=["depot_id"])),
        ("compacted", kafka.route(source=compacted.name, columns={"id": "long"})),
        ("shared", kafka.route()),
        ("shared", kafka.route(source=twin.name)),
    ]
    tables = [route | {"target": kafka.topic(name).name} for name, route in routes]
    alone, sharing = (
        kafka.pipeline(*some, format="debezium") for some in (tables[:-2], tables[-2:])
    )
    side_by_side(tenon, *apart(alone), sharing)
    assert {name: keeping(kafka.topic(name)) for name, _ in routes} == {
        "appended": ("delete", A_YEAR),
        "upserted": "compact",
        "compacted": "compact",
        # An upsert needs each row's last message, which compaction by another key could take.
        **dict.fromkeys(["rekeyed", "otherwise-keyed", "shared"], ("delete", "-1")),
    }


def test_a_databases_upsert_is_compacted_and_so_must_a_mirror_be(
    tenon: Tenon, kafka: Cluster, db: Database
) -> None:
    db.allow_append()
    db.create_parcels((1, 7))
    db.create_depots((7, "north"))
    upserted, appended = kafka.topic("upserted"), kafka.topic("appended")
    tables = (
        db.table("parcel", followed(), target=upserted.name),
        db.table("parcel", target=appended.name, writeMode="append"),
    )
    spec = kafka.named(db.pipeline(kafka.sink, *tables))
    tenon.once(spec)
    assert (keeping(upserted), keeping(appended)) == ("compact", BROKERS_OWN)

    [name] = (n for n in kafka.admin.list_topics().topics if f"mirror.{kafka.name}" in n)
    mirror = Topic(kafka, name)
    assert keeping(mirror) == "compact"
    mirror.configure("cleanup.policy", "delete")
    for run in (tenon.check(spec, status=REFUSED), tenon.once(spec, REFUSED)):
        assert name in run.errors
        assert "cleanup.policy" in run.errors


def test_positions_that_retention_could_take_are_refused(tenon: Tenon, kafka: Cluster) -> None:
    tenon.once(kafka.joining())
    kafka.stream.fill(numbered([1]))
    positions = Topic(kafka, POSITIONS)
    assert keeping(positions) == "compact"
    try:
        for policy, command in (("delete", tenon.once), ("compact,delete", tenon.check)):
            positions.configure("cleanup.policy", policy)
            errors = command(kafka.joining(), status=REFUSED).errors
            assert POSITIONS in errors
            assert "cleanup.policy" in errors
    finally:
        positions.configure("cleanup.policy", "compact")
    assert kafka.output.read() == []


def test_a_reference_that_has_lost_its_head_is_refused_unless_that_is_expected(
    tenon: Tenon, kafka: Cluster
) -> None:
    depots = [("7", {"zone": "north"}), ("8", {"zone": "south"})]
    both, compacted = (kafka.filled(name, depots) for name in ("both", "compacted"))
    kafka.table.fill(depots)
    for topic in (kafka.table, both, compacted):
        topic.lose_head(1)
    both.configure("cleanup.policy", "compact,delete")
    compacted.configure("cleanup.policy", "compact")
    kafka.stream.fill([("7", {}), ("8", {})])
    for topic, command in ((kafka.table, tenon.once), (both, tenon.check)):
        spec = kafka.joining(step(kafka.reference(topic), on=None, joinType="inner"))
        errors = command(spec, status=REFUSED).errors
        assert topic.name in errors
        assert "partial" in errors

    steps = (
        step(kafka.reference(partial=True), on=None),
        step(kafka.reference(), on=None, table="timed", within="1h"),
        step(kafka.reference(compacted), on=None, table="compacted"),
    )
    tenon.once(kafka.joining(*steps))
    found = pick(kafka.output.values(), ZONE, "timed.zone", "compacted.zone")
    assert found == [(None,) * 3, ("south",) * 3]


def test_a_stream_whose_deletes_were_compacted_away_unread_stops_until_a_resync(
    tenon: Tenon, kafka: Cluster, lake: Lake
) -> None:
    eager = COMPACTED | {"segment.ms": "1", "min.cleanable.dirty.ratio": "0"}
    brief = {"delete.retention.ms": "500"}
    kafka.stream = kafka.filled("parcels", numbered([1, 2]), eager | brief)
    patient = kafka.filled("patient", numbered([1, 2]), eager)
    whole = kafka.filled("whole", numbered([1, 2]), COMPACTED | brief)
    upsert = kafka.pipeline(kafka.route(target="upsert", **KEYED), sink=lake.sink)
    to_topic = kafka.joining() | {"pipeline": f"{kafka.name}-topic"}
    other = Lake.embedded(tenon.folder / "other")
    unharmed = kafka.pipeline(
        kafka.route(target="appended", columns={"id": "long"}),
        table(patient.name, "patient", **KEYED),
        table(whole.name, "whole", **KEYED),
        sink=other.sink,
    ) | {"pipeline": f"{kafka.name}-unharmed"}
    side_by_side(tenon, upsert, to_topic, unharmed)

    for topic in (kafka.stream, patient, whole):
        topic.fill([("1", None), *numbered([3, 3])])

    def is_compacted() -> bool:
        # Only a segment that has a successor is compacted.
        for topic in (kafka.stream, patient):
            topic.fill(numbered([3]))
        offsets = [message.offset for message in patient.read()]
        return "1" not in dict(kafka.stream.pairs()) and 3 not in offsets

    with kafka.compacting_eagerly():
        wait_until(is_compacted, "compaction")
    for run in (*side_by_side(tenon, upsert, to_topic, status=FAILED), tenon.once(upsert, FAILED)):
        assert "delete.retention.ms" in run.errors
        assert "resync" in run.errors
    tenon.resync(upsert, "upsert")
    side_by_side(tenon, upsert, to_topic | {"source": kafka.source | {"partial": True}}, unharmed)
    assert sorted(map(str, kafka.output.latest())) == ["1", "2", "3"]
    assert lake.rows("upsert") == other.rows("patient") == other.rows("whole") == [(2,), (3,)]
