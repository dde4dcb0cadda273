"""Compares with pyiceberg, but for one thing that it gets wrong in its own files too."""

from typing import Any

from support.lake import Lake
from support.rows import Record

from .shapes import Columns, List, Map, Shape, assert_same, from_python


def _emptied(shape: Shape, value: Any) -> Any:
    """It may read a null list of structs, or a null map to structs, as an empty one."""
    match shape, value:
        case List(element=dict()) | Map(value=dict()), None:
            return []
        case _, None:
            return None
        case List(), _:
            return [_emptied(shape.element, element) for element in value]
        case Map(), _:
            return [(_emptied(shape.key, k), _emptied(shape.value, v)) for k, v in value]
        case dict(), _:
            return {name: _emptied(member, value[name]) for name, member in shape.items()}
    return value


def assert_in_pyiceberg(columns: Columns, lake: Lake, rows: list[Record]) -> None:
    found, expected = (
        [_emptied(columns, row) for row in each] for each in (lake.records("parcel"), rows)
    )
    assert_same(columns, found, from_python, expected)
