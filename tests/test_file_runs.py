"""Running again: which files are read, which are written, and what a crash leaves."""

import random

import pytest

from support.database import Database
from support.lake import Lake
from support.process import FAILED, REFUSED, Tenon
from support.rows import Row, pick, read_file, read_parts
from support.specs import OFTEN, PARCEL_COLUMNS, TO_FILES, Spec, from_files, step, table
from support.workload import Workload

HEADER = "id,depot_id\n"


def into_lake(lake: Lake, **settings: object) -> Spec:
    return from_files(table("*.csv", "parcel", columns=PARCEL_COLUMNS, **settings), sink=lake.sink)


def test_relative_paths_start_at_the_spec(tenon: Tenon) -> None:
    tenon.write("data/in/parcels.csv", HEADER + "1,7\n")
    tenon.write("data/depots.csv", "id,zone\n7,north\n")
    parcels = table("parcels.csv", "lake.parcel", step("data/depots.csv"))
    tenon.run(from_files(parcels, sink={"type": "iceberg", "uri": "../lake"}, uri="./data/in"))
    Lake.embedded(tenon.folder.parent / "lake").assert_rows("parcel", [("1", "7", "north")])


def test_a_glob_reads_matching_files_in_the_order_of_their_names(tenon: Tenon) -> None:
    tenon.write("in/b.csv", HEADER + "2,7\n")
    tenon.write("in/a.csv", HEADER + "1,7")
    tenon.write("in/c.csv", "depot_id,id\n7,3\n")
    tenon.write("in/notes.txt", "not data")
    tenon.run(from_files(table("*.csv", "parcels.csv")))
    assert (tenon.folder / "out/parcels.csv").read_text() == HEADER + "1,7\n2,7\n3,7\n"


@pytest.mark.parametrize("name", ["parcels.jsonl", "parcels.parquet"])
def test_a_file_that_is_large_enough_to_pass_the_cache_is_whole(tenon: Tenon, name: str) -> None:
    noise = random.Random(1)
    rows = [(number, noise.randbytes(5000).hex()) for number in range(4000)]
    tenon.write("in/parcels.csv", "id,note\n" + "".join(f"{key},{note}\n" for key, note in rows))
    tenon.run(from_files(table("parcels.csv", name, columns={"id": "long", "note": "string"})))
    assert (tenon.folder / "out" / name).stat().st_size > 16 << 20
    assert pick(read_file(tenon.folder / "out" / name), "id", "note") == rows


def test_a_missing_input_is_named(tenon: Tenon) -> None:
    tenon.write("in/parcels.csv", HEADER)
    assert "absent.csv" in tenon.run(from_files(table("absent.csv", "out.csv")), REFUSED).errors


@pytest.mark.parametrize("extension", ["jsonl", "csv", "parquet"])
def test_a_finite_source_rewrites_its_target(tenon: Tenon, extension: str) -> None:
    spec = from_files(table("parcels.csv", f"parcels.{extension}"))
    for ids in (["1", "2"], ["1", "2"], ["3"], []):
        tenon.write("in/parcels.csv", HEADER + "".join(f"{number},7\n" for number in ids))
        tenon.run(spec)
        assert [r["id"] for r in read_file(tenon.folder / f"out/parcels.{extension}")] == ids


def test_a_failed_run_leaves_the_previous_output_alone(tenon: Tenon) -> None:
    parcels = table("parcels.csv", "parcels.csv", columns=PARCEL_COLUMNS)
    spec = from_files(parcels, sink=TO_FILES | {"commitInterval": OFTEN})
    tenon.write("in/parcels.csv", HEADER + "1,7\n")
    tenon.run(spec)
    tenon.write("in/parcels.csv", HEADER + "2,7\n" * 300_000 + "three,7\n")
    tenon.run(spec, FAILED)
    assert {path.name: path.read_text() for path in (tenon.folder / "out").iterdir()} == {
        "parcels.csv": HEADER + "1,7\n"
    }


@pytest.mark.parametrize("key", [["id"], None], ids=["upsert", "append"])
def test_a_rerun_into_iceberg_reads_only_new_files(
    tenon: Tenon, lake: Lake, key: list[str] | None
) -> None:
    spec = into_lake(lake, primaryKey=key)
    tenon.write("in/b.csv", HEADER + "1,7\n")
    tenon.run(spec)
    tenon.write("in/b.csv", HEADER + "1,7\n")
    assert "parcel: 0 read, 0 written" in tenon.run(spec).stderr
    tenon.write("in/c.csv", HEADER + "2,8\n")
    assert "parcel: 1 read, 1 written" in tenon.run(spec).stderr
    lake.assert_rows("parcel", [(1, 7), (2, 8)])


@pytest.mark.parametrize(
    ("key", "expected"),
    [(["id"], [(1, 7), (2, 8)]), (None, [(1, 7), (1, 8), (2, 8)])],
    ids=["upsert", "append"],
)
def test_a_late_file_gives_the_rows_that_one_run_over_all_files_would(
    tenon: Tenon, lake: Lake, key: list[str] | None, expected: list[Row]
) -> None:
    tenon.write("in/b.csv", HEADER + "1,7\n")
    tenon.run(into_lake(lake, primaryKey=key))
    tenon.write("in/a.csv", HEADER + "1,8\n2,8\n")
    tenon.run(into_lake(lake, primaryKey=key))
    lake.assert_rows("parcel", expected)


def test_a_changed_file_is_read_again_under_upsert(tenon: Tenon, lake: Lake) -> None:
    spec = into_lake(lake, primaryKey=["id"])
    tenon.write("in/a.csv", HEADER + "1,7\n2,7\n")
    tenon.run(spec)
    tenon.write("in/a.csv", HEADER + "1,8\n3,7\n3,9\n")
    tenon.run(spec)
    lake.assert_rows("parcel", [(1, 8), (2, 7), (3, 9)])


def test_a_changed_file_is_refused_under_append(tenon: Tenon, lake: Lake) -> None:
    tenon.write("in/monday.csv", HEADER + "1,7\n")
    tenon.run(into_lake(lake))
    tenon.write("in/monday.csv", HEADER + "1,8\n")
    assert "monday.csv" in tenon.run(into_lake(lake), REFUSED).errors
    assert lake.rows("parcel") == [(1, 7)]


def test_a_file_that_failed_halfway_is_appended_once_when_mended(tenon: Tenon, lake: Lake) -> None:
    count = 200_000
    rows = "".join(f"{number},7\n" for number in range(count))
    tenon.write("in/a.csv", HEADER + rows + "oops,7\n")
    tenon.run(into_lake(lake), FAILED)
    tenon.write("in/a.csv", HEADER + rows)
    tenon.run(into_lake(lake))
    assert lake.duckdb_rows("parcel", "id") == [(number,) for number in range(count)]


@pytest.mark.parametrize("extension", [".jsonl", ".csv", ".parquet"])
def test_an_endless_source_adds_whole_parts_with_each_change_once_across_crashes(
    tenon: Tenon, db: Database, extension: str
) -> None:
    db.allow_append()
    workload = Workload(db, seed=1, rows=50)
    parcels = db.table("parcel", target=f"parcels{extension}")
    spec = db.pipeline(TO_FILES | {"commitInterval": OFTEN}, parcels)
    out = tenon.folder / "out"

    def changes() -> list[tuple[str, int]]:
        return [(op, int(key)) for op, key in pick(read_parts(out, extension), "_op", "id")]

    tenon.once(spec)
    copied = len(workload.history)
    for _ in range(3):
        run = tenon.follow(spec)
        workload.transact(20)
        run.wait_for(lambda: len(changes()), len(workload.history))
        workload.transact(20)
        run.kill()
    published = {path: path.read_bytes() for path in out.rglob(f"[!._]*{extension}")}
    tenon.once(spec)

    history = [(op, row[0]) for op, row in workload.history]
    assert sorted(changes()[:copied]) == sorted(history[:copied])
    assert changes()[copied:] == history[copied:]
    assert len(published) > 3
    assert all(path.read_bytes() == content for path, content in published.items())
