"""Gzip and Zstandard are known by their contents."""

import gzip
import json
from collections.abc import Callable

import pytest
import zstandard

from support.process import FAILED, Tenon
from support.rows import jsonl, pick
from support.specs import ZONE, from_files, table

from .reading import DEAD_LETTERS, load, look_up, output, reading

Compress = Callable[[bytes], bytes]
PACKERS: dict[str, Compress] = {"gz": gzip.compress, "zst": zstandard.compress}
ROWS = [{"id": "7", "zone": "north"}, {"id": "8", "zone": "süd"}]
CSV = "id,zone\n7,north\n8,süd\n".encode()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("rows.csv.zst", CSV),
        ("rows.CSV.ZST", CSV),
        ("rows.csv", CSV),
        ("rows.tsv.zst", CSV.decode().replace(",", "\t").encode("utf-16")),
        ("rows.jsonl.zst", jsonl(*ROWS).encode()),
        ("rows.json.zst", json.dumps(ROWS, indent=2).encode()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_zstandard_is_read_under_any_name(tenon: Tenon, name: str, content: bytes) -> None:
    load(tenon, zstandard.compress(content), name=name)
    assert output(tenon) == ROWS


@pytest.mark.parametrize("suffix", PACKERS)
def test_files_that_were_joined_end_to_end_are_read_whole(tenon: Tenon, suffix: str) -> None:
    pack = PACKERS[suffix]
    load(tenon, pack(CSV[:12]) + pack(CSV[12:]), name=f"rows.csv.{suffix}")
    assert output(tenon) == ROWS


def test_zstandard_may_start_with_a_skippable_frame(tenon: Tenon) -> None:
    """As `pzstd` writes it."""
    frame = zstandard.compress(CSV)
    skippable = b"\x50\x2a\x4d\x18\x04\0\0\0" + len(frame).to_bytes(4, "little")
    load(tenon, skippable + frame, name="rows.csv.zst")
    assert output(tenon) == ROWS


@pytest.mark.parametrize("suffix", PACKERS)
def test_a_download_that_was_cut_short_stops_the_run(tenon: Tenon, suffix: str) -> None:
    content = PACKERS[suffix](b"id\n" + b"".join(b"%d\n" % number for number in range(50_000)))
    name = f"rows.csv.{suffix}"
    tenon.write(f"in/{name}", content[: len(content) * 9 // 10])
    assert name in tenon.run(reading(name) | DEAD_LETTERS, FAILED).errors
    assert not (tenon.folder / "out/rows.jsonl").exists()


def test_a_reference_may_be_compressed(tenon: Tenon) -> None:
    tenon.write("depots.csv.zst", zstandard.compress(CSV))
    look_up(tenon, "depots.csv.zst", 8)
    assert pick(output(tenon), ZONE) == [("süd",)]


def test_a_target_is_compressed_as_its_name_says(tenon: Tenon) -> None:
    tenon.write("in/rows.csv", CSV)
    tenon.run(from_files(table("rows.csv", "rows.csv.zst")))
    with zstandard.open(tenon.folder / "out/rows.csv.zst") as written:
        assert written.read() == CSV
