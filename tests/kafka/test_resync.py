"""`tenon resync` with a topic as the target or the source."""

from support.database import Database
from support.lake import Lake
from support.process import Tenon
from support.specs import PARCEL_COLUMNS

from .cluster import Cluster


def test_a_target_topic_gets_every_row_again_in_its_present_columns(
    tenon: Tenon, kafka: Cluster, db: Database
) -> None:
    db.create_parcels((1, 7))
    sink = kafka.sink | {"format": "debezium"}
    spec = kafka.named(db.pipeline(sink, db.table("parcel", target=kafka.output.name)))
    tenon.once(spec)
    db.run("ALTER TABLE parcel RENAME COLUMN depot_id TO depot", "INSERT INTO parcel VALUES (2, 8)")
    tenon.once(spec)
    tenon.resync(spec, kafka.output.name)
    for _ in range(2):
        tenon.once(spec)
    first, second = {"id": 1, "depot": 7}, {"id": 2, "depot": 8}
    sent = [(value["op"], value["after"]) for value in kafka.output.values()]
    assert sent == [("r", {"id": 1, "depot_id": 7}), ("c", second), ("r", first), ("r", second)]


def test_a_source_topic_is_read_again_from_its_start_and_replaces_the_rows(
    tenon: Tenon, kafka: Cluster, lake: Lake
) -> None:
    spec = kafka.pipeline(kafka.route(target="parcel", columns=PARCEL_COLUMNS), sink=lake.sink)
    kafka.stream.send("a", {"id": 1, "depot_id": 7})
    tenon.once(spec)
    kafka.stream.send("b", {"id": 2, "depot_id": 8})
    tenon.resync(spec, "parcel")
    assert tenon.once(spec).number(r"parcel: (\d+) read") == 2
    kafka.stream.send("c", {"id": 3, "depot_id": 9})
    tenon.once(spec)
    lake.assert_rows("parcel", [(1, 7), (2, 8), (3, 9)])
