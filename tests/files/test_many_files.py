"""The position of many files stays small, and reruns follow the same rules as with few."""

import json

import pytest

from iceberg import metadata
from support.lake import POSITION, Lake
from support.process import REFUSED, Tenon
from support.rows import Record
from support.specs import PARCEL_COLUMNS, Spec, from_files, table

BY_NAME = 32
FILE_LOG = "tenon.position.file-log"
in_both_modes = pytest.mark.parametrize("key", [["id"], None], ids=["upsert", "append"])


def name(number: int) -> str:
    return f"parcels-of-the-day-{number:04}.csv"


def add(tenon: Tenon, *numbers: int, depot: int = 7) -> None:
    for number in numbers:
        tenon.write(f"in/{name(number)}", f"id,depot_id\n{number},{depot}\n")


def spec(lake: Lake, key: list[str] | None) -> Spec:
    parcels = table("*.csv", "parcel", columns=PARCEL_COLUMNS, primaryKey=key)
    return from_files(parcels, sink=lake.sink)


def rows_read(tenon: Tenon, lake: Lake, key: list[str] | None) -> int:
    return tenon.run(spec(lake, key)).number(r"parcel: (\d+) read")


def ids(lake: Lake) -> list[int]:
    return [number for (number,) in lake.rows("parcel", "id")]


def position(lake: Lake) -> Record:
    return dict(json.loads(lake.table("parcel").properties[POSITION]))


def test_a_position_stays_small_however_many_files_it_covers(tenon: Tenon, lake: Lake) -> None:
    count = 1000
    add(tenon, *range(count))
    assert rows_read(tenon, lake, None) == count
    add(tenon, count)
    assert rows_read(tenon, lake, None) == 1
    properties = lake.table("parcel").properties
    assert len(properties[POSITION]) < 1024
    assert len(properties[FILE_LOG]) <= 22 * (count + 1)
    assert len(lake.table("parcel").current_snapshot().summary[POSITION]) < 1024
    assert ids(lake) == list(range(count + 1))


@in_both_modes
def test_files_are_remembered_as_they_become_many(
    tenon: Tenon, lake: Lake, key: list[str] | None
) -> None:
    add(tenon, *range(BY_NAME))
    assert rows_read(tenon, lake, key) == BY_NAME
    assert list(position(lake)["files"]) == [name(number) for number in range(BY_NAME)]
    add(tenon, BY_NAME)
    assert rows_read(tenon, lake, key) == 1
    assert "files" not in position(lake)
    assert rows_read(tenon, lake, key) == 0
    assert ids(lake) == list(range(BY_NAME + 1))


@pytest.mark.parametrize(("key", "read"), [(["id"], 3), (None, 1)], ids=["upsert", "append"])
def test_a_late_file_is_read_and_a_gone_one_keeps_its_rows(
    tenon: Tenon, lake: Lake, key: list[str] | None, read: int
) -> None:
    add(tenon, *range(40), 41, 42)
    rows_read(tenon, lake, key)
    add(tenon, 40)
    (tenon.folder / "in" / name(5)).unlink()
    assert rows_read(tenon, lake, key) == read
    add(tenon, 5)
    assert rows_read(tenon, lake, key) == 0
    assert ids(lake) == list(range(43))


def test_a_renamed_file_is_read_again(tenon: Tenon, lake: Lake) -> None:
    add(tenon, *range(40))
    rows_read(tenon, lake, None)
    (tenon.folder / "in" / name(5)).rename(tenon.folder / "in/renamed.csv")
    assert rows_read(tenon, lake, None) == 1
    assert ids(lake) == sorted([*range(40), 5])


def test_a_changed_file_is_refused_under_append(tenon: Tenon, lake: Lake) -> None:
    add(tenon, *range(40))
    rows_read(tenon, lake, None)
    add(tenon, 5, depot=8)
    assert name(5) in tenon.run(spec(lake, None), REFUSED).errors
    assert lake.rows("parcel") == [(number, 7) for number in range(40)]


def test_a_file_that_changes_and_changes_back_is_upserted_each_time(
    tenon: Tenon, lake: Lake
) -> None:
    add(tenon, *range(40))
    rows_read(tenon, lake, ["id"])
    for depot in (8, 7):
        add(tenon, 37, depot=depot)
        assert rows_read(tenon, lake, ["id"]) == 3
        assert lake.rows("parcel")[37] == (37, depot)
    assert rows_read(tenon, lake, ["id"]) == 0


@in_both_modes
@pytest.mark.parametrize("kept", [3, 40], ids=["to few", "to many"])
def test_a_rollback_forgets_the_files_that_it_undoes(
    tenon: Tenon, lake: Lake, key: list[str] | None, kept: int
) -> None:
    add(tenon, *range(kept))
    rows_read(tenon, lake, key)
    earlier = lake.head("parcel")
    add(tenon, *range(kept, 50))
    rows_read(tenon, lake, key)
    lake.table("parcel").manage_snapshots().rollback_to_snapshot(earlier).commit()
    add(tenon, 49, depot=8)
    assert rows_read(tenon, lake, key) == 50 - kept
    assert rows_read(tenon, lake, key) == 0
    assert lake.rows("parcel") == [*((number, 7) for number in range(49)), (49, 8)]


def test_a_rollback_brings_back_what_a_changed_file_held(tenon: Tenon, lake: Lake) -> None:
    add(tenon, *range(40))
    rows_read(tenon, lake, ["id"])
    earlier = lake.head("parcel")
    add(tenon, 38, depot=8)
    rows_read(tenon, lake, ["id"])
    lake.table("parcel").manage_snapshots().rollback_to_snapshot(earlier).commit()
    assert rows_read(tenon, lake, ["id"]) == 2
    assert lake.rows("parcel")[38] == (38, 8)


def test_a_resync_forgets_every_file(tenon: Tenon, lake: Lake) -> None:
    add(tenon, *range(40))
    rows_read(tenon, lake, None)
    add(tenon, 5, depot=8)
    tenon.resync(spec(lake, None), "parcel")
    assert rows_read(tenon, lake, None) == 40
    assert rows_read(tenon, lake, None) == 0
    assert lake.rows("parcel") == [(number, 8 if number == 5 else 7) for number in range(40)]


def test_a_position_with_many_files_by_name_is_carried_on(tenon: Tenon, lake: Lake) -> None:
    """Earlier releases stored every name. Files that hold the same have the same hash."""
    for number in range(40):
        tenon.write(f"in/{name(number)}", "id,depot_id\n1,7\n")
        if number == 0:
            rows_read(tenon, lake, None)
    stored = position(lake)
    stored["files"] = {name(number): stored["files"][name(0)] for number in range(40)}
    path = metadata.path(lake)
    document = json.loads(path.read_text())
    for holder in (document["properties"], *(each["summary"] for each in document["snapshots"])):
        holder[POSITION] = json.dumps(stored)
    path.write_text(json.dumps(document))

    assert rows_read(tenon, lake, None) == 0
    add(tenon, 40)
    assert rows_read(tenon, lake, None) == 1
    assert len(lake.table("parcel").properties[POSITION]) < 1024
    assert rows_read(tenon, lake, None) == 0
    add(tenon, 5)
    assert name(5) in tenon.run(spec(lake, None), REFUSED).errors
    assert ids(lake) == [1, 40]


def test_a_rollback_across_a_resync_appends_nothing_twice(tenon: Tenon, lake: Lake) -> None:
    add(tenon, *range(40))
    rows_read(tenon, lake, None)
    earlier = lake.head("parcel")
    add(tenon, 5, depot=8)
    tenon.resync(spec(lake, None), "parcel")
    rows_read(tenon, lake, None)
    lake.table("parcel").manage_snapshots().rollback_to_snapshot(earlier).commit()
    tenon.run(spec(lake, None), REFUSED)
    assert ids(lake) == list(range(40))
