"""Rows that share a `primaryKey` would replace each other, so an index must rule that out."""

import pytest

from support.database import MARIADB, MYSQL, Database, on
from support.lake import Lake
from support.mirror import assert_mirrors
from support.process import REFUSED, Tenon
from support.specs import Spec

from .timing import live_and_stopped


@pytest.fixture(autouse=True)
def people(db: Database) -> None:
    columns = "id INT PRIMARY KEY, email VARCHAR(20) NOT NULL, site INT NOT NULL"
    db.create("person", columns, (1, "a", 0), (2, "b", 0))


def keyed(db: Database, lake: Lake, *key: str, **settings: object) -> Spec:
    return db.pipeline(lake.sink, db.table("person", primaryKey=list(key), **settings))


@on(MYSQL, MARIADB)
def test_a_key_is_refused_unless_it_holds_a_whole_unique_index(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    spec = keyed(db, lake, "email")
    for clause in ("COMMENT 'no index'", "ADD INDEX (email)", "ADD UNIQUE (email, site)"):
        db.run(f"ALTER TABLE person {clause}")
        for run in (tenon.check(spec, status=REFUSED), tenon.once(spec, REFUSED)):
            assert "assumeUnique" in run.errors, clause
    assert not lake.has("person")
    for key in (("site", "email"), ("email", "id")):
        assert "warning" not in tenon.check(keyed(db, lake, *key)).stderr


def test_a_key_that_is_assumed_unique_is_used(tenon: Tenon, db: Database, lake: Lake) -> None:
    spec = keyed(db, lake, "email", assumeUnique=True)
    assert "warning" not in tenon.once(spec).stderr
    db.run("UPDATE person SET id = 5 WHERE id = 1", "UPDATE person SET email = 'c' WHERE id = 2")
    tenon.once(spec)
    assert lake.table("person").schema().identifier_field_names() == {"email"}
    assert_mirrors(lake, db, "person")


@live_and_stopped
def test_dropping_the_index_stops_the_run_before_a_twin_replaces_a_row(
    tenon: Tenon, db: Database, lake: Lake, live: bool
) -> None:
    db.run("CREATE UNIQUE INDEX by_email ON person (email)")
    spec = keyed(db, lake, "email")
    tenon.once(spec)
    before = lake.rows("person")
    run = tenon.follow(spec) if live else None
    db.run("DROP INDEX by_email ON person", "INSERT INTO person VALUES (3, 'a', 1)")
    if run:
        assert "assumeUnique" in run.finish(REFUSED).errors
    assert "assumeUnique" in tenon.once(spec, REFUSED).errors
    assert lake.rows("person") == before
