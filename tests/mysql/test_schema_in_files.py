"""Schema changes when the target is numbered parts or standard output."""

import pytest

from support.database import Database
from support.process import FAILED, Tenon
from support.rows import parse_jsonl, read_file
from support.specs import OFTEN, TO_FILES, Spec


def to_file(db: Database, target: str, **sink: object) -> Spec:
    db.allow_append()
    db.create("parcel", "id INT PRIMARY KEY, a TEXT", (1, "a1"))
    sink = TO_FILES | {"commitInterval": OFTEN} | sink
    return db.pipeline(sink, db.table("parcel", target=target))


@pytest.mark.parametrize("extension", [".csv", ".parquet", ".jsonl"])
def test_each_row_in_a_part_has_the_columns_of_its_time(
    tenon: Tenon, db: Database, extension: str
) -> None:
    spec = to_file(db, f"parcels{extension}", commitInterval="1h")
    tenon.once(spec)
    db.run(
        "INSERT INTO parcel VALUES (2, 'a2')",
        "ALTER TABLE parcel ADD b VARCHAR(9) NOT NULL DEFAULT 'b'",
        "INSERT INTO parcel VALUES (3, 'a3', 'b3')",
        "ALTER TABLE parcel DROP a",
        "ALTER TABLE parcel RENAME COLUMN b TO c",
        "INSERT INTO parcel VALUES (4, 'c4')",
        "ALTER TABLE parcel ADD d TEXT",
    )
    tenon.once(spec)
    db.insert("parcel", (5, "c5", "d5"))
    tenon.once(spec)
    parts = [read_file(path) for path in sorted((tenon.folder / "out").glob("parcels-*"))]
    assert all(parts)
    assert [record | {"id": int(record["id"])} for part in parts for record in part] == [
        {"id": number, "_op": "insert"} | {name: f"{name}{number}" for name in names}
        for number, names in enumerate(["a", "a", "ab", "c", "cd"], start=1)
    ]


def test_json_on_standard_output_follows_a_change(tenon: Tenon, db: Database) -> None:
    run = tenon.follow(to_file(db, "-"))
    run.wait_until(lambda: "a1" in run.stdout, "the copy")
    db.run("ALTER TABLE parcel RENAME COLUMN a TO b", "INSERT INTO parcel VALUES (2, 'b2')")
    run.wait_until(lambda: "b2" in run.stdout, "the new row")
    assert parse_jsonl(run.stop().stdout) == [
        {"id": 1, "a": "a1", "_op": "insert"},
        {"id": 2, "b": "b2", "_op": "insert"},
    ]


def test_csv_on_standard_output_stops_at_a_change(tenon: Tenon, db: Database) -> None:
    run = tenon.follow(to_file(db, "-", format="csv"))
    run.wait_until(lambda: "a1" in run.stdout, "the copy")
    db.run("ALTER TABLE parcel ADD b TEXT", "INSERT INTO parcel VALUES (2, 'a2', 'b2')")
    assert "columns" in run.finish(FAILED).errors
    assert run.stdout == "id,a,_op\n1,a1,insert\n"
