"""`tenon resync` when the source is files. `mysql/` and `kafka/` have the other sources."""

import pytest

from support.lake import Lake
from support.process import FAILED, Tenon
from support.specs import PARCEL_COLUMNS, from_files, table


@pytest.mark.parametrize("key", [["id"], None], ids=["upsert", "append"])
def test_the_files_as_they_are_now_replace_the_rows_once_all_are_read(
    tenon: Tenon, lake: Lake, key: list[str] | None
) -> None:
    def write(name: str, row: str) -> None:
        tenon.write(f"in/{name}.csv", f"id,depot_id\n{row}\n")

    parcels = table("*.csv", "parcel", columns=PARCEL_COLUMNS, primaryKey=key)
    spec = from_files(parcels, sink=lake.sink)
    for name, row in (("a", "1,7"), ("b", "2,7"), ("c", "3,7")):
        write(name, row)
    tenon.run(spec)
    (tenon.folder / "in/b.csv").unlink()
    write("c", "four,8")
    tenon.resync(spec, "parcel")
    tenon.run(spec, FAILED)
    assert lake.rows("parcel") == [(1, 7), (2, 7), (3, 7)]

    write("c", "4,8")
    tenon.run(spec)
    lake.assert_rows("parcel", [(1, 7), (4, 8)])
    assert "parcel: 0 read" in tenon.run(spec).stderr
