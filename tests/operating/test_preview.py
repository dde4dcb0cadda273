"""`tenon preview` shows rows, hit rates and why keys miss, and changes nothing."""

import pytest

from support.database import Database
from support.lake import Lake
from support.postgres import PgDatabase
from support.process import FAILED, Tenon
from support.specs import PARCEL_COLUMNS, Spec, from_files, step, table
from testbed import Postgres


def test_it_shows_rows_and_the_hit_rate_and_writes_nothing(tenon: Tenon, parcels: Spec) -> None:
    shown = tenon.preview(parcels, "-n", "2").stdout
    assert "4 changes sampled" in shown
    assert (shown.count("north"), shown.count("south")) == (1, 1)
    assert "depot: 75.0% hit, 3 of 4\n  missed `99`\n" in shown
    assert not tenon.files()


def test_it_reads_a_followed_table_as_it_is_now(tenon: Tenon, db: Database, parcels: Spec) -> None:
    db.allow_append()
    parcels["tables"][0]["enrich"] = [step({"follow": f"{db.name}.depot"}, joinType="inner")]
    shown = tenon.preview(parcels).stdout
    assert "75.0% hit, 3 of 4, 1 dropped" in shown
    assert shown.count("north") == 2


def test_it_creates_no_slot_or_publication(tenon: Tenon, postgres: Postgres, lake: Lake) -> None:
    with PgDatabase(postgres) as pg:
        pg.create_depots((7, "north"))
        pg.create_parcels(*((n, 7) for n in range(3000)))
        pg.allow_publishing()
        shown = tenon.preview(pg.pipeline(lake.sink, pg.table("parcel", step(pg.reference()))))
        assert "100.0% hit, 1000 of 1000" in shown.stdout
        assert (pg.slots, pg.query("SELECT * FROM pg_publication")) == ({}, [])


@pytest.mark.parametrize(
    ("event", "reference", "columns", "cause"),
    [
        ('"ÄB"', "äb", None, "missed `ÄB`: the reference has `äb`, in another case"),
        ('"ab "', "ab", None, "missed `ab `: the reference has `ab`, with other padding"),
        ('"Ab"', '" aB"', None, "has ` aB`, in another case and with other padding"),
        ("41", "041", None, "missed `41`: the reference has `041`, and they are compared as text"),
        ('"41x"', "41", {"id": "long", "zone": "string"}, "it is not of the key's type, long"),
        ("null", "41", None, "missed with a null or absent key (2 times)\n"),
        ('"ab"', "ac", None, "missed `ab` (2 times)\n"),
    ],
)
def test_it_names_the_likely_cause_of_a_miss(
    tenon: Tenon, event: str, reference: str, columns: Spec | None, cause: str
) -> None:
    tenon.write("in/parcel.jsonl", f'{{"depot_id":{event}}}\n' * (2 if "times" in cause else 1))
    tenon.write("depot.csv", f"id,zone\n{reference},north\nother,south\n".replace("other", "5"))
    depots = step({"uri": "depot.csv", "columns": columns})
    assert cause in tenon.preview(from_files(table("parcel.jsonl", "out.jsonl", depots))).stdout


def test_it_finds_the_part_of_a_key_that_differs(tenon: Tenon) -> None:
    tenon.write("in/parcel.csv", "depot_id,bay\n7,Left\n8,left\n")
    tenon.write("depot.csv", "id,bay,zone\n7,left,north\n")
    depots = step("depot.csv", on={"depot_id": "id", "bay": "bay"})
    parcel = table("parcel.csv", "out.csv", depots, columns={"depot_id": "long", "bay": "string"})
    shown = tenon.preview(from_files(parcel)).stdout
    assert 'missed `["7","Left"]`: the reference has `left`, in another case' in shown
    assert 'missed `["8","left"]`\n' in shown


def test_long_keys_that_begin_alike_are_told_apart(tenon: Tenon) -> None:
    tenon.write("in/parcel.jsonl", "".join(f'{{"depot_id":"{"x" * 200}{n}"}}\n' for n in (1, 2)))
    tenon.write("depot.csv", "id,zone\na,north\n")
    shown = tenon.preview(from_files(table("parcel.jsonl", "out.jsonl", step("depot.csv")))).stdout
    assert shown.count("missed `xxx") == 2


def test_bad_records_are_shown_and_reach_no_dead_letter(tenon: Tenon) -> None:
    tenon.write("in/parcel.csv", "id,depot_id\n1,7\nx\x1b[2J,8\n")
    before = tenon.files()
    spec = from_files(table("parcel.csv", "out.csv", columns=PARCEL_COLUMNS))
    shown = tenon.preview(spec | {"deadLetter": {"uri": "rejected.jsonl"}}).stdout
    assert "1 bad record:\n  parcel.csv, line 3" in shown
    assert "\x1b" not in shown
    assert tenon.files() == before


def test_a_reference_that_cannot_be_loaded_is_an_error(tenon: Tenon) -> None:
    tenon.write("in/parcel.csv", "id,depot_id\n1,7\n")
    tenon.write("depot.csv", "id,zone\n7,north\n7,south\n")
    spec = from_files(table("parcel.csv", "out.csv", step("depot.csv")))
    assert "duplicate key" in tenon.preview(spec, status=FAILED).errors
