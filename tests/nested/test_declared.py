"""Nested types in `columns`, read from JSON and from JSON in a CSV cell."""

import json
from decimal import Decimal

import pyarrow as pa
import pytest

from support.envelopes import SET_ASIDE, dead_letters
from support.lake import Lake
from support.parquet import parquet
from support.process import BAD_SPEC, REFUSED, Tenon
from support.rows import jsonl, read_file
from support.specs import Spec, from_files, step, table

MOST_LEVELS = 32


def declaring(kind: str, target: str = "parcels.parquet") -> Spec:
    return from_files(table("parcels.jsonl", target, columns={"load": kind}))


def loads(tenon: Tenon) -> list[object]:
    return [row["load"] for row in read_file(tenon.folder / "out/parcels.parquet")]


def write(tenon: Tenon, *values: str) -> None:
    tenon.write("in/parcels.jsonl", "".join(f'{{"load": {value}}}\n' for value in values))


def test_members_match_exactly_and_the_last_of_two_counts(tenon: Tenon) -> None:
    write(tenon, '{"odd name": "x", "n": 1, "more": [{}]}', '{"N": 2}', '{"n": 3, "n": 4}', "null")
    tenon.run(declaring('struct<n: int, "odd name": string>'))
    assert loads(tenon) == [
        {"n": 1, "odd name": "x"},
        {"n": None, "odd name": None},
        {"n": 4, "odd name": None},
        None,
    ]


def test_a_maps_keys_are_read_as_their_type_and_the_last_of_two_counts(tenon: Tenon) -> None:
    write(tenon, '{"7": 1.5, "-8": null}', "{}", '{"7": 1, "7": 2}', '{"7": 1, "07": 2}')
    tenon.run(declaring("map<int, decimal(3, 1)>"))
    assert loads(tenon) == [[(7, Decimal("1.5")), (-8, None)], [], [(7, 2)], [(7, 2)]]


def test_a_value_that_does_not_fit_is_a_bad_record_that_leaves_nothing_behind(tenon: Tenon) -> None:
    good = '[{"n": 1, "by": {"7": [2]}}]'
    bad = [
        '{"n": 1}',
        "[[1]]",
        '[{"n": 5}, {"n": 2147483648}]',
        '[{"n": 5, "by": {"8": [6], "eight": [6]}}]',
        '[{"n": 5, "by": {"8": [6, "six"]}}]',
        '[{"n": 5, "by": {"8": 6}}]',
        '[{"n": 5, "by": 6}]',
    ]
    write(tenon, *(value for each in bad for value in (each, good)))
    tenon.run(declaring("list<struct<n: int, by: map<int, list<int>>>>") | SET_ASIDE)
    assert loads(tenon) == [[{"n": 1, "by": [(7, [2])]}]] * len(bad)
    assert ["load" in letter["error"] for letter in dead_letters(tenon)] == [True] * len(bad)


def test_check_prints_a_type_as_it_can_be_declared(tenon: Tenon) -> None:
    write(tenon, "[]")
    spec = declaring('array< struct<n:int,"odd name" : map<string,list<date>>> >')
    assert 'list<struct<n: int, "odd name": map<string, list<date>>>>' in tenon.check(spec).stdout


@pytest.mark.parametrize(
    "kind", ["list<int", "map<int>", "struct<>", "struct<n>", "struct<n: int, n: int>", "list<in>"]
)
def test_a_type_that_is_misspelt_is_refused(tenon: Tenon, kind: str) -> None:
    assert "load" in tenon.check(declaring(kind), "--offline", status=BAD_SPEC).errors


@pytest.mark.parametrize("source", ["parcels.jsonl", "parcels.parquet"])
def test_types_nest_up_to_a_limit(tenon: Tenon, lake: Lake, source: str) -> None:
    def nested(levels: int) -> tuple[Spec, object]:
        kind, value = "long", 7
        for level in range(levels):
            kind = f"list<{kind}>" if level % 2 else f"struct<a: {kind}>"
            value = [value] if level % 2 else {"a": value}
        write(tenon, json.dumps(value))
        tenon.write("in/parcels.parquet", parquet(pa.table({"load": [value]})))
        columns = {"load": kind} if source.endswith("jsonl") else None
        return from_files(table(source, "parcel", columns=columns), sink=lake.sink), value

    assert str(MOST_LEVELS) in tenon.run(nested(MOST_LEVELS + 1)[0], REFUSED).errors
    spec, value = nested(MOST_LEVELS)
    tenon.run(spec)
    assert lake.records("parcel") == [{"load": value}]
    shown = tenon.command("show", spec, "--format", "jsonl").finish()
    assert json.loads(shown.stdout) == {"load": value}


@pytest.mark.parametrize(
    "kind", ["struct<n: int, N: int>", 'struct<a: struct<b: int>, "a.b": int>']
)
def test_iceberg_refuses_members_that_its_engines_cannot_tell_apart(
    tenon: Tenon, lake: Lake, kind: str
) -> None:
    write(tenon, "{}")
    assert "load" in tenon.run(declaring(kind, "parcel") | {"sink": lake.sink}, REFUSED).errors
    assert not lake.has("parcel")


@pytest.mark.parametrize("kind", ["struct<n: int>", "map<string, int>"])
def test_a_nested_column_is_no_key_and_no_csv_cell(tenon: Tenon, lake: Lake, kind: str) -> None:
    tenon.write("in/parcels.jsonl", jsonl({"load": {"n": 1}}))
    tenon.write("depots.csv", "id,zone\n7,north\n")
    parcels = table("parcels.jsonl", "parcel", columns={"load": kind})
    uses = (
        {"primaryKey": ["load"]},
        {"partitionBy": ["load"]},
        {"partitionBy": ["bucket(2, load)"]},
        {"enrich": [step("depots.csv", on={"load": "id"})]},
    )
    specs = (from_files(parcels | use, sink=lake.sink) for use in uses)
    for spec in (*specs, declaring(kind, "parcels.csv")):
        assert "load" in tenon.run(spec, REFUSED).errors
    assert not lake.has("parcel")
