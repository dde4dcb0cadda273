"""A date that no calendar has is a bad record, unless the spec says what to make of it."""

import json
import re
from datetime import date

import pytest

from support.database import MARIADB, MYSQL, Database, on
from support.lake import Lake
from support.mirror import assert_mirrors
from support.process import FAILED, Tenon
from support.rows import parse_jsonl
from support.specs import Spec, step

GOOD, UNFIT = date(1987, 5, 6), "1987-05-00"
AS_TEXT: Spec = {"born": "string"}
AS_NULL: Spec = {"born": {"unfit": "null"}}
DEAD_LETTERS: Spec = {"deadLetter": {"uri": "rejected.jsonl"}}
TEXTS = "SELECT id, CAST(born AS CHAR) FROM person"


@pytest.fixture(autouse=True)
def people(db: Database) -> None:
    db.allow_append()
    db.run("SET sql_mode = ALLOW_INVALID_DATES, time_zone = '+00:00'")
    db.create("person", "id INT PRIMARY KEY, born DATE NOT NULL", (1, GOOD))


def of_people(db: Database, lake: Lake, **settings: object) -> Spec:
    return db.pipeline(lake.sink, db.table("person", **settings))


def assert_stops(tenon: Tenon, spec: Spec) -> None:
    for _ in range(2):
        errors = tenon.once(spec, FAILED).errors
        assert "born" in errors
        assert "columns" in errors


@pytest.mark.parametrize(
    ("db", "kind", "value"),
    [
        (MYSQL, "DATE", UNFIT),
        (MYSQL, "DATETIME(3)", "1987-02-30 10:00:00"),
        (MARIADB, "DATETIME", "1987-00-06 10:00:00"),
    ],
    indirect=["db"],
)
def test_it_stops_the_log_and_the_copy_and_names_the_column_and_the_fix(
    tenon: Tenon, db: Database, lake: Lake, kind: str, value: str
) -> None:
    db.run(f"ALTER TABLE person MODIFY born {kind} NOT NULL")
    spec = of_people(db, lake)
    tenon.once(spec)
    db.insert("person", (2, value))
    assert_stops(tenon, spec)
    assert lake.rows("person", "id") == [(1,)]
    assert_stops(tenon, of_people(db, lake, target="afresh"))
    assert not lake.has("afresh") or (2,) not in lake.rows("afresh", "id")


@on(MYSQL, MARIADB)
@pytest.mark.parametrize("mode", ["upsert", "append"])
def test_a_dead_letter_has_the_row_as_json(
    tenon: Tenon, db: Database, lake: Lake, mode: str
) -> None:
    spec = of_people(db, lake, writeMode=mode) | DEAD_LETTERS
    for first in (2, 4):
        db.insert("person", (first, UNFIT), (first + 1, GOOD))
        tenon.once(spec)
    lake.assert_rows("person", [(1, GOOD), (3, GOOD), (5, GOOD)], "id", "born")
    letters = parse_jsonl((tenon.folder / "rejected.jsonl").read_text())
    rows = [json.loads(letter["record"]) for letter in letters]
    assert [(row["id"], row["born"]) for row in rows] == [(2, UNFIT), (4, UNFIT)]
    assert all("born" in letter["error"] for letter in letters)


def test_such_a_row_can_be_deleted_or_corrected_in_an_upsert(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    db.insert("person", (2, UNFIT), (3, UNFIT))
    tenon.once(of_people(db, lake) | DEAD_LETTERS)
    db.run("DELETE FROM person WHERE id = 2", f"UPDATE person SET born = '{GOOD}'")
    tenon.once(of_people(db, lake))
    assert_mirrors(lake, db, "person")


@on(MYSQL, MARIADB)
def test_as_a_string_it_is_the_servers_text_in_the_copy_and_the_log(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    kinds = {"a": "DATE", "b": "DATETIME", "c": "DATETIME(3)", "d": "TIMESTAMP(6) NULL"}
    db.create("sample", ", ".join(["id INT PRIMARY KEY", *map(" ".join, kinds.items())]))
    spec = db.pipeline(lake.sink, db.table("sample", columns=dict.fromkeys(kinds, "string")))
    for first in (0, 3):
        db.insert(
            "sample",
            (
                first,
                UNFIT,
                "1987-00-06 10:00:00",
                "1987-02-30 10:00:00.5",
                "1987-05-06 10:00:00.25",
            ),
            (first + 1, "0042-05-06", *["2031-03-04 09:00:00"] * 3),
            (first + 2, *[None] * 4),
        )
        tenon.once(spec)
    texts = ", ".join(f"CAST({name} AS CHAR)" for name in kinds)
    lake.assert_rows("sample", db.rows(f"SELECT id, {texts} FROM sample"))


@pytest.mark.parametrize("mode", ["upsert", "append"])
def test_making_it_a_string_gets_a_stopped_target_going_with_no_resync(
    tenon: Tenon, db: Database, lake: Lake, mode: str
) -> None:
    tenon.once(of_people(db, lake, writeMode=mode))
    db.insert("person", (2, UNFIT))
    tenon.once(of_people(db, lake, writeMode=mode), FAILED)
    tenon.once(of_people(db, lake, writeMode=mode, columns=AS_TEXT))
    if mode == "upsert":
        lake.assert_rows("person", db.rows(TEXTS))
    else:
        [old] = (name for name in lake.types("person") if re.fullmatch(r"born_dropped_\d+", name))
        lake.assert_rows("person", [(1, GOOD, None), (2, None, UNFIT)], "id", old, "born")


@on(MYSQL, MARIADB)
def test_where_the_spec_asks_for_null_it_is_null_and_counted(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    spec = of_people(db, lake, columns=AS_NULL)
    for first in (2, 4):
        db.insert("person", (first, UNFIT), (first + 1, "1987-02-30"))
        assert tenon.once(spec).number(r"(\d+) unfit values") == 2
    lake.assert_rows("person", [(1, GOOD), *((number, None) for number in range(2, 6))])


def joined_to(db: Database, lake: Lake, source: Spec, target: str = "parcel") -> Spec:
    person = step(source, table="person", on={"id": "id"}, select=["born"])
    return db.pipeline(lake.sink, db.table("parcel", person, target=target))


@pytest.mark.parametrize(
    ("columns", "expected"),
    [(AS_TEXT, [str(GOOD), UNFIT, UNFIT]), (AS_NULL, [GOOD, None, None])],
    ids=["string", "null"],
)
def test_a_followed_table_stops_alike_and_takes_the_same_columns(
    tenon: Tenon, db: Database, lake: Lake, columns: Spec, expected: list[object]
) -> None:
    db.create_parcels((1, 0))
    plain = joined_to(db, lake, {"follow": "person"}, "plain")
    tenon.once(plain)
    db.insert("person", (2, UNFIT))
    db.insert("parcel", (2, 0))
    assert_stops(tenon, plain)

    spec = joined_to(db, lake, {"follow": "person", "columns": columns})
    tenon.once(spec)
    db.insert("person", (3, UNFIT))
    db.insert("parcel", (3, 0))
    tenon.once(spec)
    lake.assert_rows("parcel", list(enumerate(expected, 1)), "id", "person.born")


@on(MYSQL, MARIADB)
def test_a_query_reference_fails_and_names_the_column(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    db.create_parcels((1, 0))
    db.insert("person", (2, UNFIT))
    spec = joined_to(db, lake, db.reference("SELECT * FROM person"))
    assert "born" in tenon.once(spec, FAILED).errors
