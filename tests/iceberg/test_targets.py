"""Which tables Tenon creates, which it takes on, and which it refuses to write to."""

import json

import pyarrow as pa
import pytest
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.manifest import DataFileContent

from support.database import Database
from support.lake import POSITION, Lake
from support.process import REFUSED, Tenon
from support.specs import ZONE, Spec, step

from .marks import in_both_formats, on_catalog


@pytest.fixture
def spec(db: Database, lake: Lake) -> Spec:
    db.create_depots((7, "north"), (8, "south"))
    db.create_parcels((1, 7), (2, 7))
    return db.pipeline(lake.sink, db.table("parcel", step(db.reference())))


def create_target(lake: Lake, schema: dict[str, pa.DataType], version: int = 2) -> None:
    lake.create("parcel", pa.schema(schema), {"format-version": str(version)})


def assert_refused_untouched(tenon: Tenon, lake: Lake, spec: Spec, reason: str) -> None:
    before = lake.table("parcel").metadata_location
    assert reason in tenon.check(spec, status=REFUSED).errors
    assert reason in tenon.once(spec, REFUSED).errors
    assert lake.table("parcel").metadata_location == before


@on_catalog("embedded", "open_catalog", "oauth_catalog", "strict_catalog")
def test_every_kind_of_catalog_takes_upserts_in_format_2_by_default(
    tenon: Tenon, db: Database, lake: Lake, spec: Spec
) -> None:
    tenon.once(spec)
    db.run("UPDATE parcel SET depot_id = 8 WHERE id = 1", "DELETE FROM parcel WHERE id = 2")
    tenon.once(spec)
    lake.assert_rows("parcel", [(1, 8, "south")])
    assert lake.table("parcel").format_version == 2
    assert DataFileContent.EQUALITY_DELETES not in {file.content for file in lake.files("parcel")}


@in_both_formats
def test_a_key_changed_many_times_in_one_commit_has_one_row_after_a_crash(
    tenon: Tenon, db: Database, lake: Lake, spec: Spec, version: int
) -> None:
    spec["sink"] = lake.sink | {"formatVersion": version}
    run = tenon.follow(spec)
    db.run(
        "BEGIN",
        "INSERT INTO parcel VALUES (3, 1)",
        "UPDATE parcel SET depot_id = 2 WHERE id = 3",
        "DELETE FROM parcel WHERE id = 3",
        "INSERT INTO parcel VALUES (3, 7)",
        "COMMIT",
    )
    run.wait_for(lambda: lake.rows("parcel", "id", "depot_id"), [(1, 7), (2, 7), (3, 7)])
    run.kill()
    db.run("UPDATE parcel SET depot_id = 8 WHERE id = 3")
    tenon.once(spec)
    lake.assert_rows("parcel", [(1, 7, "north"), (2, 7, "north"), (3, 8, "south")])


@on_catalog("embedded", "open_catalog")
def test_the_position_is_committed_with_the_rows(
    tenon: Tenon, db: Database, lake: Lake, spec: Spec
) -> None:
    tenon.once(spec)
    db.insert("parcel", (3, 8))
    tenon.once(spec)
    summaries = [snapshot.summary for snapshot in lake.snapshots("parcel")]
    positions = [json.loads(str(summary and summary[POSITION])) for summary in summaries]
    assert positions[-1]["log"] == {"mysqlGtids": db.gtids}
    assert db.gtids in lake.table("parcel").properties[POSITION]


def test_pyiceberg_opens_the_default_catalog_as_it_is(tenon: Tenon, spec: Spec) -> None:
    del spec["sink"]
    spec["tables"][0]["target"] = "bronze.parcel"
    tenon.once(spec)
    with SqlCatalog("tenon", uri=f"sqlite:///{tenon.folder}/warehouse/catalog.db") as catalog:
        assert catalog.list_namespaces() == [("bronze",)]
        assert catalog.list_tables("bronze") == [("bronze", "parcel")]
        assert catalog.load_table("bronze.parcel").scan().to_arrow().num_rows == 2


def test_a_missing_target_is_not_created_when_the_spec_forbids_it(
    tenon: Tenon, lake: Lake, spec: Spec
) -> None:
    spec["tables"][0]["createIfNotExists"] = False
    assert "createIfNotExists" in tenon.once(spec, REFUSED).errors
    assert not lake.has("parcel")


@on_catalog("open_catalog")
def test_an_empty_target_made_by_another_engine_is_filled(
    tenon: Tenon, db: Database, lake: Lake, spec: Spec
) -> None:
    create_target(lake, {ZONE: pa.string(), "depot_id": pa.int64(), "id": pa.int64()})
    spec["tables"][0]["createIfNotExists"] = False
    tenon.once(spec)
    db.run("DELETE FROM parcel WHERE id = 2")
    tenon.once(spec)
    lake.assert_rows("parcel", [("north", 7, 1)])


@on_catalog("open_catalog")
def test_a_target_with_a_compatible_schema_gains_what_it_lacks(
    tenon: Tenon, lake: Lake, spec: Spec
) -> None:
    create_target(lake, {"id": pa.int64(), "depot_id": pa.int32(), "remark": pa.string()})
    before = lake.table("parcel").metadata_location
    tenon.check(spec)
    assert lake.table("parcel").metadata_location == before
    tenon.once(spec)
    assert lake.types("parcel")["depot_id"] == "long"
    lake.assert_rows("parcel", [(1, 7, None, "north"), (2, 7, None, "north")])


@on_catalog("open_catalog")
def test_a_target_with_an_incompatible_schema_is_refused_untouched(
    tenon: Tenon, lake: Lake, spec: Spec
) -> None:
    create_target(lake, {"id": pa.int64(), "depot_id": pa.string()})
    spec["sink"] = lake.sink | {"formatVersion": 3}
    spec["tables"][0]["partitionBy"] = ["id"]
    assert_refused_untouched(tenon, lake, spec, "depot_id")


@on_catalog("open_catalog")
def test_a_target_of_format_1_is_refused_untouched(tenon: Tenon, lake: Lake, spec: Spec) -> None:
    create_target(lake, {"id": pa.int64(), "depot_id": pa.int64()}, version=1)
    assert_refused_untouched(tenon, lake, spec, "format")


@on_catalog("open_catalog")
def test_a_target_with_another_engines_rows_is_refused_untouched(
    tenon: Tenon, lake: Lake, spec: Spec
) -> None:
    create_target(lake, {"id": pa.int64(), "depot_id": pa.int64(), ZONE: pa.string()})
    lake.table("parcel").append(pa.table({"id": [1], "depot_id": [9], ZONE: ["west"]}))
    assert_refused_untouched(tenon, lake, spec, "parcel")


def test_a_target_with_another_pipelines_rows_is_refused_untouched(
    tenon: Tenon, lake: Lake, spec: Spec
) -> None:
    tenon.once(spec | {"pipeline": "the-first-one"})
    assert_refused_untouched(tenon, lake, spec, "the-first-one")


def test_a_changed_primary_key_is_refused_untouched(tenon: Tenon, lake: Lake, spec: Spec) -> None:
    tenon.once(spec)
    spec["tables"][0]["primaryKey"] = ["id", "depot_id"]
    assert_refused_untouched(tenon, lake, spec, "primaryKey")


def test_a_changed_join_type_is_refused_untouched(tenon: Tenon, lake: Lake, spec: Spec) -> None:
    tenon.once(spec)
    spec["tables"][0]["enrich"][0]["joinType"] = "inner"
    assert_refused_untouched(tenon, lake, spec, "joinType")
