"""`verify`, `show` and `preview` look inside nested values."""

import pyarrow as pa
import pytest

from iceberg.java import Java
from support.lake import Lake
from support.parquet import parquet
from support.process import FAILED, Tenon
from support.rows import by_id
from support.specs import Spec, from_files, table

LOAD = pa.struct({"docks": pa.list_(pa.list_(pa.int8())), "by": pa.map_(pa.utf8(), pa.utf8())})
CHANGES = [
    ({"docks": [[1, 2]]}, {"docks": [[1, 3]]}),
    ({"docks": [[1], [2]]}, {"docks": [[1, 2], []]}),
    ({"docks": [[0]]}, {"docks": [[None]]}),
    ({"docks": []}, {}),
    ({}, None),
    ({"by": {"a": "bc"}}, {"by": {"ab": "c"}}),
    ({"by": {"a": None}}, {"by": {}}),
]
"""A value, and what someone else makes of it."""
ORDINARY = {"docks": [[4, 5]], "by": {"door": "east", "gate": "west"}}
PARCELS = pa.table(
    {
        "id": range(len(CHANGES) + 1),
        "load": pa.array([*(value for value, _ in CHANGES), ORDINARY], LOAD),
    }
)


@pytest.fixture
def spec(tenon: Tenon, lake: Lake) -> Spec:
    tenon.write("in/parcels.parquet", parquet(PARCELS))
    spec = from_files(table("parcels.parquet", "parcel", primaryKey=["id"]), sink=lake.sink)
    tenon.run(spec)
    return spec


def test_verify_finds_each_small_change_inside_a_value_and_mends_it(
    tenon: Tenon, lake: Lake, java: Java, spec: Spec
) -> None:
    for number in range(len(CHANGES)):
        java.do("delete", where={"id": number})
    java.append(*enumerate(changed for _, changed in CHANGES))
    report = tenon.verify(spec, status=FAILED).stdout
    assert f"{len(CHANGES)} rows differing" in report
    assert ": load" in report
    tenon.verify(spec, "--fix")
    assert by_id(lake.records("parcel")) == PARCELS.to_pylist()


def test_show_and_preview_print_nested_values(tenon: Tenon, spec: Spec) -> None:
    for command in ("show", "preview"):
        printed = tenon.command(command, spec).finish().stdout
        assert "[[4,5]]" in printed.replace(" ", ""), command
