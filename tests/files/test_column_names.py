"""A name in the spec finds its column, however a header spells it."""

from support.process import FAILED, Tenon
from support.rows import pick
from support.specs import ZONE, from_files, step, table

from .reading import join, load, output


def test_a_reference_is_keyed_in_any_case_under_a_wildcard(tenon: Tenon) -> None:
    join(tenon, "ID,Zone\n7,north\n", 7, select=["*"])
    assert output(tenon) == [{"depot_id": 7, "depot.ID": "7", "depot.Zone": "north"}]


def test_an_exact_name_wins_and_two_near_ones_are_refused(tenon: Tenon) -> None:
    join(tenon, "ID,id,zone\n1,7,north\n", 7)
    assert pick(output(tenon), ZONE) == [("north",)]
    assert "two columns" in load(tenon, "ID,Id\n1,2\n", {"id": "long"}, FAILED).errors


def test_a_column_is_not_respelled_as_one_that_a_step_adds(tenon: Tenon) -> None:
    tenon.write("depots.csv", "id,zone\n7,north\n")
    tenon.write("in/rows.csv", "Depot ID,Zone\n7,own\n")
    second = step("depots.csv", table="again", on={"zone": "zone"}, joinType="left semi")
    steps = step("depots.csv", merge="stream"), second
    tenon.run(from_files(table("rows.csv", "rows.jsonl", *steps)))
    assert output(tenon) == [{"depot_id": "7", "Zone": "own", "zone": "north"}]


def test_later_files_take_the_first_ones_spelling(tenon: Tenon) -> None:
    tenon.write("in/a.csv", "id,zone\n7,north\n")
    tenon.write("in/b.csv", "Depots\nZone;ID\nsouth;8\n")
    tenon.run(from_files(table("*.csv", "rows.jsonl")))
    assert pick(output(tenon), "id", "zone") == [("7", "north"), ("8", "south")]
