"""A topic that is upserted from MySQL gets the changes that foreign keys make."""

from mysql.cascades import BOTH, play, two_levels
from mysql.timing import AGAIN, Pipeline, live_and_stopped
from support.database import Database
from support.process import Tenon
from support.rows import Row, ordered, pick

from .cluster import Cluster

SENT = "deleted_and_back", "nulled", "middle_changed_between", "inside_the_primary_key"


@live_and_stopped
def test_a_consumer_of_the_topic_ends_with_the_rows_of_the_table(
    tenon: Tenon, db: Database, kafka: Cluster, live: bool
) -> None:
    def held(name: str) -> list[Row]:
        latest = dict(kafka.topic(name).pairs())
        return ordered(pick(filter(None, latest.values()), *db.columns(name)))

    play(db, "tables", SENT)
    tables = (db.table(name, target=kafka.topic(name).create().name) for name in SENT)
    pipeline = Pipeline(tenon, kafka.named(db.pipeline(kafka.sink, *tables)), live)
    for stage in ("first", "second"):
        play(db, stage, SENT)
        pipeline.reaches(held, {name: db.rows(f"SELECT * FROM {name}") for name in SENT})
    pipeline.stop()
    assert AGAIN not in pipeline.log


def test_only_the_touched_rows_are_sent(tenon: Tenon, db: Database, kafka: Cluster) -> None:
    db.run(*two_levels(BOTH).replace("$", "parcel").split(";"))
    spec = kafka.named(db.pipeline(kafka.sink, db.table("parcel", target=kafka.output.name)))
    tenon.once(spec)
    copied = len(kafka.output.read())
    db.run("DELETE FROM parcel_p WHERE id = 1", "UPDATE parcel_p SET id = 9 WHERE id = 2")
    for _ in range(2):
        tenon.once(spec)
    sent = kafka.output.values()[copied:]
    assert sent.count(None) == 2
    moved = db.rows("SELECT * FROM parcel WHERE p = 9")
    assert ordered(pick(filter(None, sent), "id", "p")) == moved
