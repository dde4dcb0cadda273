"""An Iceberg table follows a struct that gains members or wider ones, at any depth."""

from decimal import Decimal

import pyarrow as pa
import pytest

from iceberg.java import Java
from iceberg.marks import in_both_formats
from support import envelopes
from support.lake import Lake
from support.parquet import parquet
from support.process import REFUSED, Run, Status, Tenon
from support.rows import Record, jsonl
from support.specs import Spec, from_files, table

from .shapes import Columns, Leaf, List, Map, assert_same, declared, from_java, from_python

INT, LONG, FLOAT, DOUBLE, TEXT, CENTS, MORE_CENTS = (
    Leaf(pa.null(), name, int)
    for name in ("int", "long", "float", "double", "string", "decimal(5,2)", "decimal(20,2)")
)


def holding(box: Columns) -> Columns:
    return {"id": LONG, "box": box, "stack": List({"top": box}), "shelf": Map(TEXT, box)}


def row(number: int, box: Record) -> Record:
    return {"id": number, "box": box, "stack": [{"top": box}, None], "shelf": {"a": box}}


class Boxes:
    """Each delivery is a file of its own, under that declaration of the box."""

    def __init__(self, tenon: Tenon, sink: Spec) -> None:
        self._tenon, self._sink, self._files = tenon, sink, 0

    def deliver(self, box: Columns, *rows: Record, status: Status = 0) -> Run:
        self._files += 1
        self._tenon.write(f"in/{self._files}.jsonl", jsonl(*rows))
        columns = {name: declared(shape) for name, shape in holding(box).items()}
        parcels = table("*.jsonl", "parcel", columns=columns, primaryKey=["id"])
        self.spec = from_files(parcels, sink=self._sink)
        return self._tenon.run(self.spec, status)


@in_both_formats
def test_old_rows_are_read_and_compacted_under_the_grown_struct(
    tenon: Tenon, lake: Lake, java: Java, version: int
) -> None:
    def assert_read(*rows: Record) -> None:
        assert_same(holding(grown), java.records(), from_java, list(rows))
        assert_same(holding(grown), lake.records("parcel"), from_python, list(rows))

    boxes = Boxes(tenon, lake.sink | {"formatVersion": version})
    old = {"n": 1, "ratio": 0.5, "fee": "1.50"}
    boxes.deliver({"n": INT, "ratio": FLOAT, "fee": CENTS}, *(row(n, old) for n in range(4)))
    grown = {"n": LONG, "ratio": DOUBLE, "fee": MORE_CENTS, "lid": {"marks": List(TEXT)}}
    new = {"n": 2**40, "ratio": 0.1, "fee": 10**17, "lid": {"marks": ["up"]}}
    boxes.deliver(grown, row(4, new))
    old |= {"fee": Decimal("1.50"), "lid": None}
    assert_read(*(row(n, old) for n in range(4)), row(4, new))
    tenon.verify(boxes.spec)

    boxes.deliver(grown, row(0, new))
    assert lake.operations("parcel")[-1] == "replace"
    assert_read(row(0, new), *(row(n, old) for n in range(1, 4)), row(4, new))


def test_members_match_by_name_and_one_that_the_pipeline_lacks_is_null(
    tenon: Tenon, lake: Lake
) -> None:
    boxes = Boxes(tenon, lake.sink)
    first = {"width": INT, "height": INT, "depth": INT}
    boxes.deliver(first, row(0, {"width": 1, "height": 2, "depth": 3}))
    types = lake.types("parcel")
    boxes.deliver({"depth": INT, "width": INT}, row(1, {"depth": 6, "width": 4}))
    assert lake.types("parcel") == types
    sizes = {"width": 1, "height": 2, "depth": 3}, {"width": 4, "height": None, "depth": 6}
    expected = [row(number, box) for number, box in enumerate(sizes)]
    assert_same(holding(first), lake.records("parcel"), from_python, expected)


@pytest.mark.parametrize(
    "changed", [{"n": TEXT}, {"n": List(INT)}, {"n": {"m": INT}}, {"N": INT}], ids=declared
)
def test_any_other_change_of_a_member_is_refused(
    tenon: Tenon, lake: Lake, changed: Columns
) -> None:
    boxes = Boxes(tenon, lake.sink)
    boxes.deliver({"n": INT}, row(0, {"n": 1}))
    before = lake.types("parcel"), lake.records("parcel")
    assert "box" in boxes.deliver(changed, row(1, {}), status=REFUSED).errors
    assert (lake.types("parcel"), lake.records("parcel")) == before


def test_a_table_of_another_engine_takes_nested_values(tenon: Tenon, lake: Lake) -> None:
    theirs = pa.struct({"label": pa.string(), "n": pa.int64(), "theirs": pa.int32()})
    lake.create("parcel", pa.schema({"boxes": pa.list_(theirs), "id": pa.int64()}))
    ours = pa.list_(pa.struct({"n": pa.int8(), "label": pa.string()}))
    boxes = pa.array([[{"n": 2, "label": "a"}, None]], ours)
    tenon.write("in/parcels.parquet", parquet(pa.table({"id": [1], "boxes": boxes})))
    tenon.run(from_files(table("parcels.parquet", "parcel"), sink=lake.sink))
    box = {"label": "a", "n": 2, "theirs": None}
    assert lake.records("parcel") == [{"boxes": [box, None], "id": 1}]


def test_a_record_that_landed_as_json_text_can_be_declared_to_stay_so(
    tenon: Tenon, lake: Lake
) -> None:
    lake.create("parcel", pa.schema({"id": pa.int64(), "box": pa.string()}))
    boxed = envelopes.PARCELS.altered(box=envelopes.struct({"n": envelopes.INT}))
    tenon.write("in/parcels.jsonl", jsonl(boxed.plain(id=1, box={"n": 2})[1]))
    parcels = table("parcels.jsonl", "parcel")
    assert "box" in tenon.run(from_files(parcels, sink=lake.sink), REFUSED).errors
    tenon.run(from_files(parcels | {"columns": {"id": "long", "box": "string"}}, sink=lake.sink))
    assert lake.rows("parcel") == [(1, '{"n":2}')]
