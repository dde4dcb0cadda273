"""SQLite's loose names and types, and its long queries."""

import sqlite3

import pytest

from support.process import REFUSED, Tenon
from support.rows import jsonl, read_file
from support.specs import ZONE, from_files, table

from .stores import SQLITE, Site, on

pytestmark = on(SQLITE)


@pytest.mark.parametrize(
    "query",
    [
        'SELECT id, "zoen" AS zone FROM depot',
        'SELECT id, zone FROM depot WHERE "zoen" IS NOT NULL',
    ],
    ids=["selected", "in a condition"],
)
def test_a_misspelt_name_in_double_quotes_is_an_error(tenon: Tenon, site: Site, query: str) -> None:
    site.create_depots("INT", (1, 7, "north"))
    site.create_parcels("INT", 7)
    spec = site.pipeline(site.step(query))
    for run in (tenon.check(spec, status=REFUSED), tenon.run(spec, REFUSED)):
        assert "no such column" in run.errors
    tenon.run(site.pipeline(site.step(query.replace("zoen", "zone"))))
    assert site.zones() == ["north"]


@pytest.mark.parametrize(
    ("declared", "usual", "late", "kind", "expected"),
    [
        ("NUMERIC", 2, 2.5, "double", [2, 2.5]),
        ("", 2, 2.5, "double", [2, 2.5]),
        ("", None, 3, "string", [None, "3"]),
        ("NUMERIC", 2, "n/a", "string", ["2", "n/a"]),
    ],
)
def test_a_column_without_a_firm_type_is_typed_by_all_its_rows(
    tenon: Tenon,
    site: Site,
    declared: str,
    usual: object,
    late: object,
    kind: str,
    expected: list[object],
) -> None:
    last = 20_000
    site.store.run("BEGIN")
    rows = ((n, late if n == last else usual) for n in range(last + 1))
    site.store.create("depot", f"id INT, zone {declared}", *rows)
    site.store.run("COMMIT")
    site.create_parcels("INT", 0, last)
    tenon.run(site.pipeline(site.step("SELECT * FROM depot")))
    assert (site.lake.types("parcel")[ZONE], site.zones()) == (kind, expected)


def test_a_numeric_key_with_fractions_compares_by_value(tenon: Tenon, site: Site) -> None:
    site.create_depots("NUMERIC", (1, 2, "whole"), (2, 0.1, "tenth"), (3, 2.5, "half"))
    tenon.write("in/rows.csv", "depot_id\n2.00\n0.10\n2.5\n25\n")
    tenon.write("in/documents.jsonl", jsonl(*({"depot_id": key} for key in (2.0, 0.1, 2.5, 25))))
    names = ("rows.csv", "documents.jsonl")
    tenon.run(from_files(*(table(name, f"{name}.jsonl", site.step()) for name in names)))
    for name in names:
        records = read_file(tenon.folder / f"out/{name}.jsonl")
        assert [record[ZONE] for record in records] == ["whole", "tenth", "half", None], name


@pytest.mark.parametrize("zone", ["zone", "zone || ''"], ids=["while loading", "while typing"])
def test_sigterm_stops_a_query_that_never_gives_a_row(tenon: Tenon, site: Site, zone: str) -> None:
    site.create_depots("INT", (1, 7, "north"))
    site.create_parcels("INT", 7)
    endless = f"""WITH RECURSIVE counter(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM counter)
        SELECT id, {zone} AS zone FROM depot WHERE id = (SELECT max(i) FROM counter)"""
    looks: list[bool] = []

    def stays_locked() -> bool:
        """Reading the schema locks the file too, but only for a moment."""
        try:
            site.store.run("BEGIN EXCLUSIVE", "ROLLBACK")
        except sqlite3.OperationalError:
            looks.append(True)
        else:
            looks.clear()
        return len(looks) >= 3

    run = tenon.start(site.pipeline(site.step(endless)))
    run.wait_until(stays_locked, "the query to run")
    run.stop()
    assert not site.lake.has("parcel") or site.lake.rows("parcel") == []
