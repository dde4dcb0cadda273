"""Times that are finer than a microsecond are cut and counted, except in a key."""

from datetime import UTC, datetime, time

import pyarrow as pa
import pytest

from support.envelopes import LONG, SET_ASIDE, Captured, dead_letters, kind
from support.lake import Lake
from support.parquet import parquet
from support.process import FAILED, Tenon
from support.rows import jsonl, pick, read_file
from support.specs import Spec, from_files, step, table

CUT = r"(\d+) times? cut to microseconds"
NANOS = [1930381200_123456_789, -1, 1930381200_000001_000]
TEXTS = [
    "2031-03-04T09:00:00.123456789",
    "1969-12-31T23:59:59.999999999",
    "2031-03-04T09:00:00.000001000",
]
MOMENTS = [
    datetime(2031, 3, 4, 9, 0, 0, 123456),
    datetime(1969, 12, 31, 23, 59, 59, 999999),
    datetime(2031, 3, 4, 9, 0, 0, 1),
]
"""The last loses nothing."""

SEEN = pa.table({"seen": pa.array(NANOS, pa.timestamp("ns"))})
CONNECT = Captured({"id": LONG, "seen": kind("int64", "io.debezium.time.NanoTimestamp")})
AS_TEXT = {"seen": "timestamp"}
INPUTS: dict[str, tuple[str | bytes, Spec | None]] = {
    "text.csv": ("\n".join(["seen", *TEXTS]), AS_TEXT),
    "text.jsonl": (jsonl(*({"seen": text} for text in TEXTS)), AS_TEXT),
    "count.jsonl": (
        jsonl(*({"seen": count} for count in NANOS)),
        {"seen": {"type": "timestamp", "format": "epochNanos"}},
    ),
    "connect.jsonl": (jsonl(*(CONNECT.plain(id=1, seen=count)[1] for count in NANOS)), None),
    "nanos.parquet": (parquet(SEEN), None),
    "int96.parquet": (
        parquet(SEEN, use_deprecated_int96_timestamps=True, store_schema=False),
        None,
    ),
}


@pytest.mark.parametrize("name", INPUTS)
def test_a_fine_time_is_cut_towards_the_past_and_counted(tenon: Tenon, name: str) -> None:
    content, columns = INPUTS[name]
    tenon.write(f"in/{name}", content)
    run = tenon.run(from_files(table(name, "scans.parquet", columns=columns)))
    assert [row["seen"] for row in read_file(tenon.folder / "out/scans.parquet")] == MOMENTS
    assert run.number(CUT) == 2


@pytest.mark.parametrize("name", INPUTS)
def test_a_fine_time_in_a_key_is_refused_since_two_keys_could_become_one(
    tenon: Tenon, lake: Lake, name: str
) -> None:
    content, columns = INPUTS[name]
    tenon.write(f"in/{name}", content)
    spec = from_files(table(name, "scan", columns=columns, primaryKey=["seen"]), sink=lake.sink)
    errors = tenon.run(spec, FAILED).errors
    assert "seen" in errors
    assert "microsecond" in errors
    if not name.endswith(".parquet"):
        tenon.run(spec | SET_ASIDE)
        assert (lake.rows("scan", "seen"), len(dead_letters(tenon))) == ([(MOMENTS[2],)], 2)


def test_zoned_times_and_times_of_day_are_cut_inside_other_types_too(tenon: Tenon) -> None:
    zoned, clock = "2031-03-04T14:30:00.123456789+05:30", "23:59:59.999999999"
    record = {"sent": zoned, "opens": clock, "scans": [{"at": zoned, "opens": clock}, None]}
    tenon.write("in/scans.jsonl", jsonl(record))
    scans = "list<struct<at: timestamptz, opens: time>>"
    columns = {"sent": "timestamptz", "opens": "time", "scans": scans}
    scan = pa.struct({"at": pa.timestamp("ns", "UTC"), "opens": pa.time64("ns")})
    counts = {"at": NANOS[0], "opens": 86_400 * 10**9 - 1}
    content = pa.table(
        [[counts["at"]], [counts["opens"]], [[counts, None]]],
        schema=pa.schema({"sent": scan[0].type, "opens": scan[1].type, "scans": pa.list_(scan)}),
    )
    tenon.write("in/scans.parquet", parquet(content))

    sent = MOMENTS[0].replace(tzinfo=UTC)
    expected = {"sent": sent, "opens": time.max, "scans": [{"at": sent, "opens": time.max}, None]}
    for name, declared in {"scans.jsonl": columns, "scans.parquet": None}.items():
        run = tenon.run(from_files(table(name, "scans.parquet", columns=declared)))
        assert read_file(tenon.folder / "out/scans.parquet") == [expected], name
        assert run.number(CUT) == 4, name


def test_a_fine_time_in_a_reference_is_cut(tenon: Tenon) -> None:
    tenon.write("depots.parquet", parquet(SEEN.append_column("id", [[7, 8, 9]])))
    tenon.write("in/parcels.csv", "depot_id\n7\n8\n9\n")
    depots = step("depots.parquet", select=["seen"])
    tenon.run(from_files(table("parcels.csv", "parcels.parquet", depots)))
    found = pick(read_file(tenon.folder / "out/parcels.parquet"), "depot.seen")
    assert found == [(moment,) for moment in MOMENTS]
