"""A column whose name differs from the table's only in case is that column."""

import pyarrow as pa
import pytest

from support.database import Database
from support.lake import Lake
from support.postgres import PgDatabase
from support.process import FAILED, Tenon
from support.specs import from_files, step, table
from testbed import Postgres

from .feed import Feed, parcels
from .java import Java

LOWER = pa.schema({"parcelid": pa.int64(), "customerid": pa.int64(), "zone": pa.string()})


def test_keys_partitions_and_repairs_use_the_tables_spelling(
    tenon: Tenon, lake: Lake, java: Java
) -> None:
    lake.create("parcel", LOWER.append(pa.field("customer.name", pa.string())))
    joined = {"table": "Customer", "on": {"CustomerId": "Id"}, "select": ["Name"]}
    customers = step("customers.csv", **joined, onChange="repair")
    columns = {"ParcelId": "long", "CustomerId": "long", "Zone": "string"}
    target = table("*.csv", "parcel", customers, columns=columns, primaryKey=["ParcelId"])
    spec = from_files(target | {"partitionBy": ["Zone"]}, sink=lake.sink)
    tenon.write("customers.csv", "Id,Name\n7,Ada\n")
    tenon.write("in/1.csv", "ParcelId,CustomerId,Zone\n1,7,north\n2,7,north\n")
    tenon.run(spec)

    tenon.write("customers.csv", "Id,Name\n7,Bo\n")
    tenon.write("in/2.csv", "ParcelId,CustomerId,Zone\n2,8,south\n")
    assert "the next run" not in tenon.check(spec).stdout
    tenon.run(spec)
    assert list(lake.types("parcel")) == [*LOWER.names, "customer.name"]
    java.assert_all_read([(1, 7, "north", "Bo"), (2, 8, "south", None)])
    assert java.partitions() == {"zone=north", "zone=south"}
    assert len(lake.table("parcel").specs()) == 2


def test_another_engine_may_change_the_case_of_a_column(feed: Feed, lake: Lake, java: Java) -> None:
    feed.commit(*parcels(range(4)))
    for name in feed.columns:
        java.do("rename column", name=name, value=name.upper())
    feed.commit((1, "west", 5), delete=[2])
    assert list(lake.types("parcel")) == ["ID", "ZONE", "WEIGHT"]
    java.assert_all_read(feed.rows)


@pytest.mark.parametrize("in_pipeline", [["Zone"], ["Zone", "zone"]], ids=str)
def test_the_same_spelling_goes_before_another(
    feed: Feed, lake: Lake, java: Java, in_pipeline: list[str]
) -> None:
    in_table = ["zone", "Zone"] if in_pipeline == ["Zone"] else ["zone"]
    lake.create("parcel", pa.schema({"id": pa.int64()} | dict.fromkeys(in_table, pa.string())))
    feed.columns.clear()
    feed.columns |= {"id": "long"} | dict.fromkeys(in_pipeline, "string")
    feed.commit((1, *in_pipeline))
    assert java.records() == [{"id": 1, "zone": None} | {name: name for name in in_pipeline}]


def test_verify_renames_and_drops_find_the_column(tenon: Tenon, db: Database, lake: Lake) -> None:
    columns = "ParcelId BIGINT PRIMARY KEY, CustomerId BIGINT, Zone TEXT"
    db.create("parcel", columns, (1, 7, "north"), (2, 8, "south"))
    lake.create("parcel", LOWER)
    spec = db.pipeline(lake.sink, db.table("parcel"))
    tenon.once(spec)
    tenon.verify(spec, "--strict")
    db.unlogged("UPDATE parcel SET CustomerId = 9 WHERE ParcelId = 1")
    assert "1 row differing" in tenon.verify(spec, "--settle", "0s", status=FAILED).stdout
    tenon.verify(spec, "--settle", "0s", "--fix")
    assert list(lake.types("parcel")) == LOWER.names

    db.run("ALTER TABLE parcel RENAME COLUMN CustomerId TO BuyerId, DROP COLUMN Zone")
    tenon.once(spec)
    assert list(lake.types("parcel")) == ["parcelid", "BuyerId"]
    lake.assert_rows("parcel", [(1, 9), (2, 8)])


def test_a_new_column_with_the_tables_spelling_does_not_take_the_values_of_the_old_one(
    tenon: Tenon, postgres: Postgres, lake: Lake
) -> None:
    lake.create("parcel", pa.schema({"id": pa.int64(), "zone": pa.string()}))
    with PgDatabase(postgres) as pg:
        pg.create("parcel", 'id bigint PRIMARY KEY, "Zone" text', (1, "north"))
        spec = pg.pipeline(lake.sink, pg.table("parcel"))
        tenon.once(spec)
        pg.run("ALTER TABLE parcel ADD COLUMN zone text")
        pg.insert("parcel", (2, "south", "new"))
        tenon.once(spec)
    # DuckDB cannot tell the two names apart.
    assert lake.rows("parcel", "id", "Zone", "zone") == [(1, "north", None), (2, "south", "new")]
