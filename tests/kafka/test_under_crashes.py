"""Through repeated `kill -9`s and a crash of the broker, everything arrives exactly once."""

import json
import random
import signal
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import pytest
from confluent_kafka import IsolationLevel

from support.database import Database
from support.lake import Lake
from support.process import Run, Tenon
from support.sizes import sized
from support.specs import PARCEL_COLUMNS, ZONE, Spec, step
from support.workload import DEPOTS, Workload

from .cluster import READING, Cluster, Data, Message, Topic, as_one_worker, follow

pytestmark = pytest.mark.soak

MOMENTS = ("starting",) * sized(1, full=3) + ("writing", "committed") * sized(4, full=8)
SLICES = 2 * (len(MOMENTS) + 1)
KEYS = 1000


@dataclass(frozen=True)
class Progress:
    """Two measures of a target. Once `committed` passes an earlier `written`, a commit was made."""

    written: Callable[[], int]
    committed: Callable[[], int]

    @classmethod
    def of_topic(cls, topic: Topic) -> "Progress":
        return cls(
            lambda: sum(topic.ends().values()),
            lambda: sum(topic.ends(IsolationLevel.READ_COMMITTED).values()),
        )

    def await_commit(self, run: Run, mark: int) -> None:
        run.wait_until(lambda: run.status == 0 or self.committed() > mark, "a commit")


def crash_broker(kafka: Cluster, run: Run) -> None:
    """Kills the broker wherever the run is in its transaction, and starts it again.

    The run is frozen first, so that the broker can write the markers of a commit that it has
    accepted. A lone broker that dies before that may never write them, which no client can mend.
    """
    run.send(signal.SIGSTOP)
    time.sleep(1)
    kafka.server.stop()
    run.send(signal.SIGCONT)
    kafka.server.start()


def crash_repeatedly(
    tenon: Tenon,
    kafka: Cluster,
    spec: Spec,
    progress: Progress,
    feed: Callable[[int], object],
    started: str = READING,
) -> None:
    """Calls `feed` with each number below `SLICES`, so that every run is killed with work to do."""
    chance = random.Random(1)
    moments = chance.sample(MOMENTS, len(MOMENTS))
    moments.insert(len(moments) // 2, "outage")
    for turn, moment in enumerate(moments):
        run = tenon.start(as_one_worker(spec))
        if moment != "starting":
            run.wait_for_log(started)
        mark = progress.written()
        feed(2 * turn)
        if moment == "outage":
            crash_broker(kafka, run)
            mark = progress.written()
        elif moment == "committed":
            progress.await_commit(run, mark)
        feed(2 * turn + 1)
        if moment == "outage":
            progress.await_commit(run, mark)
        time.sleep(chance.uniform(0, 0.3))  # Spreads the kills over the commit cycle.
        run.kill()


def catch_up(tenon: Tenon, spec: Spec, progress: Progress) -> None:
    """Takes as long as it needs, provided that it keeps committing."""
    run = tenon.command("run", spec, "--once")
    while run.status is None:
        progress.await_commit(run, progress.committed())
    run.finish()


def slice_of(total: int, number: int) -> range:
    return range(total * number // SLICES, total * (number + 1) // SLICES)


def parcels(numbers: Iterable[int]) -> Iterable[tuple[Data, Data]]:
    return ((b"%d" % (n % KEYS), b'{"id":%d,"depot_id":%d}' % (n, n % KEYS)) for n in numbers)


def fill_depots(kafka: Cluster, keys: Iterable[int]) -> None:
    kafka.table.fill((str(key), {"zone": f"zone {key}"}) for key in keys)


def ids_by_key(messages: list[Message], known: Callable[[int], bool]) -> dict[int, list[int]]:
    """Also checks that each message is joined if, and only if, its key is `known`."""
    ids = defaultdict(list)
    for message in messages:
        key, value = int(message.key or b""), json.loads(message.value or b"")
        ids[key].append(value.pop("id"))
        assert value == {"depot_id": key} | ({"zone": f"zone {key}"} if known(key) else {})
    return ids


def test_a_run_outlives_a_broker_that_dies_in_the_middle_of_a_commit(
    tenon: Tenon, kafka: Cluster
) -> None:
    kafka.stream, kafka.output = kafka.topic("parcels").create(4), kafka.topic("output").create(3)
    fill_depots(kafka, range(KEYS))
    total = 0
    for delay in (0.03, 0.02, 0.04)[: sized(1, full=3)]:
        run = follow(tenon, kafka.joining(kafka.joiner()))
        kafka.stream.fill(parcels(range(total, total + KEYS)))
        time.sleep(delay)
        crash_broker(kafka, run)
        kafka.stream.fill(parcels(range(total + KEYS, total + 2 * KEYS)))
        total += 2 * KEYS
        run.wait_for(lambda: len(kafka.output.read()), total)
        run.stop()
    ids = ids_by_key(kafka.output.read(), lambda _: True)
    assert ids == {key: list(range(key, total, KEYS)) for key in range(KEYS)}


def test_a_million_messages_and_their_notifications_arrive_once_and_in_order(
    tenon: Tenon, kafka: Cluster
) -> None:
    total, missing = sized(100_000, full=1_000_000), range(0, KEYS, 20)
    kafka.stream, kafka.output = kafka.topic("parcels").create(4), kafka.topic("output").create(3)
    rejected = kafka.topic("rejected")
    fill_depots(kafka, (key for key in range(KEYS) if key not in missing))
    spec = kafka.joining(kafka.joiner(onMiss={"notify": True}))
    spec["deadLetter"] = {"topic": rejected.name}
    progress = Progress.of_topic(kafka.output)

    def feed(number: int) -> None:
        kafka.stream.fill([(str(number), "not JSON"), *parcels(slice_of(total, number))])

    crash_repeatedly(tenon, kafka, spec, progress, feed)
    catch_up(tenon, spec, progress)

    ids = ids_by_key(kafka.output.read(), lambda key: key not in missing)
    assert sum(map(len, ids.values())) == total
    for key in range(KEYS):
        assert ids[key] == list(range(key, total, KEYS)), f"key {key}"
    notifications = kafka.notifications()
    assert Counter(key for key, _ in notifications) == {str(k): total // KEYS for k in missing}
    assert all(pair == kafka.notification(pair[0] or "") for pair in notifications)
    assert sorted(int(letter.key or b"") for letter in rejected.read()) == list(range(SLICES))


def test_resent_messages_arrive_once_with_one_notification_for_each_pass(
    tenon: Tenon, kafka: Cluster
) -> None:
    total, late = 20_000, range(0, KEYS, KEYS // SLICES)
    kafka.stream, kafka.output = kafka.topic("parcels").create(4), kafka.topic("output").create(3)
    fill_depots(kafka, (key for key in range(KEYS) if key not in late))
    on_miss = {"notify": True, "retry": "resend", "interval": "200ms"}
    spec = kafka.joining(kafka.joiner(onMiss=on_miss))

    def feed(number: int) -> None:
        fill_depots(kafka, [late[number]])
        kafka.stream.fill(parcels(slice_of(total, number)))

    crash_repeatedly(tenon, kafka, spec, Progress.of_topic(kafka.output), feed)
    catch_up(tenon, spec, Progress.of_topic(kafka.output))

    ids = ids_by_key(kafka.output.read(), lambda _: True)
    for key in range(KEYS):
        assert sorted(ids[key]) == list(range(key, total, KEYS)), f"key {key}"
    copies = Counter(message.pair[0] for message in kafka.stream.read() if message.headers)
    assert copies
    assert Counter(key for key, _ in kafka.notifications()) == copies


def test_rows_from_a_topic_reach_iceberg_once_and_in_order(
    tenon: Tenon, kafka: Cluster, lake: Lake
) -> None:
    total = sized(20_000, full=100_000)
    kafka.stream = kafka.topic("parcels").create(4)
    fill_depots(kafka, range(KEYS))
    every = kafka.route(kafka.lookup(), target="every", columns=PARCEL_COLUMNS)
    latest = every | {"target": "latest", "primaryKey": ["depot_id"]}
    spec = kafka.pipeline(every, latest, sink=lake.sink)

    def snapshots() -> int:
        return len(lake.table("every").snapshots()) if lake.has("every") else 0

    progress = Progress(snapshots, snapshots)
    crash_repeatedly(
        tenon, kafka, spec, progress, lambda n: kafka.stream.fill(parcels(slice_of(total, n)))
    )
    catch_up(tenon, spec, progress)

    rows = [(number, number % KEYS, f"zone {number % KEYS}") for number in range(total)]
    lake.assert_rows("every", rows, "id", "depot_id", ZONE)
    lake.assert_rows("latest", rows[-KEYS:], "id", "depot_id", ZONE)


def test_changes_from_mysql_reach_a_topic_once_and_in_order(
    tenon: Tenon, kafka: Cluster, db: Database
) -> None:
    db.create_depots(*DEPOTS)
    workload = Workload(db, seed=1)
    kafka.output = kafka.topic("output").create(3)
    table = db.table("parcel", step(db.reference()), target=kafka.output.name)
    spec = kafka.named(db.pipeline(kafka.sink, table))
    tenon.once(spec)
    progress = Progress.of_topic(kafka.output)
    crash_repeatedly(
        tenon, kafka, spec, progress, lambda _: workload.transact(40), "following the binary log"
    )
    catch_up(tenon, spec, progress)

    expected: dict[object, list[object]] = defaultdict(list)
    for op, (number, depot, _, version) in workload.history:
        expected[str(number)].append(None if op == "delete" else (version, dict(DEPOTS).get(depot)))
    found: dict[object, list[object]] = defaultdict(list)
    for key, value in kafka.output.pairs():
        found[key].append(value and (value["version"], value[ZONE]))
    assert found == expected
