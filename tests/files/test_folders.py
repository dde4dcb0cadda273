"""A folder or a glob is read as one table, and its `key=value` folders are columns."""

import pyarrow as pa
import pyarrow.parquet
import pytest

from support.lake import Lake
from support.process import FAILED, REFUSED, Tenon
from support.rows import jsonl, pick
from support.specs import ZONE, from_files, step, table

from .reading import look_up, output, reading


def write_ids(tenon: Tenon, path: str, *ids: int) -> None:
    if path.endswith(".parquet"):
        pyarrow.parquet.write_table(pa.table({"id": ids}), tenon.write(path, b""))
    elif path.endswith(".jsonl"):
        tenon.write(path, jsonl(*({"id": number} for number in ids)))
    else:
        tenon.write(path, "id\n" + "".join(f"{number}\n" for number in ids))


def test_a_folder_gives_all_its_files_but_hidden_ones_and_markers(tenon: Tenon) -> None:
    for number, name in enumerate(["a.csv", "b/c.csv", "d.csv", "_tmp/e.csv", ".f/g.csv"]):
        write_ids(tenon, f"in/parcels/{name}", number)
    tenon.write("in/parcels/_SUCCESS", "")
    tenon.write("in/parcels/.a.csv.crc", b"crc\0")
    tenon.run(reading("parcels"))
    assert output(tenon) == [{"id": "0"}, {"id": "1"}, {"id": "2"}]


def test_a_link_to_another_of_its_folders_doubles_no_row(tenon: Tenon) -> None:
    write_ids(tenon, "in/parcels/march/a.csv", 1)
    (tenon.folder / "in/parcels/latest").symlink_to("march")
    (tenon.folder / "in/parcels/march/up").symlink_to("..")
    tenon.run(reading("parcels"))
    assert output(tenon) == [{"id": "1"}]


def test_a_folder_without_files_is_named(tenon: Tenon) -> None:
    tenon.write("in/parcels/_SUCCESS", "")
    assert "parcels" in tenon.run(reading("parcels"), REFUSED).errors


@pytest.mark.parametrize(
    ("marker", "kind"), [("_delta_log/0.json", "Delta"), (".hoodie/a", "Hudi")]
)
def test_a_table_with_a_log_is_not_read_as_its_files(tenon: Tenon, marker: str, kind: str) -> None:
    write_ids(tenon, "in/parcels/a.parquet", 1)
    tenon.write(f"in/parcels/{marker}", "{}")
    assert kind in tenon.run(reading("parcels"), REFUSED).errors


@pytest.mark.parametrize("source", ["parcels", "parcels/**/*.parquet", "parcels/*/*/*"])
def test_a_partitioned_dataset_gives_the_rows_that_were_written(tenon: Tenon, source: str) -> None:
    zones = ["north", "a/b=c d%+é", None]
    rows = [{"id": n, "zone": zone, "day": f"0{n}"} for n, zone in enumerate(zones)]
    folder = tenon.folder / "in/parcels"
    pyarrow.parquet.write_to_dataset(pa.Table.from_pylist(rows), folder, ["zone", "day"])
    tenon.run(reading(source))
    assert sorted(pick(output(tenon), "id", "zone", "day")) == pick(rows, "id", "zone", "day")
    assert list(output(tenon)[0]) == ["id", "zone", "day"]


@pytest.mark.parametrize("extension", ["csv", "jsonl", "parquet"])
def test_a_folders_value_takes_its_declared_type(tenon: Tenon, extension: str) -> None:
    write_ids(tenon, f"in/month=03/a.{extension}", 1)
    write_ids(tenon, f"in/other/b.{extension}", 2)
    own = {} if extension == "parquet" else {"id": "long"}
    tenon.run(reading(f"*/*.{extension}", own | {"month": "int"}))
    assert output(tenon) == [{"id": 1, "month": 3}, {"id": 2, "month": None}]


def test_a_folders_value_of_the_wrong_type_is_named(tenon: Tenon) -> None:
    write_ids(tenon, "in/month=March/a.csv", 1)
    errors = tenon.run(reading("*/*.csv", {"month": "int"}), FAILED).errors
    assert "month=March" in errors


def test_a_file_above_the_first_partition_has_null(tenon: Tenon) -> None:
    write_ids(tenon, "in/parcels/a.csv", 1)
    write_ids(tenon, "in/parcels/zone=north/b.csv", 2)
    tenon.run(reading("parcels"))
    assert pick(output(tenon), "id", "zone") == [("1", None), ("2", "north")]


def test_a_document_gains_its_folders_value(tenon: Tenon) -> None:
    tenon.write("in/zone=north/a.jsonl", jsonl({"id": 1}, {}, {"id": 2, "zone": "own"}))
    tenon.run(reading("*/*.jsonl"))
    assert output(tenon) == [
        {"id": 1, "zone": "north"},
        {"zone": "north"},
        {"id": 2, "zone": "own"},
    ]


def test_a_files_own_column_wins_over_its_folder(tenon: Tenon) -> None:
    tenon.write("in/zone=north/a.csv", "zone,id\nown,1\n")
    tenon.run(reading("*/*.csv"))
    assert output(tenon) == [{"zone": "own", "id": "1"}]


def test_only_folders_below_the_sources_are_columns(tenon: Tenon) -> None:
    write_ids(tenon, "in/year=2031/zone=north/part=1.csv", 1)
    tenon.run(reading("zone=north/*.csv", uri="in/year=2031"))
    assert output(tenon) == [{"id": "1", "zone": "north"}]


def test_a_change_event_gains_no_column(tenon: Tenon) -> None:
    tenon.write("in/day=1/a.jsonl", jsonl({"op": "c", "after": {"id": 1}}))
    tenon.run(reading("*/*.jsonl", {"id": "long"}, format="debezium"))
    assert "day" not in output(tenon)[0]


def test_a_folders_value_is_a_key_like_any_other(tenon: Tenon, lake: Lake) -> None:
    tenon.write("depots.csv", "id,zone\n7,north\n8,south\n")
    for depot in (7, 8):
        write_ids(tenon, f"in/parcels/depot_id={depot}/a.parquet", 1)
    parcels = table("parcels", "parcel", step("depots.csv"), primaryKey=["id", "depot_id"])
    tenon.run(from_files(parcels, sink=lake.sink))
    assert lake.rows("parcel") == [(1, "7", "north"), (1, "8", "south")]


@pytest.mark.parametrize("uri", ["depots", "depots/*/*"])
@pytest.mark.parametrize("extension", ["csv", "jsonl", "parquet"])
def test_a_reference_may_be_a_folder_or_a_glob(tenon: Tenon, extension: str, uri: str) -> None:
    write_ids(tenon, f"depots/zone=north/a.{extension}", 7)
    write_ids(tenon, f"depots/zone=south/a.{extension}", 8)
    look_up(tenon, uri, 7, 8, 9)
    assert pick(output(tenon), ZONE) == [("north",), ("south",), (None,)]


def test_a_references_folders_count_as_its_uri_spells_them(tenon: Tenon) -> None:
    write_ids(tenon, "zone=north/a.csv", 7)
    look_up(tenon, "zone=north/a.csv", 7)
    assert pick(output(tenon), ZONE) == [("north",)]


def test_a_bad_record_of_a_reference_names_its_file(tenon: Tenon) -> None:
    tenon.write("depots/a.csv", "id,zone\n7,north\n")
    tenon.write("depots/b.csv", "id,zone\n8,south,east\n")
    assert "b.csv" in look_up(tenon, "depots", 7, status=FAILED).errors
