"""Files, delete files and manifests stay few, and the rows stay right."""

import random

import pytest
from pyiceberg.manifest import DataFileContent

from support.database import Database
from support.lake import POSITION, Lake
from support.process import Tenon
from support.sizes import sized
from support.specs import ZONE, step
from support.wait import wait_until
from support.workload import DEPOTS, Workload

from . import storage
from .feed import Feed, parcels
from .java import Java
from .marks import in_both_formats
from .stream import Stream

DATA, DELETES = DataFileContent.DATA, DataFileContent.POSITION_DELETES


def sizes(lake: Lake, content: DataFileContent) -> list[int]:
    return sorted(file.record_count for file in lake.live_files("parcel", content))


@in_both_formats
def test_a_commit_merges_a_files_deletes_and_removes_a_file_with_no_row_left(
    feed: Feed, lake: Lake, java: Java
) -> None:
    feed.sink["maintenance"] = {"compact": False}
    feed.commit(*parcels(range(10)))
    feed.commit(*parcels(range(10, 13)))
    for key in (0, 1, 2):
        feed.commit(delete=[key, key + 10])
    assert (sizes(lake, DATA), sizes(lake, DELETES)) == ([10], [3])
    java.assert_all_read(feed.rows)


def test_commits_merge_small_manifests(feed: Feed, lake: Lake) -> None:
    feed.sink["maintenance"] = {"compact": False}
    for key in range(24):
        feed.commit(*parcels([key]))
    assert sizes(lake, DATA) == [1] * 24
    assert len(lake.snapshots("parcel")[-1].manifests(lake.table("parcel").io)) <= 16


@pytest.mark.parametrize("mode", ["upsert", "append"])
def test_five_small_files_of_a_partition_become_one(
    feed: Feed, lake: Lake, java: Java, mode: str
) -> None:
    feed.table |= {"partitionBy": ["zone"], "writeMode": mode}
    for key in range(0, 8, 2):
        feed.commit(*parcels([key, key + 1]))
    assert sizes(lake, DATA) == [1] * 8
    feed.commit(*parcels([8]))
    assert sizes(lake, DATA) == [1, 1, 1, 1, 5]
    assert lake.operations("parcel")[-1] == "replace"
    assert java.partitions() == {"zone=north", "zone=south"}
    # The position outlives the `replace`, or an append target would get its rows again.
    feed.commit(*parcels([10]))
    java.assert_all_read(feed.rows, "id", "zone", "weight")


@in_both_formats
def test_a_file_is_rewritten_once_a_quarter_of_it_is_deleted(feed: Feed, lake: Lake) -> None:
    feed.commit(*parcels(range(100)))
    feed.commit(delete=range(24))
    assert (sizes(lake, DATA), sizes(lake, DELETES)) == ([100], [24])
    feed.commit(delete=[24])
    assert (sizes(lake, DATA), sizes(lake, DELETES)) == ([75], [])
    assert lake.rows("parcel") == feed.rows


def test_only_a_tiny_file_is_rewritten_along_with_it(feed: Feed, lake: Lake) -> None:
    noise = random.Random(1)
    for first in (0, 1000):
        feed.commit(*((key, noise.randbytes(500).hex(), 0) for key in range(first, first + 1000)))
    feed.commit(*parcels([2000]), delete=range(250))
    assert sizes(lake, DATA) == [751, 1000]
    assert lake.rows("parcel") == feed.rows


@pytest.mark.parametrize("maintenance", [False, {"compact": False}], ids=str)
def test_compaction_can_be_turned_off(feed: Feed, lake: Lake, maintenance: object) -> None:
    feed.sink["maintenance"] = maintenance
    for start in range(0, 12, 2):
        feed.commit(*parcels([start, start + 1]), delete=[0])
    assert len(sizes(lake, DATA)) == 6
    assert "replace" not in lake.operations("parcel")


def test_a_fault_in_compaction_is_logged_and_it_is_tried_again(feed: Feed, lake: Lake) -> None:
    feed.table["writeMode"] = "append"
    for key in range(4):
        feed.commit(*parcels([key]))
    path = storage.local(lake.live_files("parcel")[0].file_path)
    content = path.read_bytes()
    path.write_bytes(bytes(len(content)))
    assert "warning" in feed.commit(*parcels([4])).stderr
    assert sizes(lake, DATA) == [1] * 5
    path.write_bytes(content)
    feed.commit(*parcels([5]))
    assert sizes(lake, DATA) == [6]
    assert lake.rows("parcel", "id", "zone", "weight") == feed.rows


@in_both_formats
def test_rows_that_change_while_they_are_compacted_end_up_right(
    tenon: Tenon, db: Database, lake: Lake, java: Java, version: int
) -> None:
    db.create_depots(*DEPOTS)
    workload = Workload(db, seed=version)
    maintenance = {"keepSnapshots": 10, "deleteAfter": "0s"}
    sink = lake.sink | {"formatVersion": version, "maintenance": maintenance}
    target = db.table("parcel", step(db.reference()), partitionBy=[f"bucket(3, {ZONE})"])
    spec = db.pipeline(sink, target)
    compactions: set[int] = set()

    def compacted(times: int) -> bool:
        snapshots = lake.snapshots("parcel")
        replaces = (s for s in snapshots if s.summary and s.summary.operation.value == "replace")
        compactions.update(snapshot.snapshot_id for snapshot in replaces)
        return len(compactions) >= times

    tenon.once(spec)
    with workload.in_background():
        for times in (3, 6):
            run = tenon.start(spec)
            run.wait_until(lambda times=times: compacted(times), "compactions")
            run.kill()
    tenon.once(spec)
    java.assert_all_read(workload.joined())
    java.partitions()
    storage.assert_whole(lake)


@pytest.mark.soak
def test_many_small_commits_leave_few_files_and_an_idle_source_adds_no_snapshot(
    tenon: Tenon, db: Database, stream: Stream, lake: Lake
) -> None:
    def catch_up() -> None:
        gtids = db.gtids
        stream.run.wait_until(lambda: gtids in lake.table("parcel").properties[POSITION], gtids)

    db.run("DELETE FROM parcel WHERE id >= 10", "CREATE TABLE other (id INT)")
    stream.sink["maintenance"] = {"keepSnapshots": 20}
    stream.start()
    for number in range(1, sized(100, full=300) + 1):
        db.run(f"UPDATE parcel SET weight = {number} WHERE id = {number % 10}")
        catch_up()
    wait_until(lambda: len(lake.live_files("parcel")) <= 20, "compaction")
    stream.run.stop()
    tenon.once(stream.spec)
    lake.assert_rows("parcel", stream.rows)
    snapshots = lake.snapshots("parcel")
    assert 20 <= len(snapshots) <= 22
    assert len(snapshots[-1].manifests(lake.table("parcel").io)) <= 20

    stream.start()
    # Each of these shows that several commit intervals have passed.
    for _ in range(2):
        db.run("INSERT INTO other VALUES (1)")
        catch_up()
    # A run claims its target with one snapshot.
    assert len([s for s in lake.snapshots("parcel") if s not in snapshots]) <= 1
