"""A warehouse that was fed from files: its catalog, positions, delete files and expiry notes."""

from collections.abc import Iterable
from itertools import chain

import pytest
from pyiceberg.manifest import DataFileContent

from history.edits import planned
from iceberg import storage
from iceberg.marks import in_both_formats
from iceberg.retention import BY_CATALOG, BY_TENON, LOG_LENGTH
from support.lake import Lake
from support.process import FAILED, Tenon
from support.rows import Row, jsonl
from support.specs import PARCEL_COLUMNS, ZONE, Spec, from_files, step, table

from .recording import Recording

pytestmark = [pytest.mark.case("files"), in_both_formats]

ZONES = {7: "north", 8: "south"}
LATER_ZONES = {7: "east", 8: "west"}
"""They would show in the recorded rows if those were read again."""
OPS = {"insert": "c", "update": "u", "delete": "d"}
Change = tuple[str, int, int]
RECORDED: list[list[Change]] = [
    [("insert", number, 7 + number % 2) for number in range(20)],
    [("update", 0, 8), ("delete", 1, 8)],
    [("insert", 20, 7), ("delete", 2, 7)],
    [("update", 3, 7)],
]
LATER: list[Change] = [("update", 4, 8), ("delete", 3, 7), ("insert", 1, 7), ("delete", 20, 7)]


def add_file(recording: Recording, number: int, changes: list[Change]) -> None:
    def envelope(op: str, key: int, depot: int) -> object:
        side = "before" if op == "delete" else "after"
        return {"op": OPS[op], side: {"id": key, "depot_id": depot}}

    recording.write(f"in/{number}.jsonl", jsonl(*(envelope(*change) for change in changes)))


def pipeline(recording: Recording, lake: Lake, version: int, **maintenance: str) -> Spec:
    depot = step(str(recording.home / "depots.jsonl"))
    every = table("*.jsonl", "every", depot, columns=PARCEL_COLUMNS, writeMode="append")
    latest = table("*.jsonl", "latest", depot, columns=PARCEL_COLUMNS, primaryKey=["id"])
    sink = lake.sink | {"formatVersion": version, "maintenance": {"keepSnapshots": 2} | maintenance}
    latest["partitionBy"] = [ZONE]
    return from_files(every, latest, sink=sink, uri=str(recording.home / "in"), format="debezium")


def write_depots(recording: Recording, zones: dict[int, str]) -> None:
    recording.write("depots.jsonl", jsonl(*({"id": n, "zone": zone} for n, zone in zones.items())))


def joined(changes: Iterable[Change], zones: dict[int, str]) -> list[Row]:
    return [(op, key, None if op == "delete" else zones[depot]) for op, key, depot in changes]


def assert_holds(lake: Lake, changes: list[Row]) -> None:
    lake.assert_rows("every", changes, "_op", "id", ZONE)
    last = {change[1]: change for change in changes}.values()
    lake.assert_rows(
        "latest", [(key, zone) for op, key, zone in last if op != "delete"], "id", ZONE
    )


def record_a_warehouse(tenon: Tenon, recording: Recording, lake: Lake, version: int) -> None:
    write_depots(recording, ZONES)
    for number, changes in enumerate(RECORDED):
        add_file(recording, number, changes)
        tenon.run(pipeline(recording, lake, version))
    recording.save_files()


def test_a_warehouse_takes_only_the_new_file_and_its_expired_files_are_deleted(
    tenon: Tenon, recording: Recording, lake: Lake, version: int
) -> None:
    recording.restore_files()
    recorded = joined(chain(*RECORDED), ZONES)
    assert_holds(lake, recorded)
    assert lake.live_files("latest", DataFileContent.POSITION_DELETES)
    expired = storage.stored(lake, "latest") - storage.needed(lake, "latest")
    assert expired

    write_depots(recording, LATER_ZONES)
    add_file(recording, len(RECORDED), LATER)
    tenon.run(pipeline(recording, lake, version, deleteAfter="0s"))
    assert_holds(lake, recorded + joined(LATER, LATER_ZONES))
    for name in ("every", "latest"):
        assert storage.stored(lake, name) == storage.needed(lake, name)
    assert not list(recording.home.rglob(f"{storage.NOTES}/*"))


@pytest.mark.parametrize("recording", ["f2d3346"], indirect=True)
def test_the_deletion_of_old_metadata_files_passes_from_the_catalog_to_tenon(
    tenon: Tenon, recording: Recording, lake: Lake, version: int
) -> None:
    recording.restore_files()
    assert lake.table("latest").properties[BY_CATALOG] == "true"
    # Another length of the log than the release set shows that the user has chosen.
    path = storage.local(lake.table("every").metadata_location)
    path.write_text(path.read_text().replace(f'"{LOG_LENGTH}":"25"', f'"{LOG_LENGTH}":"7"'))
    add_file(recording, len(RECORDED), LATER)
    tenon.run(pipeline(recording, lake, version))
    for name, expected in {"latest": ("false", "true"), "every": ("true", None)}.items():
        properties = lake.table(name).properties
        assert (properties[BY_CATALOG], properties.get(BY_TENON)) == expected


def with_tiers(recording: Recording, lake: Lake, version: int, **settings: object) -> Spec:
    """Edits the step of both targets."""
    depots = ({"id": n, "zone": zone, "tier": f"tier {n}"} for n, zone in LATER_ZONES.items())
    recording.write("depots.jsonl", jsonl(*depots))
    spec = pipeline(recording, lake, version)
    for target in spec["tables"]:
        target["enrich"][0].update(settings)
    return spec


def test_an_edit_fills_and_renames_the_columns_of_recorded_rows(
    tenon: Tenon, recording: Recording, lake: Lake, version: int
) -> None:
    recording.restore_files()
    every, latest = lake.rows("every", "id", ZONE), lake.rows("latest", "id", ZONE, "depot_id")
    spec = with_tiers(recording, lake, version, select=["zone", "tier"], **{"as": {ZONE: "area"}})
    spec["tables"][1]["partitionBy"] = ["area"]
    assert planned(tenon.check(spec)) == [
        "fills `depot.tier`",
        *[f"renames `{ZONE}` to `area`"] * 2,
    ]
    tenon.run(spec)
    assert ZONE not in lake.types("every") | lake.types("latest")
    lake.assert_rows("every", [(*row, None) for row in every], "id", "area", "depot.tier")
    filled = [(key, zone, f"tier {depot}") for key, zone, depot in latest]
    lake.assert_rows("latest", filled, "id", "area", "depot.tier")
    assert planned(tenon.check(spec)) == []


def test_an_edit_drops_a_recorded_column_and_until_then_verify_fails(
    tenon: Tenon, recording: Recording, lake: Lake, version: int
) -> None:
    recording.restore_files()
    every, latest = lake.rows("every", "id", ZONE), lake.rows("latest", "id", "depot_id")
    spec = with_tiers(recording, lake, version, select=["tier"])
    spec["tables"][1]["partitionBy"] = []
    assert f"drops `{ZONE}`" in planned(tenon.verify(spec, "--settle", "0s", status=FAILED))
    tenon.run(spec)
    lake.assert_rows("every", every, "id", ZONE)
    # DuckDB aborts on a table that was once partitioned by a column that is gone.
    assert lake.rows("latest") == [(key, depot, f"tier {depot}") for key, depot in latest]
    tenon.verify(spec, "--strict")
