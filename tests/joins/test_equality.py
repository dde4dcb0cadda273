"""Keys are equal where the reference's database says that they are."""

import pytest

from support.database import MARIADB, MYSQL, Database
from support.postgres import PgDatabase
from support.process import BAD_SPEC, Tenon
from support.rows import jsonl, read_file
from support.specs import JOIN_TYPES, ZONE, from_files, table

from .stores import (
    FILES,
    FOLLOWED,
    POSTGRES,
    QUERIES,
    SERVERS,
    SQLITE,
    Site,
    both_ways,
    on,
    through,
)

OWN_JOIN = "SELECT p.id, d.zone FROM parcel p JOIN depot d ON d.id = p.depot_id"


@both_ways(MYSQL, MARIADB)
def test_every_child_of_a_foreign_key_finds_its_parent(tenon: Tenon, site: Site) -> None:
    db = site.store
    db.create("depot", "id VARCHAR(9) PRIMARY KEY, zone TEXT", ("ACME", "north"), ("JOSÉ", "south"))
    child = "VARCHAR(9), FOREIGN KEY (depot_id) REFERENCES depot (id)"
    site.create_parcels(child, "ACME", "acme", "JOSE")
    spec = site.pipeline(site.step("SELECT * FROM depot", joinType="inner"))
    assert "warning" not in tenon.check(spec).stderr
    tenon.once(spec)
    db.insert("parcel", (4, "josé"))
    tenon.once(spec)
    assert site.zones() == ["north", "north", "south", "south"]
    site.lake.assert_rows("parcel", db.rows(OWN_JOIN), "id", ZONE)
    assert "ok, 4 rows equal" in tenon.verify(spec).stdout


@through(*QUERIES, *FOLLOWED)
def test_compare_bytes_sets_the_collation_aside_for_its_own_step(tenon: Tenon, site: Site) -> None:
    site.create_depots(site.caseless, (1, "ACME", "north"))
    site.create_parcels(site.caseless, "ACME", "acme", "acne")
    steps = (site.step(table=f"by_{how}", compare=how) for how in ("bytes", "collation"))
    tenon.once(site.pipeline(site.step(), *steps))
    assert site.zones() == site.zones("by_collation") == ["north", "north", None]
    assert site.zones("by_bytes") == ["north", None, None]


@through(*FILES)
def test_a_file_has_no_collation(tenon: Tenon, site: Site) -> None:
    site.create_depots("TEXT", (1, "ACME", "north"), (2, "acme", "south"))
    site.create_parcels("TEXT", "ACME", "acme", "Acme", "ACME ")
    tenon.once(site.pipeline())
    assert site.zones() == ["north", "south", None, None]


@both_ways(MYSQL, POSTGRES, SQLITE)
def test_each_part_of_a_key_compares_as_its_reference_column_does(tenon: Tenon, site: Site) -> None:
    exact = "VARCHAR(9) COLLATE utf8mb4_0900_bin" if isinstance(site.store, Database) else "TEXT"
    depot = f"n INT PRIMARY KEY, id {site.caseless}, land {exact}, zone TEXT"
    site.store.create("depot", depot, (1, "ACME", "pt", "north"), (2, "ACME", "PT", "south"))
    keys = [("acme", "pt"), ("Acme", "PT"), ("ACME", "Pt"), ("ACMEp", "t")]
    parcel = f"id INT PRIMARY KEY, depot_id {exact}, land {site.caseless}"
    site.store.create("parcel", parcel, *((n, *key) for n, key in enumerate(keys)))
    tenon.once(site.pipeline(site.step(on={"depot_id": "id", "land": "land"})))
    assert site.zones() == ["north", "south", None, None]


@pytest.mark.parametrize(
    ("store", "keys"),
    [
        (
            MYSQL,
            {
                "CONCAT(id, '')": "case",
                "id COLLATE utf8mb4_bin": "padding",
                "id COLLATE utf8mb4_0900_bin": "nothing",
                "CONVERT(id USING latin1)": "both",
                "CONVERT(id USING latin1) COLLATE latin1_general_cs": "padding",
            },
        ),
        (
            MARIADB,
            {
                "CONCAT(id, '')": "both",
                "id COLLATE utf8mb4_bin": "padding",
                "id COLLATE utf8mb4_nopad_bin": "nothing",
                "id COLLATE utf8mb4_uca1400_nopad_ai_ci": "case",
            },
        ),
        (
            POSTGRES,
            {"id::text": "nothing", "(id || '')::citext": "case", "id::char(9)": "padding"},
        ),
        (
            SQLITE,
            {
                "id || ''": "nothing",
                "id COLLATE BINARY": "nothing",
                "id COLLATE RTRIM": "padding",
                "(id || '') COLLATE NOCASE": "case",
                "CAST(id AS TEXT)": "case",
            },
        ),
    ],
    indirect=["store"],
    ids=[*SERVERS, SQLITE],
)
def test_an_expression_has_the_collation_that_the_query_gives_it(
    tenon: Tenon, site: Site, keys: dict[str, str]
) -> None:
    """`keys` says what each expression ignores."""
    site.create_depots(site.caseless, (1, "A7", "north"))
    site.create_parcels("VARCHAR(9)", "A7", "a7", "A7 ")
    queries = (f"SELECT {key} AS id, zone FROM depot" for key in keys)
    tenon.once(site.pipeline(*(site.step(sql, table=f"s{n}") for n, sql in enumerate(queries))))
    hits = {"nothing": [1], "case": [1, 2], "padding": [1, 3], "both": [1, 2, 3]}
    for n, (key, ignored) in enumerate(keys.items()):
        assert [m for m, zone in enumerate(site.zones(f"s{n}"), 1) if zone] == hits[ignored], key


@through(*QUERIES)
def test_events_from_files_compare_under_the_references_collation(tenon: Tenon, site: Site) -> None:
    site.create_depots(site.caseless, (1, "ACME", "north"), (2, "7", "south"))
    tenon.write("in/rows.csv", "depot_id\nacme\n7\nacne\n")
    tenon.write("in/documents.jsonl", jsonl(*({"depot_id": key} for key in ("acme", 7, "acne"))))
    names = ("rows.csv", "documents.jsonl")
    tenon.run(from_files(*(table(name, f"{name}.jsonl", site.step()) for name in names)))
    for name in names:
        records = read_file(tenon.folder / f"out/{name}.jsonl")
        assert [record[ZONE] for record in records] == ["north", "south", None], name


@both_ways(MYSQL, MARIADB)
def test_a_character_that_the_references_set_lacks_is_not_a_question_mark(
    tenon: Tenon, site: Site
) -> None:
    site.create_depots("VARCHAR(9) CHARSET latin1", (1, "a?", "north"), (2, "é€", "south"))
    site.create_parcels("VARCHAR(9)", "A?", "a日", "a🙂", "É€")
    spec = site.pipeline()
    tenon.once(spec)
    site.store.insert("parcel", (5, "a本"))
    tenon.once(spec)
    assert site.zones() == ["north", None, None, "south", None]


@both_ways(POSTGRES)
def test_an_unconstrained_numeric_compares_by_value(tenon: Tenon, site: Site) -> None:
    long = "1" + "0" * 50
    stored = ("1.50", "100", "0.000", "NaN", "Infinity", f"{long}.10")
    site.create_depots("numeric", *((n, key, f"zone {n}") for n, key in enumerate(stored)))
    hits = ("1.5", "100.00", "-0", "NaN", "Infinity", f"{long}.1")
    site.create_parcels("numeric", *hits, "15", "1", "10", "-Infinity", f"{long}.11")
    tenon.once(site.pipeline(site.step(joinType="inner")))
    assert site.zones() == [f"zone {n}" for n in range(len(stored))]
    site.lake.assert_rows("parcel", site.store.rows(OWN_JOIN), "id", ZONE)


@pytest.mark.parametrize("join_type", JOIN_TYPES)
@through((MYSQL, "follow"), (POSTGRES, "query"))
def test_a_repair_reaches_every_spelling_of_a_key(tenon: Tenon, site: Site, join_type: str) -> None:
    site.create_depots(site.caseless, (1, "ACME", "north"), (2, "GONE", "south"))
    site.create_parcels(site.caseless, "acme", "Acme", "gone", "Gone", "new", "New", "never")
    often = {} if site.way == "follow" else {"refresh": "100ms"}
    depots = site.step(joinType=join_type, onChange="repair", **often)
    matched = "EXISTS (SELECT 1 FROM depot d WHERE d.id = p.depot_id)"
    own = {
        "left": OWN_JOIN.replace("JOIN", "LEFT JOIN"),
        "inner": OWN_JOIN,
        "left semi": f"SELECT id FROM parcel p WHERE {matched}",
        "left anti": f"SELECT id FROM parcel p WHERE NOT {matched}",
    }[join_type]
    columns = ("id", ZONE) if "select" in depots else ("id",)
    run = tenon.start(site.pipeline(depots))
    run.wait_for(lambda: site.lake.rows("parcel", *columns), site.store.rows(own))
    site.store.run(
        "UPDATE depot SET id = 'aCME', zone = 'east' WHERE n = 1",
        "DELETE FROM depot WHERE n = 2",
        "INSERT INTO depot VALUES (3, 'NEW', 'west')",
    )
    run.wait_for(lambda: site.lake.rows("parcel", *columns), site.store.rows(own))
    run.stop()


def unmatchable(site: Site) -> tuple[str, str]:
    """The name of a collation whose equality cannot be learned, and a type that has it."""
    if isinstance(site.store, PgDatabase):
        options = "provider = icu, locale = 'und-u-ks-level1', deterministic = false"
        site.store.run(f"CREATE COLLATION loose ({options})")
        return "loose", "text COLLATE loose"
    return "latin2_czech_cs", "VARCHAR(9) COLLATE latin2_czech_cs"


@both_ways(*SERVERS)
def test_a_collation_that_cannot_be_matched_is_refused_until_the_step_compares_bytes(
    tenon: Tenon, site: Site
) -> None:
    name, kind = unmatchable(site)
    site.create_depots(kind, (1, "ACME", "north"))
    site.create_parcels(kind, "ACME", "acme")
    for run in (
        tenon.check(site.pipeline(), status=BAD_SPEC),
        tenon.once(site.pipeline(), BAD_SPEC),
    ):
        assert "compare: bytes" in run.errors
        assert name in run.errors
    assert not site.lake.has("parcel")
    tenon.once(site.pipeline(site.step(compare="bytes")))
    assert site.zones() == ["north", None]


@both_ways(MYSQL, POSTGRES)
def test_only_the_collation_of_the_references_key_need_be_matched(tenon: Tenon, site: Site) -> None:
    _, kind = unmatchable(site)
    depot = f"n INT PRIMARY KEY, id {site.caseless}, zone {kind}"
    site.store.create("depot", depot, (1, "ACME", "north"))
    site.create_parcels(kind, "acme")
    tenon.once(site.pipeline())
    assert site.zones() == ["north"]


@on(SQLITE)
@pytest.mark.parametrize(
    ("key", "wrong", "right"), [("compare", "byte", "`bytes`"), ("duplicates", "lats", "`last`")]
)
def test_a_mistyped_choice_is_refused_with_the_right_one(
    tenon: Tenon, site: Site, key: str, wrong: str, right: str
) -> None:
    site.create_parcels("TEXT")
    spec = site.pipeline(site.step() | {key: wrong})
    assert right in tenon.check(spec, "--offline", status=BAD_SPEC).errors
