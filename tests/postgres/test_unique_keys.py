"""An upsert by a key that two rows may share would lose one of them."""

from support.lake import Lake
from support.postgres import PgDatabase
from support.process import Tenon

from .actions import on_one_version, refusal
from .pipeline import Pipeline, running_and_stopped

COLUMNS = "id int PRIMARY KEY, email varchar(20) NOT NULL, n int NOT NULL"
ROWS = (1, "a", 0), (2, "b", 0)
NO_PROOF = {
    "unindexed": [],
    "plain_index": ["CREATE INDEX ON {t} (email)"],
    "partial_index": ["CREATE UNIQUE INDEX ON {t} (email) WHERE n > 0"],
    "wider_index": ["CREATE UNIQUE INDEX ON {t} (email, n)"],
    "wider_by_an_expression": ["CREATE UNIQUE INDEX ON {t} (email, (n + 1))"],
    "invalid_index": [
        "CREATE UNIQUE INDEX unfinished ON {t} (email)",
        # As a failed CREATE INDEX CONCURRENTLY leaves it.
        "UPDATE pg_index SET indisvalid = false WHERE indexrelid = 'unfinished'::regclass",
    ],
}


@on_one_version
def test_a_key_that_no_unique_index_backs_is_refused(
    tenon: Tenon, pg: PgDatabase, lake: Lake
) -> None:
    for name, statements in NO_PROOF.items():
        pg.create(name, COLUMNS, *ROWS)
        pg.run(*(statement.format(t=name) for statement in statements))
        spec = pg.pipeline(lake.sink, pg.table(name, primaryKey=["email"]))
        refusal(tenon, spec, name, "assumeUnique")
        assert not lake.has(name)


@on_one_version
def test_a_key_is_accepted_if_it_holds_a_unique_index_or_is_assumed_unique(
    tenon: Tenon, pg: PgDatabase, lake: Lake
) -> None:
    tables = {
        "assumed": pg.table("assumed", primaryKey=["email"], assumeUnique=True),
        "covering": pg.table("covering", primaryKey=["email"]),
        "wider_key": pg.table("wider_key", primaryKey=["email", "id"]),
    }
    for name in tables:
        pg.create(name, COLUMNS, *ROWS)
    pg.run("CREATE UNIQUE INDEX ON covering (email) INCLUDE (n)")
    pipeline = Pipeline(tenon, pg, lake, "stopped", *tables.values())
    pg.run(*(f"UPDATE {name} SET email = 'c' WHERE id = 1" for name in tables))
    pipeline.assert_equal(*tables)


@running_and_stopped
def test_dropping_the_unique_index_stops_the_run_until_the_key_is_assumed_unique(
    tenon: Tenon, pg: PgDatabase, lake: Lake, moment: str
) -> None:
    pg.create("person", COLUMNS, *ROWS)
    pg.run("CREATE UNIQUE INDEX by_email ON person (email)")
    pipeline = Pipeline(tenon, pg, lake, moment, pg.table("person", primaryKey=["email"]))
    pg.run("DROP INDEX by_email", "INSERT INTO person VALUES (3, 'c', 0)")
    pipeline.assert_stops("person", "assumeUnique")
    pipeline.spec["tables"][0]["assumeUnique"] = True
    pipeline.assert_equal("person")
