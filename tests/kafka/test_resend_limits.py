"""A resent message neither overwrites a newer one nor holds up other partitions."""

import pytest

from support.process import REFUSED, Tenon

from .cluster import COMPACTED, Cluster, follow

RESEND = {"retry": "resend", "interval": "1h"}


@pytest.mark.parametrize("case", ["compacted source", "changes", "upsert", "compacted target"])
def test_resend_is_refused_where_the_last_message_of_a_key_counts(
    tenon: Tenon, kafka: Cluster, case: str
) -> None:
    if case == "compacted source":
        kafka.stream = kafka.topic("parcels").create(config=COMPACTED)
    if case == "compacted target":
        kafka.output = kafka.topic("output").create(config=COMPACTED)
    keyed = {"columns": {"id": "long"}, "primaryKey": ["id"]} if case == "upsert" else {}
    route = kafka.route(kafka.lookup(on=None, onMiss=RESEND)) | keyed
    spec = kafka.pipeline(route, format="debezium" if case == "changes" else "json")
    assert "hold" in tenon.once(spec, REFUSED).errors


def test_a_copy_that_is_not_due_holds_up_only_its_own_partition(
    tenon: Tenon, kafka: Cluster
) -> None:
    kafka.stream = kafka.topic("parcels").create(2)
    kafka.table.send("known", {"b": 2})
    run = follow(tenon, kafka.joining(kafka.joiner(onMiss=RESEND)))
    kafka.stream.send("unknown", {"a": 0}, partition=0)
    run.wait_until(lambda: len(kafka.stream.read()) == 2, "a resend")
    # The first may yet overtake the copy, but not all of them.
    for count in range(1, 4):
        kafka.stream.send("known", {"a": count}, partition=1)
        run.wait_for(lambda: len(kafka.output.read()), count)
    run.stop()
    assert len(kafka.stream.read()) == 5
