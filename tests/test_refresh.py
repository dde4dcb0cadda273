"""A running pipeline follows its reference, and keeps the last good image when a refresh fails."""

import itertools
import os

import pytest

from support.database import Database
from support.lake import Lake
from support.process import FAILED, Run, Tenon
from support.specs import OFTEN, ZONE, Spec, step
from support.wait import repeating
from testbed import Postgres

REFRESH_FAILED = "reference depot: refresh failed"


class Pipeline:
    """A run whose reference is refreshed often, and which can be asked what it holds."""

    run: Run

    def __init__(self, tenon: Tenon, db: Database, lake: Lake) -> None:
        self._tenon, self._db, self._lake = tenon, db, lake
        self._ids = itertools.count(1)

    def start(self, reference: Spec | str, **settings: object) -> Run:
        self._db.create_parcels()
        table = self._db.table("parcel", step(reference, refresh=OFTEN, **settings))
        self.run = self._tenon.follow(self._db.pipeline(self._lake.sink, table))
        self.run.wait_for_log("reference depot: loaded")
        return self.run

    def zone_of(self, depot: int) -> str | None:
        """Sends a new parcel through the join."""
        parcel = next(self._ids)
        self._db.insert("parcel", (parcel, depot))
        self.run.wait_for(lambda: len(self._lake.records("parcel")), parcel)
        zone: str | None = self._lake.rows("parcel", "id", ZONE)[-1][1]
        return zone

    def wait_for_zone(self, depot: int, zone: str | None) -> None:
        self.run.wait_for(lambda: self.zone_of(depot), zone)


@pytest.fixture
def pipeline(tenon: Tenon, db: Database, lake: Lake) -> Pipeline:
    return Pipeline(tenon, db, lake)


def test_a_folder_is_listed_again_at_each_refresh(tenon: Tenon, pipeline: Pipeline) -> None:
    first = tenon.write("depots/zone=north/a.csv", "id\n7\n")
    pipeline.start("depots")
    second = tenon.write("depots/zone=south/a.csv", "id\n8\n")
    pipeline.wait_for_zone(8, "south")
    # Neither of these changes a file's size or time.
    second.parent.rename(tenon.folder / "depots/zone=east")
    pipeline.wait_for_zone(8, "east")
    first.unlink()
    pipeline.wait_for_zone(7, None)


def test_a_torn_or_emptied_file_leaves_the_old_image_in_place(
    tenon: Tenon, pipeline: Pipeline
) -> None:
    tenon.write("depots.csv", "id,zone\n7,north\n")
    run = pipeline.start("depots.csv", minRows=1)
    tenon.write("depots.csv", 'id,zone\n7,"nor')
    run.wait_for_log(REFRESH_FAILED)
    assert pipeline.zone_of(7) == "north"

    tenon.write("depots.csv", "id,zone\n")
    run.wait_for_log("minRows")
    assert pipeline.zone_of(7) == "north"

    tenon.write("depots.csv", "id,zone\n7,south\n")
    pipeline.wait_for_zone(7, "south")
    failures = run.stop().number(r"(\d+) failed refresh")
    assert failures == run.stderr.count(REFRESH_FAILED) >= 2


@pytest.mark.parametrize(
    "content",
    ["id,zone\n7,south\n7,east\n", "id,area\n7,south\n", None],
    ids=["duplicate key", "column gone", "file gone"],
)
def test_an_unusable_file_leaves_the_old_image_in_place(
    tenon: Tenon, pipeline: Pipeline, content: str | None
) -> None:
    path = tenon.write("depots.csv", "id,zone\n7,north\n")
    run = pipeline.start("depots.csv")
    if content:
        tenon.write("depots.csv", content)
    else:
        path.unlink()
    run.wait_for_log(REFRESH_FAILED)
    assert pipeline.zone_of(7) == "north"
    run.stop()


def test_a_key_removed_from_a_file_misses(tenon: Tenon, pipeline: Pipeline) -> None:
    tenon.write("depots.csv", "id,zone\n7,north\n8,south\n")
    pipeline.start("depots.csv")
    assert pipeline.zone_of(8) == "south"
    tenon.write("depots.csv", "id,zone\n7,north\n")
    pipeline.wait_for_zone(8, None)
    assert pipeline.zone_of(7) == "north"


def test_a_key_deleted_from_a_table_misses_and_landed_rows_stay_as_they_were(
    db: Database, lake: Lake, pipeline: Pipeline
) -> None:
    db.create_depots((7, "north"), (8, "south"))
    pipeline.start(db.reference())
    assert pipeline.zone_of(8) == "south"
    db.run("DELETE FROM depot WHERE id = 8")
    pipeline.wait_for_zone(8, None)
    assert pipeline.zone_of(7) == "north"
    assert lake.rows("parcel")[0] == (1, 8, "south")


def test_refreshes_resume_when_postgres_comes_back(
    pipeline: Pipeline, postgres: Postgres, pg_database: str
) -> None:
    postgres.execute("CREATE TABLE depot AS SELECT 7 AS id, text 'north' AS zone", pg_database)
    run = pipeline.start({"uri": postgres.uri(pg_database), "query": "SELECT * FROM depot"})
    postgres.stop()
    try:
        run.wait_for_log(REFRESH_FAILED, 2)
        assert pipeline.zone_of(7) == "north"
    finally:
        postgres.start()
    postgres.execute("UPDATE depot SET zone = 'south'", pg_database)
    pipeline.wait_for_zone(7, "south")
    run.stop()


def test_refreshes_resume_when_mysql_lets_the_user_back_in(
    db: Database, pipeline: Pipeline
) -> None:
    with Database(db.server) as other:
        other.create_depots((7, "north"))
        run = pipeline.start(other.reference())
        other.run(f"ALTER USER {other.user} ACCOUNT LOCK")
        other.kill_connections()
        run.wait_for_log(REFRESH_FAILED, 2)
        other.run("UPDATE depot SET zone = 'south'")
        assert pipeline.zone_of(7) == "north"
        other.run(f"ALTER USER {other.user} ACCOUNT UNLOCK")
        pipeline.wait_for_zone(7, "south")
        run.stop()


def test_a_link_swapped_to_a_file_of_equal_size_and_time_is_noticed(
    tenon: Tenon, pipeline: Pipeline
) -> None:
    for zone in ("north", "south"):
        path = tenon.write(f"{zone}.csv", f"id,zone\n7,{zone}\n")
        os.utime(path, (1_000_000_000, 1_000_000_000))
        path.with_suffix(".link").symlink_to(path)
    (tenon.folder / "north.link").replace(tenon.folder / "depots.csv")
    pipeline.start("depots.csv")
    assert pipeline.zone_of(7) == "north"
    (tenon.folder / "south.link").replace(tenon.folder / "depots.csv")
    pipeline.wait_for_zone(7, "south")


def test_a_refresh_that_passes_max_rows_stops_the_run(db: Database, pipeline: Pipeline) -> None:
    db.create_depots((7, "north"))
    run = pipeline.start(db.reference(), maxRows=1)
    db.insert("depot", (8, "south"))
    assert "maxRows" in run.finish(FAILED).errors


def test_a_file_that_is_still_growing_is_not_taken(tenon: Tenon, pipeline: Pipeline) -> None:
    path = tenon.write("depots.csv", "id,zone\n7,north\n")
    run = pipeline.start("depots.csv")
    ids = itertools.count(100)
    with path.open("w", buffering=1) as file:
        file.write("id,zone\n")
        with repeating(lambda: file.write(f"{next(ids)},other\n"), 0.02):
            run.wait_for_log("is being written")
            assert pipeline.zone_of(7) == "north"
        file.write("7,south\n")
    pipeline.wait_for_zone(7, "south")
