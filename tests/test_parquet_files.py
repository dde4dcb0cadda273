"""Parquet as other writers leave it, and as a bad disk does."""

from datetime import datetime
from decimal import Decimal

import duckdb
import pyarrow as pa
import pytest

from iceberg.memory import MIB, measured
from support.lake import Lake
from support.parquet import (
    CHUNK,
    CHUNK_BYTES,
    GROUP,
    LENGTH,
    MAGIC,
    ROWS,
    Thrift,
    footer_start,
    in_first_page,
    in_footer,
    parquet,
)
from support.process import FAILED, REFUSED, Tenon
from support.rows import Record, pick, read_file
from support.specs import ZONE, from_files, step, table

IDS = pa.table({"id": range(1000, 1100)})
COPY = from_files(table("parcels.parquet", "parcels.jsonl"))
HUGE = 2**31 - 1


def copied(tenon: Tenon, content: bytes) -> list[Record]:
    tenon.write("in/parcels.parquet", content)
    tenon.run(COPY)
    return read_file(tenon.folder / "out/parcels.jsonl")


@pytest.mark.parametrize("count", [0, 7, 2**40])
def test_the_row_groups_say_how_many_rows_a_file_has(tenon: Tenon, count: int) -> None:
    content = in_footer(parquet(IDS, row_group_size=40), ROWS, count)
    assert copied(tenon, content) == IDS.to_pylist()


def test_the_row_groups_say_so_in_a_reference_too(tenon: Tenon) -> None:
    depots = parquet(pa.table({"id": [7, 8], "zone": ["north", "south"]}))
    tenon.write("depots.parquet", in_footer(depots, ROWS, 0))
    run = tenon.run(
        from_files(table("-", "-", step("depots.parquet")), uri="."), stdin='{"depot_id":8}\n'
    )
    assert f'"{ZONE}":"south"' in run.stdout


def test_an_enum_and_a_decimal_of_over_38_digits_are_text(tenon: Tenon, lake: Lake) -> None:
    wide = f"-{10**45}.01"
    content = pa.table({"size": ["XL"], "sum": pa.array([Decimal(wide)], pa.decimal256(50, 2))})
    data = parquet(content, store_schema=False)
    # pyarrow writes no enums, so these are the converted and the logical type of each.
    string, enum = b"\x25\x00\x4c\x1c\x00", b"\x25\x08\x4c\x4c\x00"
    assert data.count(string) == 1
    tenon.write("in/parcels.parquet", data.replace(string, enum))
    tenon.run(from_files(table("parcels.parquet", "parcel"), sink=lake.sink))
    assert lake.types("parcel") == {"size": "string", "sum": "string"}
    assert lake.rows("parcel") == [("XL", wide)]


def test_an_interval_keeps_its_months(tenon: Tenon) -> None:
    path = tenon.write("in/parcels.parquet", b"")
    duckdb.execute(f"COPY (SELECT INTERVAL '14 months 3 days 4 hours' AS span) TO '{path}'")
    assert copied(tenon, path.read_bytes()) == [{"span": "P1Y2M3DT4H"}]


def test_members_that_are_required_unnamed_or_never_filled_reach_iceberg(
    tenon: Tenon, lake: Lake
) -> None:
    required = pa.list_(pa.field("element", pa.int16(), nullable=False))
    content = {"stops": pa.array([[1]], required), "marks": [[]], "box": [{"": 2, "lid": None}]}
    tenon.write("in/parcels.parquet", parquet(pa.table(content)))
    tenon.run(from_files(table("parcels.parquet", "parcel"), sink=lake.sink))
    assert lake.rows("parcel") == [([1], [], {"column1": 2, "lid": None})]


def test_sparks_timestamps_are_read_in_every_year(tenon: Tenon) -> None:
    moments = [datetime.min, datetime(1969, 12, 31, 23, 59, 59, 1), datetime.max, None]
    content = pa.table({"seen": moments, "scans": [[{"at": moment}] for moment in moments]})
    options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    tenon.write("in/parcels.parquet", parquet(content, **options))
    run = tenon.run(from_files(table("parcels.parquet", "parcels.parquet")))
    assert read_file(tenon.folder / "out/parcels.parquet") == content.to_pylist()
    assert "cut to microseconds" not in run.stderr


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("dictionary", [False, True], ids=["plain", "dictionary"])
def test_a_flipped_bit_in_a_page_with_a_checksum_stops_the_run(
    tenon: Tenon, version: str, dictionary: bool
) -> None:
    options = {"data_page_version": version, "use_dictionary": dictionary}
    data = parquet(IDS, write_page_checksum=True, compression="none", **options)
    assert copied(tenon, data) == IDS.to_pylist()

    good, bad = (number.to_bytes(8, "little") for number in (1050, 1050 ^ 4096))
    assert data.count(good) == 1
    tenon.write("in/parcels.parquet", data.replace(good, bad))
    errors = tenon.run(COPY, FAILED).errors
    assert "parcels.parquet" in errors
    assert "damaged" in errors
    assert read_file(tenon.folder / "out/parcels.jsonl") == IDS.to_pylist()


def damaged() -> dict[str, bytes]:
    notes = pa.table({"note": [f"note {n}" for n in range(100)]})
    dictionary = parquet(notes)
    plain = parquet(notes, use_dictionary=False, data_page_version="1.0")
    second = parquet(notes, use_dictionary=False, data_page_version="2.0", compression="zstd")
    fixed = parquet(pa.table({"seal": pa.array([b"abc", None], pa.binary(3))}), store_schema=False)
    return {
        "footer length": plain[:-8] + HUGE.to_bytes(4, "little") + MAGIC,
        "schema elements": in_footer(plain, (2, LENGTH), HUGE),
        "children": in_footer(plain, (2, 0, 5), HUGE),
        "name length": in_footer(plain, (2, 1, 4, LENGTH), HUGE),
        "value length": in_footer(fixed, (2, 1, 2), 2**30),
        "row groups": in_footer(plain, (4, LENGTH), HUGE),
        "column chunks": in_footer(plain, (*GROUP, 1, LENGTH), HUGE),
        "too many rows": in_footer(plain, (*GROUP, 3), 2**40),
        "no rows": in_footer(plain, (*GROUP, 3), 0),
        "too few rows": in_footer(plain, (*GROUP, 3), 7),
        "negative rows": in_footer(plain, (*GROUP, 3), -1),
        "chunk length": in_footer(plain, CHUNK_BYTES, 2**40),
        "negative chunk length": in_footer(plain, CHUNK_BYTES, -5),
        "chunk offset": in_footer(plain, (*CHUNK, 9), 2**40),
        "page length": in_first_page(plain, (3,), HUGE),
        "unpacked page length": in_first_page(plain, (2,), HUGE),
        "unpacked page length in zstd": in_first_page(second, (2,), HUGE),
        "page values": in_first_page(plain, (5, 1), HUGE),
        "level length": in_first_page(second, (8, 5), HUGE),
        "dictionary values": in_first_page(dictionary, (7, 1), HUGE),
    }


DAMAGED = damaged()


@pytest.mark.parametrize("case", DAMAGED)
def test_a_damaged_length_is_refused_in_little_memory(tenon: Tenon, case: str) -> None:
    tenon.write("in/parcels.parquet", DAMAGED[case])
    run, peak = measured(tenon, "run", COPY, status=REFUSED)
    assert "parcels.parquet" in run.errors
    assert "damaged" in run.errors
    assert peak < 150 * MIB
    assert not (tenon.folder / "out/parcels.jsonl").exists()


def test_a_page_that_packs_very_well_is_not_taken_for_damage(tenon: Tenon) -> None:
    note = "a" * 20 * MIB
    data = parquet(pa.table({"note": [note]}), compression="zstd", use_dictionary=False)
    assert Thrift(data, footer_start(data)).get(CHUNK_BYTES) < len(note) / 10_000
    assert pick(copied(tenon, data), "note") == [(note,)]
