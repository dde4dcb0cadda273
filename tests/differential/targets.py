"""Reads Iceberg tables in exact forms, and compares them with the oracle."""

from collections import Counter

import pyarrow

from support.lake import Lake
from support.rows import Record

from .model import TAG, Table

SHOWN = 3


def read(lake: Lake, target: str) -> list[Record]:
    """Times are integers, since Python's have a smaller range. Floats are hexadecimal text."""
    # `to_arrow` cannot make an empty table with a list of UUIDs.
    table = lake.table(target).scan().to_arrow_batch_reader().read_all()
    columns = {
        name: [_exact(value) for value in column.cast(_counted(column.type)).to_pylist()]
        for name, column in zip(table.column_names, table.columns, strict=True)
    }
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _counted(type_: pyarrow.DataType) -> pyarrow.DataType:
    if pyarrow.types.is_list(type_) or pyarrow.types.is_large_list(type_):
        return pyarrow.large_list(_counted(type_.value_type))
    if pyarrow.types.is_temporal(type_):
        return pyarrow.int32() if type_.bit_width == 32 else pyarrow.int64()
    return type_


def _exact(value: object) -> object:
    if isinstance(value, list):
        return [_exact(item) for item in value]
    return value.hex() if isinstance(value, float) else value


def type_differences(table: Table, found: dict[str, str]) -> list[str]:
    expected = {column.name: column.type.tenon for column in table.columns}
    sql = {column.name: _brief(column.definition) for column in table.columns}
    return [
        f"column {name!r} {sql.get(name, '')}: is {found.get(name)}, not {expected.get(name)}"
        for name in expected | found
        if found.get(name) != expected.get(name)
    ]


def row_differences(table: Table, found: list[Record], expected: list[Record]) -> list[str]:
    """The rows that only one side has, and the first differing values of each column."""
    differences = []
    tags, selected = Counter(row[TAG] for row in found), {row[TAG]: row for row in expected}
    if tags != Counter(selected.keys()):
        key = ", ".join(_brief(column.definition) for column in table.key)
        missing, extra = list(selected.keys() - tags.keys()), list(tags - Counter(selected.keys()))
        differences.append(f"key ({key}): lacks the rows {missing}, and has too many of {extra}")
    pairs = [(row, selected[row[TAG]]) for row in found if row[TAG] in selected]
    for column in table.columns:
        name = column.name
        wrong = [
            (row[TAG], row[name], right[name]) for row, right in pairs if row[name] != right[name]
        ]
        if wrong:
            differences.append(f"column {name!r} {_brief(column.definition)}: {len(wrong)} differ")
            differences += [
                f"  {TAG} = {tag}: {_contrast(*values)}" for tag, *values in wrong[:SHOWN]
            ]
    return differences


def _contrast(found: object, expected: object) -> str:
    """Long values are shown from near their first difference."""
    one, other = ascii(found), ascii(expected)
    same = next((at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), 0)
    start = max(0, same - 60)
    return f"found {_brief(one, start)}, expected {_brief(other, start)}"


def _brief(text: str, start: int = 0) -> str:
    return "..." * (start > 0) + text[start : start + 160] + "..." * (len(text) > start + 160)
