"""Where neither side declares a type, numbers compare by value and other text as it is written.

Keys are given as they stand in the file, so in JSON `41` is a number and `"41"` is text.
"""

from collections.abc import Iterable

import pytest

from support.process import FAILED, Run, Status, Tenon
from support.rows import read_file
from support.specs import ZONE, from_files, step, table

Finds = dict[str, str | None]
"""For each event's key, the reference's key that it finds."""

CASES: dict[str, tuple[str, list[str], str, Finds]] = {
    "numbers on both sides": (
        "jsonl",
        ["41", "42.0", "4.3e1", "1.10", "-0.5", "1000"],
        "jsonl",
        {"41": "41", "41.0": "41", "4.1e1": "41", "410E-1": "41", "42": "42.0", "43": "4.3e1"}
        | {"1.1": "1.10", "1.100": "1.10", "-5e-1": "-0.5", "1e+3": "1000"}
        | {"410": None, "4.1": None, "0.5": None, "1": None, "11": None},
    ),
    "more digits than a double has": (
        "json",
        ["9007199254740992", "9007199254740993.0", "0.10000000000000000001"],
        "jsonl",
        {"9007199254740992.0": "9007199254740992", "9007199254740993": "9007199254740993.0"}
        | {"0.100000000000000000010": "0.10000000000000000001", "0.1": None},
    ),
    "numbers in a spreadsheet": (
        "csv",
        ["41.0", "-7.0", "100.0"],
        "jsonl",
        {"41": "41.0", "41.0": "41.0", "4.1e1": "41.0", '"41"': "41.0", "-7": "-7.0"}
        | {"100": "100.0", "1": None, "410": None, '"041"': None},
    ),
    "text in numbers of a spreadsheet": (
        "csv",
        ["41.0", "100.0"],
        "csv",
        {"41": "41.0", "41.0": "41.0", "100": "100.0", "041": None, "1": None},
    ),
    "a spreadsheet in whole numbers": (
        "csv",
        ["41", "100"],
        "csv",
        {"41.0": "41", "41": "41", "100.0": "100", "041": None, "041.0": None, "41.5": None},
    ),
    "text in numbers": (
        "json",
        ["41", "42.0", "1.10"],
        "csv",
        {"41": "41", "42": "42.0", "42.0": "42.0", "1.10": "1.10", "041": None},
    ),
    "numbers in text": (
        "csv",
        ["41", "042", "1.5", "2.50", "1e3", "A7"],
        "jsonl",
        {"41.0": "41", "4.1e1": "41", "1.50": "1.5", "2.50": "2.50", "1e3": "1e3"}
        | {"42": None, '"042"': "042", '"41.0"': None},
    ),
    "versions": (
        "csv",
        ["1.0", "1.1", "1.10", "2.1", "3.10"],
        "csv",
        {"1.0": "1.0", "1.1": "1.1", "1.10": "1.10", "1": None, "2.10": None, "3.1": None},
    ),
    "versions that an event writes as numbers": (
        "csv",
        ["1.1", "1.10"],
        "jsonl",
        {"1.1": "1.1", "1.10": "1.10"},
    ),
    "strings on both sides": (
        "jsonl",
        ['"041"', '"41"', '"1.1"', '"2.10"'],
        "jsonl",
        {'"041"': '"041"', '"41"': '"41"', '"1.10"': None, '"2.1"': None, '"2.10"': '"2.10"'},
    ),
}


def write(tenon: Tenon, name: str, columns: tuple[str, str], keys: Iterable[str]) -> None:
    """The first column has the keys, and the second numbers them."""
    key_name, other = columns
    if name.endswith(".csv"):
        lines = [f"{key_name},{other}", *(f"{key},{n}" for n, key in enumerate(keys))]
    else:
        lines = [f'{{"{key_name}": {key}, "{other}": "{n}"}}' for n, key in enumerate(keys)]
    tenon.write(name, f"[{','.join(lines)}]" if name.endswith(".json") else "\n".join(lines))


def join(tenon: Tenon, reference: str, events: str, status: Status = 0) -> Run:
    parcels = table(f"parcels.{events}", "parcels.jsonl", step(f"depots.{reference}"))
    return tenon.run(from_files(parcels), status)


@pytest.mark.parametrize("case", CASES)
def test_untyped_numbers_compare_by_value_and_text_as_written(tenon: Tenon, case: str) -> None:
    reference, stored, events, expected = CASES[case]
    write(tenon, f"depots.{reference}", ("id", "zone"), stored)
    write(tenon, f"in/parcels.{events}", ("depot_id", "id"), expected)
    run = join(tenon, reference, events)
    zones = [record[ZONE] for record in read_file(tenon.folder / "out/parcels.jsonl")]
    found = [zone and stored[int(zone)] for zone in zones]
    assert dict(zip(expected, found, strict=True)) == expected
    assert "warning" not in run.stderr


def test_two_spellings_of_a_json_number_are_one_key(tenon: Tenon) -> None:
    write(tenon, "depots.jsonl", ("id", "zone"), ["4711", "4711.0"])
    write(tenon, "in/parcels.jsonl", ("depot_id", "id"), ["4711"])
    errors = join(tenon, "jsonl", "jsonl", FAILED).errors
    assert "duplicate key" in errors
    assert "4711" in errors


def test_each_part_of_a_key_is_numbers_or_text_by_itself(tenon: Tenon) -> None:
    tenon.write("depots.csv", "id,release,zone\n41.0,1.0,north\n41.0,1.10,south\n")
    tenon.write("in/parcels.csv", "depot_id,release\n41,1.0\n41,1.10\n41,1\n41,1.1\n")
    depots = step("depots.csv", on={"depot_id": "id", "release": "release"})
    tenon.run(from_files(table("parcels.csv", "parcels.jsonl", depots)))
    records = read_file(tenon.folder / "out/parcels.jsonl")
    assert [record[ZONE] for record in records] == ["north", "south", None, None]
