"""A warehouse that was moved or copied is refused until it is adopted, and its original is safe."""

import shutil
from pathlib import Path

import pytest

from support.database import Database
from support.lake import Lake
from support.process import REFUSED, Run, Status, Tenon
from support.specs import Spec, step
from testbed import IcebergEngine

from . import metadata, storage
from .feed import SCHEMA, Feed, parcels
from .java import Java
from .marks import in_both_formats, on_catalog
from .retention import LOG_LENGTH

AT_ONCE = {"keepSnapshots": 1, "deleteAfter": "0s"}


def home(lake: Lake) -> Path:
    return Path(lake.sink["uri"])


def contents(lake: Lake) -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in home(lake).rglob("*") if path.is_file()}


def copied(lake: Lake, suffix: str = "-staging") -> Lake:
    """One path starts with the other, which a comparison of text would take for inside it."""
    return Lake.embedded(shutil.copytree(home(lake), home(lake).with_name(f"warehouse{suffix}")))


def adopt(tenon: Tenon, spec: Spec, status: Status = 0) -> Run:
    return tenon.command("adopt", spec).finish(status)


def lines_about_tables(run: Run) -> list[str]:
    return [line for line in (run.stdout + run.stderr).splitlines() if "lake.parcel" in line]


@pytest.mark.parametrize("original", ["stays", "is gone"])
def test_every_command_refuses_a_copy_and_changes_nothing(
    tenon: Tenon, feed: Feed, lake: Lake, original: str
) -> None:
    first = Lake.embedded(tenon.folder / "warehouse-live")
    feed.sink = first.sink
    feed.rewrite(1)
    feed.sink = copied(first, suffix="").sink
    if original == "is gone":
        shutil.rmtree(home(first))
    feed.write(*parcels([5]))
    before = tenon.files()
    for command, *options in (["run"], ["check"], ["show"], ["resync", "lake.parcel"]):
        errors = tenon.command(command, feed.spec, *options).finish(REFUSED).errors
        assert "tenon adopt" in errors, command
    assert tenon.files() == before


def test_a_symbolic_link_to_a_warehouse_is_that_warehouse(
    tenon: Tenon, feed: Feed, lake: Lake
) -> None:
    link = tenon.folder / "link"
    home(lake).mkdir()
    link.symlink_to(home(lake))
    for key, folder in enumerate([link, home(lake), link]):
        feed.sink["uri"] = str(folder)
        feed.commit(*parcels([key]))
    lake.assert_rows("parcel", feed.rows)


@in_both_formats
def test_an_adopted_warehouse_has_every_snapshot_without_its_original_or_its_source(
    tenon: Tenon, feed: Feed, lake: Lake, java: Java, engine: IcebergEngine
) -> None:
    feed.table["partitionBy"] = ["zone"]
    feed.commit(*parcels(range(40)))
    feed.commit((1, "north", 5), delete=[2, 3])
    java.do("tag", name="audited", snapshot=lake.head("parcel"))
    java.do("branch", name="audit", snapshot=lake.head("parcel"))
    java.append(*parcels([100]), branch="audit")
    java.append(*parcels([101]), staged=True)
    java.do("delete", where={"id": 4})
    feed.commit(delete=[4, *range(11, 30, 2)])
    assert "replace" in lake.operations("parcel")
    lineage = lake.table("parcel").format_version == 3
    history = {
        each.snapshot_id: java.rows(snapshot=each.snapshot_id, lineage=lineage)
        for each in lake.snapshots("parcel")
    }
    refs = lake.table("parcel").refs()

    moved = Lake.embedded(home(lake).rename(tenon.folder / "déplacé 2"))
    reader = Java(engine, moved, None)
    feed.sink["uri"] = moved.sink["uri"]
    inputs = (tenon.folder / "in").rename(tenon.folder / "away")
    assert len(lines_about_tables(adopt(tenon, feed.spec))) == 1
    assert moved.table("parcel").refs() == refs
    assert {key: reader.rows(snapshot=key, lineage=lineage) for key in history} == history
    reader.assert_all_read(feed.rows)

    inputs.rename(tenon.folder / "in")
    feed.commit((6, "south", 7), delete=[8])
    reader.assert_all_read(feed.rows)
    assert not home(lake).exists()


@in_both_formats
def test_the_runs_and_the_expiry_of_an_adopted_copy_leave_the_original_as_it_was(
    tenon: Tenon, feed: Feed, lake: Lake
) -> None:
    feed.sink["maintenance"] = {"keepSnapshots": 2}
    feed.rewrite(2)
    feed.commit(*parcels(range(20)))
    feed.commit(delete=[3])
    assert storage.notes(lake)
    with metadata.edited(lake) as document:
        document["properties"][LOG_LENGTH] = "2"
    original, copy = contents(lake), copied(lake)

    feed.sink |= {"uri": copy.sink["uri"], "maintenance": AT_ONCE}
    adopt(tenon, feed.spec)
    adopted = contents(copy)
    adopt(tenon, feed.spec)
    assert contents(copy) == adopted
    feed.rewrite(3)
    assert contents(lake) == original
    assert all(home(copy) in path.parents for path in storage.needed(copy))
    copy.assert_rows("parcel", feed.rows)


def test_a_target_and_its_mirror_are_adopted_and_carry_on_from_their_positions(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    db.allow_append()
    db.create_depots((7, "north"))
    db.create_parcels((1, 7))
    target = db.table("parcel", step({"follow": f"{db.name}.depot"}))
    tenon.once(db.pipeline(lake.sink, target))
    moved = Lake.embedded(home(lake).rename(tenon.folder / "moved"))
    spec = db.pipeline(moved.sink, target)
    assert "tenon adopt" in tenon.verify(spec, "--fix", status=REFUSED).errors

    assert len(lines_about_tables(adopt(tenon, spec))) == 2
    db.insert("parcel", (2, 7))
    db.run("UPDATE depot SET zone = 'south'")
    tenon.once(spec)
    moved.assert_rows("parcel", [(1, 7, "north"), (2, 7, "north")])
    moved.assert_rows("parcel__depot", [(7, "south")], "id", "zone")


def test_two_tables_in_one_folder_are_both_adopted(tenon: Tenon, feed: Feed, lake: Lake) -> None:
    feed.commit(*parcels([1]))
    lake.catalog().rename_table("lake.parcel", "lake.former")
    feed.commit(*parcels([2]))
    assert storage.folder(lake, "former") == storage.folder(lake)
    moved = Lake.embedded(home(lake).rename(tenon.folder / "moved"))
    feed.sink = moved.sink
    adopt(tenon, feed.spec)
    moved.assert_rows("former", parcels([1]))
    moved.assert_rows("parcel", parcels([1, 2]))


def test_folders_that_the_table_names_inside_the_warehouse_move_with_it(
    tenon: Tenon, feed: Feed, lake: Lake
) -> None:
    folders = {f"write.{kind}.path": f"file://{home(lake)}/{kind}" for kind in ("data", "metadata")}
    lake.create("parcel", SCHEMA, folders)
    feed.commit(*parcels(range(10)))
    moved = Lake.embedded(home(lake).rename(tenon.folder / "moved"))
    feed.sink = moved.sink
    adopt(tenon, feed.spec)
    feed.commit(*parcels([1], 5))
    moved.assert_rows("parcel", feed.rows)
    assert {path.parent for path in storage.needed(moved)} == {
        home(moved) / "data",
        home(moved) / "metadata",
    }
    assert not home(lake).exists()


@pytest.mark.parametrize("name", ["write.data.path", "write.metadata.path"])
def test_a_copy_that_would_share_a_folder_with_its_original_is_not_adopted(
    tenon: Tenon, feed: Feed, lake: Lake, name: str
) -> None:
    feed.rewrite(1)
    lake.set_properties("parcel", {name: (tenon.folder / "elsewhere").as_uri()})
    feed.sink = copied(lake).sink
    before = tenon.files()
    errors = adopt(tenon, feed.spec, REFUSED).errors
    assert name in errors or "elsewhere" in errors
    assert tenon.files() == before


def test_a_copy_whose_data_folder_links_to_the_originals_is_not_adopted(
    tenon: Tenon, feed: Feed, lake: Lake
) -> None:
    feed.commit(*parcels(range(10)))
    feed.commit(delete=[1])
    original, copy = contents(lake), copied(lake)
    link = home(copy) / "lake/parcel/data"
    shutil.rmtree(link)
    link.symlink_to(storage.folder(lake) / "data")
    feed.sink = copy.sink | {"maintenance": AT_ONCE}
    assert "lake.parcel" in adopt(tenon, feed.spec, REFUSED).errors
    feed.commit(*parcels(range(10)), status=REFUSED)
    assert contents(lake) == original


@pytest.mark.parametrize("missing", ["*.metadata.json", "*.avro", "*.parquet"])
def test_a_copy_that_lacks_files_is_not_adopted(
    tenon: Tenon, feed: Feed, lake: Lake, missing: str
) -> None:
    feed.rewrite(1)
    original, copy = contents(lake), copied(lake)
    for path in list(home(copy).rglob(missing)):
        path.unlink()
    feed.sink = copy.sink
    assert "lake.parcel" in adopt(tenon, feed.spec, REFUSED).errors
    feed.commit(*parcels([5]), status=REFUSED)
    assert contents(lake) == original


@on_catalog("open_catalog")
def test_only_the_embedded_catalog_adopts(tenon: Tenon, feed: Feed) -> None:
    for sink in (feed.sink, {"type": "file", "uri": "out"}):
        feed.sink = sink
        feed.table.pop("primaryKey", None)
        assert "embedded" in adopt(tenon, feed.spec, REFUSED).errors
