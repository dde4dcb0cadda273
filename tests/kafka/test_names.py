"""A name that is shared or changed never moves another's offsets, or splits or doubles the rows."""

import pytest

from support.lake import Lake
from support.process import REFUSED, Tenon
from support.specs import Spec

from .cluster import Cluster, apart, follow, numbered, side_by_side
from .crew import QUICK_GROUP


def test_another_programs_offsets_are_taken_over_only_under_an_explicit_group(
    tenon: Tenon, kafka: Cluster
) -> None:
    kafka.stream.fill(numbered(range(10)))
    kafka.commit_offset(kafka.name, kafka.stream, 6)
    spec = kafka.pipeline(kafka.route(), startFrom="earliest")
    for run in (tenon.once(spec, REFUSED), tenon.start(spec).finish(REFUSED)):
        assert "groupId" in run.errors
    assert (kafka.output.read(), kafka.committed_offset(kafka.name, kafka.stream)) == ([], 6)
    tenon.once(kafka.pipeline(kafka.route(), groupId=kafka.name))
    assert kafka.output.pairs() == numbered(range(6, 10))


def test_offsets_of_other_topics_and_tenons_own_are_no_obstacle(
    tenon: Tenon, kafka: Cluster, lake: Lake
) -> None:
    kafka.stream.fill(numbered(range(3)))
    kafka.commit_offset(kafka.name, kafka.filled("other", numbered([1])), 1)
    for target in ("first", "second"):
        route = kafka.route(target=target, columns={"id": "long"})
        tenon.once(kafka.pipeline(route, sink=lake.sink))
        assert lake.rows(target) == [(0,), (1,), (2,)]


@pytest.mark.parametrize("client", [{}, {"client.id": "ours"}], ids=["by default", "client.id"])
def test_a_different_pipeline_of_the_same_name_is_refused(
    tenon: Tenon, kafka: Cluster, lake: Lake, client: Spec
) -> None:
    kafka.stream = kafka.topic("parcels").create(4)

    def writing(*targets: str) -> Spec:
        routes = (kafka.route(target=name, columns={"id": "long"}) for name in targets)
        return kafka.pipeline(*routes, sink=lake.sink, properties=QUICK_GROUP | client)

    first = follow(tenon, writing("shared", "ours"))
    second = writing("theirs") if client else writing("shared", "theirs")
    assert "groupId" in tenon.start(second).finish(REFUSED).errors
    kafka.stream.fill(numbered(range(120)))
    expected = [(n,) for n in range(120)]
    first.wait_for(lambda: (lake.rows("shared"), lake.rows("ours")), (expected, expected))
    first.stop()


def test_a_worker_with_one_more_table_may_join_as_in_a_rolling_restart(
    tenon: Tenon, kafka: Cluster, lake: Lake
) -> None:
    kafka.stream = kafka.topic("parcels").create(2)
    old, new = (kafka.route(target=name, columns={"id": "long"}) for name in ("old", "new"))
    first = follow(tenon, kafka.pipeline(old, sink=lake.sink, properties=QUICK_GROUP))
    second = follow(tenon, kafka.pipeline(old, new, sink=lake.sink, properties=QUICK_GROUP))
    kafka.stream.fill(numbered(range(20)))
    expected = [(n,) for n in range(20)]
    second.wait_for(lambda: lake.rows("old"), expected)
    first.stop()
    second.wait_for(lambda: lake.rows("new"), expected)
    second.stop()


def test_a_renamed_pipeline_sends_nothing_again_until_a_resync(
    tenon: Tenon, kafka: Cluster
) -> None:
    kafka.stream.fill(numbered(range(3)))
    tenon.once(kafka.joining())
    renamed = kafka.joining() | {"pipeline": f"{kafka.name}-renamed"}
    for run in (tenon.check(renamed, status=REFUSED), tenon.once(renamed, REFUSED)):
        assert "resync" in run.errors
    assert kafka.output.pairs() == numbered(range(3))
    tenon.resync(renamed, kafka.output.name)
    tenon.once(renamed)
    assert kafka.output.pairs() == numbered(range(3)) * 2


def test_another_pipeline_may_fill_an_emptied_target_or_add_another_source(
    tenon: Tenon, kafka: Cluster
) -> None:
    kafka.stream.fill(numbered([1]))
    emptied = kafka.topic("emptied")
    side_by_side(tenon, *apart(kafka.pipeline(kafka.route(), kafka.route(target=emptied.name))))
    emptied.delete()
    other = kafka.route(source=kafka.filled("other", numbered([2])).name)
    spec = kafka.pipeline(other, kafka.route(target=emptied.name))
    side_by_side(tenon, *apart(spec | {"pipeline": f"{kafka.name}-other"}))
    assert (kafka.output.pairs(), emptied.pairs()) == (numbered([1, 2]), numbered([1]))
