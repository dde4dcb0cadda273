"""What a step does with a hit, a miss and a change, and how it names its columns."""

import pytest

from support.database import Database
from support.lake import Lake
from support.process import BAD_SPEC, Tenon
from support.rows import Record, jsonl, read_file
from support.specs import PARCEL_COLUMNS, ZONE, Spec, from_files, step, table


def enriched(tenon: Tenon, source: str, *steps: Spec, **settings: object) -> list[Record]:
    tenon.run(from_files(table(source, "parcels.jsonl", *steps, **settings)))
    return read_file(tenon.folder / "out/parcels.jsonl")


@pytest.fixture(params=["rows", "documents"])
def columns(request: pytest.FixtureRequest) -> Spec | None:
    """The `columns` that give a stream of parcels each of its two shapes."""
    return PARCEL_COLUMNS if request.param == "rows" else None


HIT, MISS, NULL = ({"id": n, "depot_id": depot} for n, depot in enumerate([7, 99, None]))


@pytest.mark.parametrize(
    ("join_type", "expected"),
    [
        ("left", [HIT | {ZONE: "north"}, MISS | {ZONE: None}, NULL | {ZONE: None}]),
        ("inner", [HIT | {ZONE: "north"}]),
        ("left semi", [HIT]),
        ("left anti", [MISS, NULL]),
    ],
)
def test_the_join_type_decides_what_becomes_of_hits_and_misses(
    tenon: Tenon, columns: Spec | None, join_type: str, expected: list[Record]
) -> None:
    tenon.write("in/parcels.jsonl", jsonl(HIT, MISS, NULL))
    tenon.write("depots.csv", "id,zone\n7,north\n,nowhere\n,nowhere\n")
    depots = step("depots.csv", joinType=join_type)
    assert enriched(tenon, "parcels.jsonl", depots, columns=columns) == expected


@pytest.mark.parametrize(
    ("join_type", "kept", "dropped"), [("inner", 7, 99), ("left semi", 7, 99), ("left anti", 99, 7)]
)
def test_an_update_that_the_join_drops_removes_the_row(
    tenon: Tenon, db: Database, lake: Lake, join_type: str, kept: int, dropped: int
) -> None:
    db.create_depots((7, "north"))
    db.create_parcels((1, kept))
    run = tenon.start(
        db.pipeline(lake.sink, db.table("parcel", step(db.reference(), joinType=join_type)))
    )
    run.wait_for(lambda: lake.rows("parcel", "id"), [(1,)])
    db.run(f"UPDATE parcel SET depot_id = {dropped}")
    run.wait_for(lambda: lake.rows("parcel", "id"), [])
    db.run(f"UPDATE parcel SET depot_id = {kept}")
    run.wait_for(lambda: lake.rows("parcel", "id"), [(1,)])
    run.stop()


def test_a_delete_lands_after_its_reference_row_has_gone(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    db.create_depots((7, "north"))
    db.create_parcels((1, 7), (2, 7))
    spec = db.pipeline(lake.sink, db.table("parcel", step(db.reference(), joinType="inner")))
    tenon.once(spec)
    db.run("DELETE FROM depot", "DELETE FROM parcel WHERE id = 1")
    tenon.once(spec)
    assert lake.rows("parcel") == [(2, 7, "north")]


def test_a_key_of_several_columns_matches_on_all_of_them(tenon: Tenon) -> None:
    tenon.write("depots.csv", "country,code,zone\na,bc,one\nab,c,two\na,c,three\n")
    tenon.write("in/parcels.csv", "land,depot\na,bc\nab,c\nab,bc\na,\n")
    depots = step("depots.csv", on={"land": "country", "depot": "code"})
    assert [r[ZONE] for r in enriched(tenon, "parcels.csv", depots)] == ["one", "two", None, None]


def test_a_key_may_mix_integers_of_any_width_with_text(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    depot_columns = "id BIGINT UNSIGNED, country CHAR(2), zone TEXT"
    db.create("depot", depot_columns, (7, "pt", "north"), (7, "es", "east"), (2**32 + 8, "pt", "x"))
    parcel_columns = "id INT PRIMARY KEY, depot_id TINYINT, land VARCHAR(9)"
    db.create("parcel", parcel_columns, (1, 7, "es"), (2, 7, "pt"), (3, 8, "pt"))
    depots = step(db.reference("SELECT * FROM depot"), on={"depot_id": "id", "land": "country"})
    tenon.once(db.pipeline(lake.sink, db.table("parcel", depots)))
    assert lake.rows("parcel", "id", ZONE) == [(1, "east"), (2, "north"), (3, None)]


def test_a_later_step_keys_on_an_earlier_steps_output(tenon: Tenon, columns: Spec | None) -> None:
    tenon.write("in/parcels.jsonl", jsonl(HIT, MISS))
    tenon.write("depots.csv", "id,zone\n7,north\n")
    tenon.write("zones.csv", "name,manager\nnorth,Ana\n")
    zones = step("zones.csv", table="zone", on={ZONE: "name"}, select=["manager"])
    assert enriched(tenon, "parcels.jsonl", step("depots.csv"), zones, columns=columns) == [
        HIT | {ZONE: "north", "zone.manager": "Ana"},
        MISS | {ZONE: None, "zone.manager": None},
    ]


def test_a_document_key_matches_as_a_number_or_as_its_text(tenon: Tenon, db: Database) -> None:
    db.create_depots((7, "north"))
    keys = [7, "7", "7x", None, 7.5, [7]]
    tenon.write("in/parcels.jsonl", jsonl(*({"depot_id": key} for key in keys), {}))
    zones = [record[ZONE] for record in enriched(tenon, "parcels.jsonl", step(db.reference()))]
    assert zones == ["north", "north", None, None, None, None, None]


def test_a_pointer_finds_a_key_inside_a_document(tenon: Tenon) -> None:
    tenon.write("depots.csv", "id,zone\n7,north\n")
    tenon.write("in/parcels.jsonl", jsonl({"route": {"depot": 7}}, {"route": 7}))
    records = enriched(tenon, "parcels.jsonl", step("depots.csv", on={"/route/depot": "id"}))
    assert [record[ZONE] for record in records] == ["north", None]


def test_keys_of_different_types_are_refused_at_start(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    db.create_depots((7, "north"))
    db.create("parcel", "id INT PRIMARY KEY, depot_id VARCHAR(9)", (1, "7"))
    run = tenon.once(db.pipeline(lake.sink, db.table("parcel", step(db.reference()))), BAD_SPEC)
    assert all(word in run.errors for word in ("depot_id", "string", "long", "CAST"))
    assert not lake.has("parcel")


def test_large_numbers_keep_every_digit(tenon: Tenon, db: Database) -> None:
    db.create_depots((9007199254740992, "a"), (9007199254740993, "b"))
    members = '"depot_id":9007199254740993,"tag":555000000000000000000001,"x":1.10e+400'
    tenon.write("in/parcels.jsonl", f"{{{members}}}\n")
    [record] = enriched(tenon, "parcels.jsonl", step(db.reference()))
    assert record[ZONE] == "b"
    assert members in (tenon.folder / "out/parcels.jsonl").read_text()


def test_text_keys_keep_their_leading_zeros(tenon: Tenon) -> None:
    tenon.write("depots.csv", "id,zone\n007,padded\n7,plain\n")
    tenon.write("in/parcels.csv", "depot_id\n007\n7\n07\n")
    assert enriched(tenon, "parcels.csv", step("depots.csv", select=["*"])) == [
        {"depot_id": "007", "depot.id": "007", ZONE: "padded"},
        {"depot_id": "7", "depot.id": "7", ZONE: "plain"},
        {"depot_id": "07", "depot.id": None, ZONE: None},
    ]


@pytest.mark.parametrize("ignore_case", [False, True])
def test_text_that_is_compared_by_bytes_can_still_ignore_case(
    tenon: Tenon, db: Database, lake: Lake, ignore_case: bool
) -> None:
    insensitive = "VARCHAR(9) COLLATE utf8mb4_0900_ai_ci"
    db.create("depot", f"id {insensitive}, zone TEXT", ("cafe", "north"), ("ÉTÉ", "south"))
    db.create("parcel", f"id INT PRIMARY KEY, depot_id {insensitive}", (1, "CAFE"), (2, "été"))
    depots = step(db.reference(), compare="bytes", ignoreCase=ignore_case)
    assert "warning" not in tenon.once(db.pipeline(lake.sink, db.table("parcel", depots))).stderr
    expected = [(1, "north"), (2, "south")] if ignore_case else [(1, None), (2, None)]
    assert lake.rows("parcel", "id", ZONE) == expected


@pytest.mark.parametrize(("merge", "winner"), [("stream", "event"), ("table", "reference")])
def test_an_unprefixed_merge_of_documents_is_shallow_and_has_one_winner(
    tenon: Tenon, merge: str, winner: str
) -> None:
    tenon.write("depots.jsonl", jsonl({"id": 7, "clash": {"reference": 1}, "zone": "north"}))
    hit = '{"depot_id": 7, "cl\\u0061sh": {"event": 1}}\n'
    miss = '{"depot_id":  99, "clash": 1.50}\n'
    tenon.write("in/parcels.jsonl", hit + miss)
    depots = step("depots.jsonl", merge=merge, select=["clash", "zone"])
    merged, _ = enriched(tenon, "parcels.jsonl", depots)
    assert merged == {"depot_id": 7, "clash": {winner: 1}, "zone": "north"}
    assert (tenon.folder / "out/parcels.jsonl").read_text().endswith(miss)


@pytest.mark.parametrize(("merge", "winner"), [("stream", "event"), ("table", "reference")])
def test_an_unprefixed_merge_of_rows_has_one_winner(tenon: Tenon, merge: str, winner: str) -> None:
    tenon.write("depots.csv", "id,clash,zone\n7,reference,north\n")
    tenon.write("in/parcels.csv", "depot_id,clash\n7,event\n99,event\n")
    depots = step("depots.csv", merge=merge, select=["clash", "zone"])
    assert enriched(tenon, "parcels.csv", depots) == [
        {"depot_id": "7", "clash": winner, "zone": "north"},
        {"depot_id": "99", "clash": "event", "zone": None},
    ]


def test_two_columns_of_one_name_are_refused(tenon: Tenon) -> None:
    tenon.write("depots.csv", "id,zone\n7,north\n")
    tenon.write("in/parcels.csv", "depot_id,label\n7,a\n")
    depots = step("depots.csv", **{"as": {ZONE: "label"}})
    run = tenon.run(from_files(table("parcels.csv", "parcels.csv", depots)), BAD_SPEC)
    assert "`label`" in run.errors


def test_an_event_may_not_key_on_a_filtered_column(tenon: Tenon, db: Database, lake: Lake) -> None:
    db.create_depots()
    db.create_parcels()
    parcels = db.table("parcel", step(db.reference()), columnFilter=["id"])
    assert "depot_id" in tenon.once(db.pipeline(lake.sink, parcels), BAD_SPEC).errors
