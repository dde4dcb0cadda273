"""Rows that share a key count as one if they agree. If not, the step must choose."""

from support.database import MYSQL
from support.process import FAILED, Run, Tenon
from support.rows import Row
from support.specs import Spec

from .stores import FILES, FOLLOW, FOLLOWED, POSTGRES, QUERIES, Site, through

on_every_reference = through(*QUERIES, *FOLLOWED, *FILES)
CHOICES = ("first", "last")


def assert_names_duplicate(run: Run, key: str) -> None:
    assert all(word in run.errors.lower() for word in ("duplicate key", "depot", key)), run.errors
    assert "duplicates" in run.errors, "it says how to choose"


def choosing(site: Site, **settings: object) -> Spec:
    """Has a step for each choice, named after it."""
    return site.pipeline(*(site.step(table=one, duplicates=one, **settings) for one in CHOICES))


def chosen(site: Site) -> list[Row]:
    return list(zip(*map(site.zones, CHOICES), strict=True))


@on_every_reference
def test_rows_that_agree_on_the_selected_columns_count_as_one(tenon: Tenon, site: Site) -> None:
    """They differ in `n`, which is not selected."""
    rows = [("EUR", "978"), ("XXX", None), ("EUR", "978"), ("XXX", None), ("EUR", "978")]
    no_key = [(None, "one"), (None, "other")]
    site.create_depots("VARCHAR(9)", *((n, *row) for n, row in enumerate(rows + no_key)))
    site.create_parcels("VARCHAR(9)", "EUR", "XXX", "USD", None)
    tenon.once(site.pipeline(site.step(), site.step(table="kept", joinType="inner")))
    assert site.zones() == site.zones("kept") == ["978", None]


@on_every_reference
def test_rows_that_disagree_fail_a_join_that_adds_their_columns(tenon: Tenon, site: Site) -> None:
    """No parcel asks for the key."""
    site.create_depots("INT", (1, 4711, "100"), (2, 7, "north"), (3, 4711, "100"), (4, 4711, "200"))
    site.create_parcels("INT", 7)
    assert_names_duplicate(tenon.once(site.pipeline(), FAILED), "4711")
    assert not site.lake.has("parcel") or site.lake.rows("parcel") == []


@through((MYSQL, "query"), (POSTGRES, FOLLOW), *FILES)
def test_a_null_disagrees_with_a_value(tenon: Tenon, site: Site) -> None:
    site.create_depots("INT", (1, 4711, None), (2, 4711, "0"))
    site.create_parcels("INT", 4711)
    assert_names_duplicate(tenon.once(site.pipeline(site.step(joinType="inner")), FAILED), "4711")


@through((MYSQL, "query"), (POSTGRES, FOLLOW), *FILES)
def test_rows_that_disagree_are_no_matter_to_a_filter(tenon: Tenon, site: Site) -> None:
    site.create_depots("INT", (1, 2, "north"), (2, 2, "south"))
    site.create_parcels("INT", 2, 2, 9)
    known = site.step(joinType="left semi")
    unlisted = site.step(table="listed", on={"id": "id"}, joinType="left anti")
    tenon.once(site.pipeline(known, unlisted))
    assert site.lake.rows("parcel") == [(1, 2)]


@on_every_reference
def test_duplicates_chooses_by_row_order_or_by_primary_key(tenon: Tenon, site: Site) -> None:
    """That order is neither the one of the inserts, nor of the zones, nor of `n` as text."""
    shared = [(9, 7, "a"), (256, 7, "last"), (-3, 7, "first"), (-2, 7, "z"), (10, 7, "b")]
    site.create_depots("INT", *shared, (1, 8, "only"), (2, 9, None), (3, 9, "value"))
    site.create_parcels("INT", 7, 8, 9, 10)
    tenon.once(choosing(site))
    assert chosen(site) == [("first", "last"), ("only", "only"), (None, "value"), (None, None)]


@through(*QUERIES, *FOLLOWED)
def test_keys_that_only_the_collation_makes_equal_are_duplicates(tenon: Tenon, site: Site) -> None:
    site.create_depots(site.caseless, (1, "ACME", "north"), (2, "acme", "south"))
    site.create_parcels(site.caseless, "ACME", "acme", "Acme")
    choices = [site.step(table=one, duplicates=one) for one in CHOICES]
    assert_names_duplicate(tenon.once(site.pipeline(site.step(), *choices), FAILED), "acme")
    tenon.once(site.pipeline(site.step(compare="bytes"), *choices))
    assert site.zones() == ["north", "south", None]
    assert chosen(site) == [("north", "south")] * 3


@through((MYSQL, "query"), (POSTGRES, FOLLOW))
def test_selected_values_must_agree_to_the_byte(tenon: Tenon, site: Site) -> None:
    site.create_depots(site.caseless, (1, "ACME", "north"), (2, "acme", "north"))
    site.create_parcels(site.caseless, "Acme")
    with_key = site.pipeline(site.step(select=["id", "zone"]))
    assert_names_duplicate(tenon.once(with_key, FAILED), "acme")
    tenon.once(site.pipeline())
    assert site.zones() == ["north"]


@through(*FOLLOWED)
def test_a_duplicate_in_the_log_fails_only_the_event_that_meets_it(
    tenon: Tenon, site: Site
) -> None:
    site.create_depots("INT", (1, 4711, "north"), (2, 8, "south"))
    site.create_parcels("INT", 4711)
    spec = site.pipeline()
    tenon.once(spec)
    site.store.run(
        "INSERT INTO depot VALUES (3, 4711, 'north')",
        "INSERT INTO parcel VALUES (2, 4711)",
        "UPDATE depot SET zone = 'east' WHERE n = 3",
        "INSERT INTO parcel VALUES (3, 8)",
        "DELETE FROM depot WHERE n = 1",
        "INSERT INTO parcel VALUES (4, 4711)",
        "BEGIN",
        "INSERT INTO depot VALUES (4, 4711, 'west')",
        "INSERT INTO parcel VALUES (5, 4711)",
        "DELETE FROM depot WHERE n = 3",
        "COMMIT",
    )
    tenon.once(spec)
    landed = ["north", "north", "south", "east", "west"]
    assert site.zones() == landed

    site.store.run(
        "INSERT INTO depot VALUES (5, 4711, 'brief')",
        "INSERT INTO parcel VALUES (6, 4711)",
        "DELETE FROM depot WHERE n = 5",
    )
    assert_names_duplicate(tenon.once(spec, FAILED), "4711")
    assert site.zones() == landed
    tenon.once(site.pipeline(site.step(duplicates="last")))
    assert site.zones() == [*landed, "brief"]


@through(*FOLLOWED)
def test_a_followed_row_is_uncovered_when_the_chosen_one_goes_also_after_a_restart(
    tenon: Tenon, site: Site
) -> None:
    site.create_depots("INT", (20, 7, "b"), (100, 7, "c"))
    site.create_parcels("INT", 7)
    spec = choosing(site)
    tenon.once(spec)
    expected: list[Row] = [("b", "c")]
    runs: list[dict[str, Row]] = [
        {
            "INSERT INTO depot VALUES (3, 7, 'a')": ("a", "c"),
            "UPDATE depot SET zone = 'B' WHERE n = 20": ("a", "c"),
        },
        {
            "INSERT INTO depot VALUES (50, 7, 'm')": ("a", "c"),
            "DELETE FROM depot WHERE n = 100": ("a", "m"),
            "UPDATE depot SET n = 70 WHERE n = 3": ("B", "a"),
        },
        {
            "UPDATE depot SET id = 8 WHERE n = 70": ("B", "m"),
            "DELETE FROM depot WHERE n = 20": ("m", "m"),
            "DELETE FROM depot WHERE n = 50": (None, None),
        },
    ]
    for changes in runs:
        for change, zones in changes.items():
            expected.append(zones)
            site.store.run(change, f"INSERT INTO parcel VALUES ({len(expected)}, 7)")
        assert "from its mirror" in tenon.once(spec).stderr
        assert chosen(site) == expected


@through((MYSQL, FOLLOW), (POSTGRES, FOLLOW))
def test_a_repair_takes_the_row_that_is_uncovered(tenon: Tenon, site: Site) -> None:
    site.create_depots("INT", (1, 7, "a"), (2, 7, "b"), (3, 7, "c"))
    site.create_parcels("INT", 7)
    run = tenon.start(choosing(site, onChange="repair"))
    run.wait_for(lambda: site.lake.rows("parcel"), [(1, 7, "a", "c")])
    site.store.run("DELETE FROM depot WHERE n = 3")
    run.wait_for(lambda: site.lake.rows("parcel"), [(1, 7, "a", "b")])
    site.store.run("DELETE FROM depot WHERE n = 1")
    run.wait_for(lambda: site.lake.rows("parcel"), [(1, 7, "b", "b")])
    run.stop()
