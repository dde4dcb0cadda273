"""With no setting, Tenon's snapshots last a day, and those of others as the table spec says."""

import pytest

from support.lake import Lake

from . import metadata
from .feed import Feed, parcels
from .java import Java
from .metadata import DAY, HOUR
from .retention import COUNT


def kept(lake: Lake) -> list[int]:
    return list(metadata.snapshots(metadata.read(lake)))


@pytest.mark.parametrize(
    ("old", "young", "maintenance", "expected"),
    [
        pytest.param(30, 150, {}, 151, id="a day"),
        pytest.param(150, 30, {}, 100, id="at least 100"),
        pytest.param(1, 2300, {}, 2000, id="at most 2000"),
        pytest.param(250, 2300, {"keepFor": "24h"}, 2301, id="any number under keepFor"),
    ],
)
def test_tenons_snapshots_stay_for_a_day_within_limits_on_their_number(
    feed: Feed, lake: Lake, old: int, young: int, maintenance: object, expected: int
) -> None:
    feed.sink["maintenance"] = maintenance
    feed.commit(*parcels([0]))
    metadata.repeat_head(lake, old - 1)
    metadata.let_pass(lake, 3 * HOUR)
    metadata.repeat_head(lake, young)
    metadata.let_pass(lake, 23 * HOUR)
    before = kept(lake)
    feed.commit(*parcels([1]))
    assert kept(lake)[:-1] == before[1 - expected :]
    assert lake.duckdb_rows("parcel") == feed.rows


def test_a_staged_snapshot_stays_five_days_and_a_branch_keeps_its_count(
    feed: Feed, lake: Lake, java: Java
) -> None:
    feed.sink["maintenance"] = {"deleteAfter": "0s"}
    feed.rewrite(1)
    first = lake.head("parcel")
    refs = lake.table("parcel").manage_snapshots()
    refs.create_branch(first, "audit", min_snapshots_to_keep=5).commit()
    for key in range(10, 16):
        java.append(*parcels([key]), branch="audit")
    java.append(*parcels([20]), staged=True)
    theirs = {key: java.rows(snapshot=key) for key in kept(lake)[1:]}
    feed.rewrite(1)
    metadata.repeat_head(lake, 120)

    for days, staying in [(4, list(theirs)), (2, list(theirs)[1:6])]:
        metadata.let_pass(lake, days * DAY)
        feed.rewrite(1)
        assert kept(lake)[:-100] == staying
        assert all(java.rows(snapshot=key) == theirs[key] for key in staying)


def test_the_tables_least_number_of_snapshots_is_no_upper_limit(feed: Feed, lake: Lake) -> None:
    feed.rewrite(1)
    lake.set_properties("parcel", {COUNT: 1})
    feed.rewrite(7)
    assert len(kept(lake)) == 8


def test_keeping_few_of_tenons_snapshots_does_not_shorten_the_life_of_anothers(
    feed: Feed, lake: Lake, java: Java
) -> None:
    feed.rewrite(1)
    lake.set_properties("parcel", {COUNT: 10})
    java.append(*parcels([9]))
    theirs = lake.head("parcel")
    metadata.let_pass(lake, 6 * DAY)
    feed.sink["maintenance"] = {"keepSnapshots": 1, "compact": False}
    feed.rewrite(4)
    assert theirs in kept(lake)


def test_a_short_lived_branch_does_not_take_a_snapshot_that_a_gap_has_cut_off_from_main(
    feed: Feed, lake: Lake, java: Java
) -> None:
    feed.rewrite(1)
    java.append(*parcels([9]))
    theirs = lake.head("parcel")
    java.do("branch", name="audit", snapshot=theirs)
    java.append(*parcels([10]), branch="audit")
    with metadata.edited(lake) as document:
        document["refs"]["audit"]["max-snapshot-age-ms"] = HOUR
    metadata.let_pass(lake, 2 * DAY)
    feed.sink["maintenance"] = {"keepSnapshots": 1, "compact": False}
    feed.rewrite(4)
    assert theirs in kept(lake)
