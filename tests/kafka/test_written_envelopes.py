"""Envelopes have the parts that other readers of Debezium's format insist on."""

from decimal import Decimal

from support.database import Database
from support.envelopes import LONG, Captured, decimal
from support.postgres import PgDatabase
from support.process import Tenon
from support.rows import Record, Row, pick
from support.specs import ZONE
from testbed import Postgres

from .cluster import Cluster, Topic, apart, now_ms, side_by_side

ENVELOPES = {"format": "debezium"}


def changes(topic: Topic) -> list[Row]:
    """Without tombstones, and without the members of `before` that are null."""

    def known(row: Record | None) -> Record | None:
        return row and {name: value for name, value in row.items() if value is not None}

    found = pick(filter(None, topic.values()), "op", "before", "after")
    return [(op, known(before), after) for op, before, after in found]


def test_changes_from_mysql_have_the_old_row_their_origin_and_their_time(
    tenon: Tenon, kafka: Cluster, db: Database
) -> None:
    kafka.table.fill([("7", {"zone": "north"}), ("8", {"zone": "south"})])
    db.create_parcels((1, 7))
    parcels = db.table("parcel", kafka.lookup(), target=kafka.output.name)
    spec = kafka.named(db.pipeline(kafka.sink | ENVELOPES, parcels))
    began = now_ms()
    tenon.once(spec)
    db.run(
        "UPDATE parcel SET depot_id = 8", "DELETE FROM parcel", "INSERT INTO parcel VALUES (1, 7)"
    )
    tenon.once(spec)
    old, new = {"id": 1, "depot_id": 7}, {"id": 1, "depot_id": 8}
    assert changes(kafka.output) == [
        ("r", None, old | {ZONE: "north"}),
        ("u", old, new | {ZONE: "south"}),
        ("d", new, None),
        ("c", None, old | {ZONE: "north"}),
    ]
    for envelope in filter(None, kafka.output.values()):
        source = envelope["source"]
        origin = ("tenon", kafka.name, db.name, "parcel")
        assert pick([source], "connector", "name", "db", "table") == [origin]
        assert all(began <= part["ts_ms"] <= now_ms() for part in (source, envelope))


def test_an_update_from_postgres_has_the_old_row_or_else_its_key(
    tenon: Tenon, kafka: Cluster, postgres: Postgres
) -> None:
    with PgDatabase(postgres) as pg:
        pg.create_parcels((1, 7))
        pg.create_depots((7, "north"))
        parcels = pg.table("parcel", target=kafka.output.name)
        spec = pg.pipeline(
            kafka.sink | ENVELOPES, parcels, pg.table("depot", target=kafka.table.name)
        )
        run = tenon.start(spec)
        run.wait_for(lambda: [len(topic.read()) for topic in (kafka.output, kafka.table)], [1, 1])
        pg.run("UPDATE parcel SET depot_id = 8", "UPDATE depot SET zone = 'south'")
        run.wait_for(lambda: [len(topic.read()) for topic in (kafka.output, kafka.table)], [2, 2])
        run.stop()
    assert changes(kafka.output)[1:] == [("u", {"id": 1}, {"id": 1, "depot_id": 8})]
    north, south = ({"id": 7, "zone": zone} for zone in ("north", "south"))
    assert changes(kafka.table) == [("r", None, north), ("u", north, south)]


def test_debeziums_own_changes_pass_decoded_with_their_operation_and_old_row(
    tenon: Tenon, kafka: Cluster
) -> None:
    priced = Captured({"id": LONG, "price": decimal(12, 2)})
    old, new = {"id": 1, "price": "B88="}, {"id": 1, "price": "1234"}
    kafka.stream.fill(
        [priced.insert("r", **old), priced.update(old, **new), priced.update(**old)],
    )
    kafka.stream.fill([priced.delete(**old), priced.insert(**new)])
    rows = kafka.topic("rows").create()
    typed = kafka.route(target=rows.name, columns={"id": "long", "price": "decimal(12,2)"})
    routes = kafka.route(), typed | {"primaryKey": ["id"]}
    side_by_side(tenon, *apart(kafka.pipeline(*routes, sink=kafka.sink | ENVELOPES, **ENVELOPES)))
    old, new = old | {"price": Decimal("19.99")}, new | {"price": Decimal("-26588.24")}
    for topic in (kafka.output, rows):
        assert changes(topic) == [
            ("r", None, old),
            ("u", old, new),
            ("u", {"id": 1}, old),
            ("d", old, None),
            ("c", None, new),
        ]
        for envelope in filter(None, topic.values()):
            assert {"connector", "name", "db", "table", "ts_ms"} <= envelope["source"].keys()
            assert envelope["ts_ms"] > 0
