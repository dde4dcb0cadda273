"""A table's `write.*` properties decide where and how its files are written, or are refused."""

import gzip
import json
import os
import random
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet
import pytest
from pyiceberg.manifest import DataFile, DataFileContent

from support.database import Database
from support.lake import Lake
from support.process import REFUSED, Tenon
from support.rows import Row

from . import metadata, storage
from .feed import SCHEMA, Feed, parcels
from .java import Java

DATA, DELETES = DataFileContent.DATA, DataFileContent.POSITION_DELETES
METRICS, PARQUET = "write.metadata.metrics", "write.parquet"
KIB = 1024
SLACK = 2
"""A writer looks at its limits only between runs of values."""


def paths(lake: Lake, content: DataFileContent) -> set[Path]:
    """Of every snapshot."""
    return {storage.local(f.file_path) for f in lake.files("parcel") if f.content == content}


def write_and_compact(feed: Feed, lake: Lake, rows: list[Row]) -> None:
    """Leaves the table with a file that the stream wrote and one that compaction did."""
    feed.commit(*rows)
    feed.commit(delete=[row[0] for row in rows[: len(rows) // 3]])
    assert lake.operations("parcel")[-1] == "replace"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("encryption.key-id", "master"),
        ("write.location-provider.impl", "com.example.Locations"),
        ("write.format.default", "orc"),
        (f"{PARQUET}.compression-codec", "lzo"),
        (f"{METRICS}.column.zone", "nothing"),
    ],
)
def test_a_table_that_asks_for_what_tenon_cannot_write_is_refused_untouched(
    tenon: Tenon, feed: Feed, lake: Lake, name: str, value: str
) -> None:
    feed.rewrite(1)
    lake.set_properties("parcel", {name: value})
    feed.write(*parcels([5]))
    before = tenon.files()
    assert name in tenon.check(feed.spec, status=REFUSED).errors
    assert name in tenon.run(feed.spec, REFUSED).errors
    assert tenon.files() == before


def test_properties_that_only_spark_heeds_change_nothing(feed: Feed, lake: Lake) -> None:
    modes = {f"write.{verb}.mode": "copy-on-write" for verb in ("delete", "update", "merge")}
    others = {"write.distribution-mode": "range", "write.object-storage.enabled": "true"}
    lake.create("parcel", SCHEMA, modes | others | {"write.format.default": "PARQUET"})
    feed.commit(*parcels(range(10)))
    assert "warning" not in feed.commit(*parcels([1], 5)).stderr
    assert lake.live_files("parcel", DELETES)
    lake.assert_rows("parcel", feed.rows)


MODES = {
    "the defaults": {},
    "none for one column": {f"{METRICS}.column.owner.ssn": "none"},
    "counts but for one": {f"{METRICS}.default": "counts", f"{METRICS}.column.zone": "full"},
    "short bounds": {f"{METRICS}.default": "truncate(3)", f"{METRICS}.column.id": "Counts"},
    "the first columns": {f"{METRICS}.max-inferred-column-defaults": "2"},
}


@pytest.mark.parametrize("case", MODES)
def test_manifests_have_the_metrics_that_java_gives_the_same_rows(
    feed: Feed, lake: Lake, java: Java, case: str
) -> None:
    def metrics(file: DataFile) -> list[dict[int, object]]:
        counts = file.value_counts, file.null_value_counts
        return [dict(each or {}) for each in (*counts, file.lower_bounds, file.upper_bounds)]

    def assert_as_in_java() -> None:
        [ours] = lake.live_files("parcel")
        java.append(*feed.rows, staged=True)
        added = lake.snapshots("parcel")[-1].manifests(lake.table("parcel").io)[0]
        [theirs] = added.fetch_manifest_entry(lake.table("parcel").io)
        assert theirs.data_file.file_path != ours.file_path
        assert metrics(ours) == metrics(theirs.data_file)

    feed.columns["owner.ssn"] = "string"
    lake.create("parcel", SCHEMA.append(pa.field("owner.ssn", pa.string())), MODES[case])
    feed.commit(*((key, f"{key}é" * 40, key or None, f"078-05-112{key}") for key in range(4)))
    assert_as_in_java()
    feed.commit(delete=[3])
    assert lake.operations("parcel")[-1] == "replace"
    assert_as_in_java()


def test_a_column_without_metrics_has_none_after_the_source_renames_it(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    db.create("parcel", "id BIGINT PRIMARY KEY, zone TEXT, weight INT", *parcels([1]))
    lake.create("parcel", SCHEMA, {f"{METRICS}.column.zone": "none"})
    spec = db.pipeline(lake.sink, db.table("parcel"))
    tenon.once(spec)
    db.run("ALTER TABLE parcel RENAME COLUMN zone TO area")
    for key in (2, 3):
        db.insert("parcel", *parcels([key]))
        tenon.once(spec)
    schema = lake.table("parcel").schema()
    bounded = {key for file in lake.files("parcel") for key in file.lower_bounds}
    assert schema.column_names == ["id", "area", "weight"]
    assert set(map(schema.find_column_name, bounded)) == {"id", "weight"}


def test_deletes_apply_in_a_table_that_keeps_no_metrics(feed: Feed, lake: Lake, java: Java) -> None:
    lake.create("parcel", SCHEMA, {f"{METRICS}.default": "none"})
    feed.commit(*parcels(range(20)))
    for key in (1, 2):
        feed.commit(*parcels([key], 5), delete=[key + 10])
    java.assert_all_read(feed.rows)


def test_files_are_written_expired_and_found_orphaned_in_the_folders_that_the_table_names(
    tenon: Tenon, feed: Feed, lake: Lake, java: Java
) -> None:
    def stored() -> set[Path]:
        return {*data.rglob("*.parquet"), *manifests.rglob("*.avro")}

    data, manifests = tenon.folder / "rows", tenon.folder / "manifests"
    folders = {"write.data.path": data.as_uri(), "write.metadata.path": f"{manifests.as_uri()}/"}
    lake.create("parcel", SCHEMA, folders)
    write_and_compact(feed, lake, parcels(range(30)))
    assert stored() == storage.needed(lake)
    assert metadata.path(lake).parent == manifests

    # With the catalog put back, the files of the last commit are as a crash leaves them.
    earlier = metadata.path(lake)
    feed.commit(*parcels([20], 5))
    metadata.put_back(lake, earlier)
    assert {path.suffix for path in stored() - storage.needed(lake)} == {".parquet", ".avro"}
    for path in stored():
        os.utime(path, (0, 0))
    feed.sink["maintenance"] = {"keepSnapshots": 1, "deleteAfter": "0s", "orphansAfter": "2h"}
    feed.commit(*parcels([21], 5))
    assert len(lake.snapshots("parcel")) == 1
    assert stored() == storage.needed(lake)
    java.assert_all_read(feed.rows)


def test_expiry_spares_an_imported_file_in_a_data_folder_outside_the_table(
    tenon: Tenon, feed: Feed, lake: Lake
) -> None:
    imported = tenon.write("rows/imported.parquet", b"")
    lake.create("parcel", SCHEMA, {"write.data.path": imported.parent.as_uri()})
    feed.table["writeMode"] = "append"
    feed.commit(*parcels([1]))
    pyarrow.parquet.write_table(pa.Table.from_pylist([{"id": 100}], SCHEMA), imported)
    lake.table("parcel").add_files([imported.as_uri()])
    lake.table("parcel").delete("id = 100")
    feed.sink["maintenance"] = {"keepSnapshots": 1, "deleteAfter": "0s"}
    metadata.let_pass(lake, 6 * metadata.DAY)
    feed.commit(*parcels([2]))
    assert imported not in storage.needed(lake)
    assert imported.exists()


@pytest.mark.parametrize("name", ["write.folder-storage.path", "write.object-storage.path"])
def test_the_older_names_of_the_data_folder_hold_too(
    tenon: Tenon, feed: Feed, lake: Lake, name: str
) -> None:
    data = tenon.folder / "rows"
    lake.create("parcel", SCHEMA, {name: data.as_uri()})
    feed.rewrite(1)
    assert {data in path.parents for path in paths(lake, DATA)} == {True}


def codecs(files: set[Path]) -> set[str]:
    query = "SELECT compression FROM parquet_metadata(?)"
    return {codec for (codec,) in duckdb.execute(query, [list(map(str, files))]).fetchall()}


@pytest.mark.parametrize("codec", ["snappy", "gzip", "lz4", "brotli", "uncompressed"])
def test_data_and_delete_files_have_the_tables_codec(
    feed: Feed, lake: Lake, java: Java, codec: str
) -> None:
    lake.create("parcel", SCHEMA, {f"{PARQUET}.compression-codec": codec})
    write_and_compact(feed, lake, parcels(range(30)))
    [found] = codecs(paths(lake, DATA) | paths(lake, DELETES))
    assert found.removesuffix("_RAW") == codec.upper()
    lake.assert_rows("parcel", feed.rows)
    # Java needs a library of its own for Brotli.
    assert codec == "brotli" or java.rows() == feed.rows


def test_delete_files_may_have_another_codec(feed: Feed, lake: Lake) -> None:
    lake.create("parcel", SCHEMA, {"write.delete.parquet.compression-codec": "gzip"})
    write_and_compact(feed, lake, parcels(range(30)))
    assert (codecs(paths(lake, DATA)), codecs(paths(lake, DELETES))) == ({"ZSTD"}, {"GZIP"})


def test_a_higher_level_of_compression_gives_a_smaller_file(feed: Feed, lake: Lake) -> None:
    noise = random.Random(1)
    words = [noise.randbytes(4).hex() for _ in range(300)]
    rows = [(key, " ".join(noise.choices(words, k=20)), 0) for key in range(500)]
    lake.create("parcel", SCHEMA)
    sizes = []
    for level in (1, 19):
        lake.set_properties("parcel", {f"{PARQUET}.compression-level": level})
        feed.commit(*rows)
        sizes += [file.file_size_in_bytes for file in lake.live_files("parcel")]
    assert sizes[1] < 0.95 * sizes[0]


def written_with(feed: Feed, lake: Lake, settings: dict[str, object]) -> set[Path]:
    """The data files of the stream and of compaction, each of over 512 KiB."""
    plain = settings | {"compression-codec": "uncompressed"}
    lake.create("parcel", SCHEMA, {f"{PARQUET}.{key}": str(each) for key, each in plain.items()})
    noise = random.Random(1)
    # Each comes twice, or the column would get no dictionary.
    zones = [noise.randbytes(50).hex() for _ in range(9_000)]
    write_and_compact(feed, lake, [(key, zones[key // 2], 0) for key in range(18_000)])
    assert lake.duckdb_rows("parcel") == feed.rows
    return paths(lake, DATA)


def row_groups(files: set[Path]) -> list[pyarrow.parquet.RowGroupMetaData]:
    footers = map(pyarrow.parquet.read_metadata, files)
    return [footer.row_group(n) for footer in footers for n in range(footer.num_row_groups)]


def test_row_groups_are_no_larger_than_the_table_asks(feed: Feed, lake: Lake) -> None:
    files = written_with(feed, lake, {"row-group-size-bytes": 256 * KIB})
    assert 64 * KIB < max(group.total_byte_size for group in row_groups(files)) < SLACK * 256 * KIB


def test_pages_filters_and_statistics_are_as_the_table_asks(
    feed: Feed, lake: Lake, java: Java
) -> None:
    settings = {
        "page-size-bytes": 128 * KIB,
        "page-row-limit": 4096,
        "dict-size-bytes": 64 * KIB,
        "bloom-filter-enabled.column.id": "true",
        "stats-enabled.column.zone": "false",
    }
    files = written_with(feed, lake, settings)
    for group in row_groups(files):
        key, zone, weight = map(group.column, range(3))
        assert zone.data_page_offset - zone.dictionary_page_offset < SLACK * 64 * KIB
        assert (key.is_stats_set, zone.is_stats_set, weight.is_stats_set) == (True, False, True)
    for path in map(str, files):
        pages = java.do("pages", path=path)
        assert max(page["bytes"] for page in pages) < SLACK * 128 * KIB
        assert max(page["rows"] for page in pages) < SLACK * 4096
        filtered = "SELECT path_in_schema FROM parquet_metadata(?) WHERE bloom_filter_length > 0"
        assert set(duckdb.execute(filtered, [path]).fetchall()) == {("id",)}
    assert java.rows(where={"id": 17_000}) == [row for row in feed.rows if row[0] == 17_000]


def test_metadata_files_are_read_and_written_with_gzip(feed: Feed, lake: Lake, java: Java) -> None:
    feed.rewrite(1)
    java.do("set", name="write.metadata.compression-codec", value="gzip")
    assert metadata.path(lake).name.endswith(".gz.metadata.json")
    feed.rewrite(1)
    assert metadata.path(lake).name.endswith(".gz.metadata.json")
    document = json.loads(gzip.decompress(metadata.path(lake).read_bytes()))
    assert len(document["snapshots"]) == 2
    assert java.rows() == lake.rows("parcel") == feed.rows
