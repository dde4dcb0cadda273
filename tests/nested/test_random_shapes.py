"""Nested values of random shape come out of every sink as they went in."""

import csv
import io
import json

import pyarrow as pa
import pyarrow.parquet
import pytest

from iceberg import storage
from iceberg.java import Java
from iceberg.marks import in_both_formats
from support.lake import Lake
from support.parquet import parquet
from support.process import Tenon
from support.rows import Record, parse_jsonl, read_file
from support.sizes import sized
from support.specs import from_files, step, table

from .in_pyiceberg import assert_in_pyiceberg
from .shapes import (
    SEED,
    Columns,
    Shapes,
    assert_same,
    declared,
    from_java,
    from_json,
    from_python,
    to_arrow,
)

pytestmark = pytest.mark.soak
COLUMNS = sized(30, full=300)


def write(tenon: Tenon, name: str, columns: Columns, rows: list[Record]) -> None:
    tenon.write(name, parquet(to_arrow(columns, rows), row_group_size=16))


@in_both_formats
def test_random_shapes_survive_upserts_and_compaction(
    tenon: Tenon, lake: Lake, java: Java, version: int
) -> None:
    shapes = Shapes(SEED * 10 + version)
    columns = shapes.columns(COLUMNS)
    sink = lake.sink | {"formatVersion": version}
    spec = from_files(table("*.parquet", "parcel", primaryKey=["id"]), sink=sink)
    latest: dict[int, Record] = {}
    # The second file takes enough from the first for a compaction, and the third leaves deletes.
    for number, ids in enumerate([range(24), [*range(0, 24, 3), 30, 31, 30], [1, 31, 32]]):
        rows = shapes.rows(columns, ids)
        latest |= {row["id"]: row for row in rows}
        write(tenon, f"in/{number}.parquet", columns, rows)
        assert "warning" not in tenon.run(spec).stderr
    assert "replace" in lake.operations("parcel")[:-1]

    rows = list(latest.values())
    assert_same(columns, java.records(), from_java, rows)
    assert_in_pyiceberg(columns, lake, rows)
    shown = tenon.command("show", spec, "--format", "jsonl", "-n", "99").finish()
    assert_same(columns, parse_jsonl(shown.stdout), from_json, rows)
    assert f"ok, {len(rows)} rows equal" in tenon.verify(spec).stdout
    storage.assert_whole(lake)


def test_random_shapes_reach_parquet_and_json_from_the_stream_and_from_a_reference(
    tenon: Tenon,
) -> None:
    shapes = Shapes()
    columns = shapes.columns(COLUMNS)
    rows = shapes.rows(columns, range(24))
    write(tenon, "in/rows.parquet", columns, rows)
    tenon.write("in/ids.parquet", parquet(pa.table({"id": range(25)})))
    tenon.write("in/ids.jsonl", "".join(f'{{"id": {n}}}\n' for n in range(25)))
    joined = step("in/rows.parquet", on={"id": "id"}, select=list(columns)[1:])
    tenon.run(
        from_files(
            *(table("rows.parquet", f"rows.{to}") for to in ("parquet", "jsonl")),
            *(table(f"ids.{to}", f"joined.{to}", joined) for to in ("parquet", "jsonl")),
        )
    )
    missed = dict.fromkeys(columns) | {"id": 24}
    for to, read in {"parquet": from_python, "jsonl": from_json}.items():
        assert_same(columns, read_file(tenon.folder / f"out/rows.{to}"), read, rows)
        records = read_file(tenon.folder / f"out/joined.{to}")
        bare = [{name.removeprefix("depot."): v for name, v in r.items()} for r in records]
        assert_same(columns, bare, read, [*rows, missed])


def as_csv(lines: str) -> str:
    """Each cell has the JSON of a member, with every digit."""
    decoder, text = json.JSONDecoder(), io.StringIO()
    writer = csv.writer(text)
    writer.writerow(names := list(decoder.raw_decode(lines)[0]))
    for line in lines.removesuffix("\n").split("\n"):
        cells, end = [], 0
        for name in names:
            start = end + len(f',"{name}":')
            value, end = decoder.raw_decode(line, start)
            cells.append("" if value is None else line[start:end])
        writer.writerow(cells)
    return text.getvalue()


def test_declared_columns_read_back_the_json_of_random_shapes(tenon: Tenon) -> None:
    shapes = Shapes()
    columns = shapes.columns(COLUMNS)
    rows = shapes.rows(columns, range(24))
    write(tenon, "in/rows.parquet", columns, rows)
    tenon.run(
        from_files(table("rows.parquet", "rows.jsonl"), table("rows.parquet", "rows.parquet"))
    )
    lines = (tenon.folder / "out/rows.jsonl").read_text()
    tenon.write("in/rows.jsonl", lines)
    tenon.write("in/rows.csv", as_csv(lines))

    types = {name: declared(shape) for name, shape in columns.items()}
    back = [table(f"rows.{form}", f"{form}.parquet", columns=types) for form in ("jsonl", "csv")]
    tenon.run(from_files(*back))
    direct = pyarrow.parquet.read_schema(tenon.folder / "out/rows.parquet")
    for each in back:
        path = tenon.folder / "out" / each["target"]
        assert_same(columns, read_file(path), from_python, rows)
        assert pyarrow.parquet.read_schema(path).types == direct.types
