"""Passwords, for the copy, the log and a reference alike."""

import pytest

from support.database import MARIADB, MYSQL, Database, on
from support.lake import Lake
from support.process import FAILED, WRONG_PASSWORD, Tenon
from support.specs import Spec, step


@pytest.fixture(autouse=True)
def tables(db: Database) -> None:
    db.create_depots((7, "north"))
    db.create_parcels((1, 7))


def logging_in(db: Database, lake: Lake, **login: str) -> Spec:
    return db.pipeline(lake.sink, db.table("parcel", step(db.reference() | login)), **login)


def assert_gets_in(tenon: Tenon, db: Database, lake: Lake, **login: str) -> None:
    spec = logging_in(db, lake, **login)
    tenon.once(spec)
    db.insert("parcel", (2, 7))
    tenon.once(spec)
    assert lake.rows("parcel") == [(1, 7, "north"), (2, 7, "north")]


def refusal(tenon: Tenon, db: Database, lake: Lake, uri: str) -> str:
    return tenon.check(db.pipeline(lake.sink, db.table("parcel"), uri=uri), status=FAILED).errors


def set_password(db: Database, password: str) -> None:
    db.query(f"ALTER USER {db.user} IDENTIFIED BY %s", [password])


def uri_of(db: Database, login: str) -> str:
    return f"mysql://{login}@{db.server.host}:{db.server.port}/{db.name}"


@on(MYSQL, MARIADB)
def test_a_wrong_password_stops_the_run(tenon: Tenon, db: Database, lake: Lake) -> None:
    uri = db.server.uri(db.name, db.user, WRONG_PASSWORD)
    assert "Access denied" in tenon.once(logging_in(db, lake, uri=uri), FAILED).errors


@pytest.mark.parametrize(
    ("db", "query"), [(MYSQL, ""), (MYSQL, "?sslmode=disable"), (MARIADB, "")], indirect=["db"]
)
def test_a_password_may_hold_any_character(
    tenon: Tenon, db: Database, lake: Lake, query: str
) -> None:
    password = f"@:/?#% é{WRONG_PASSWORD}"
    set_password(db, password)
    assert_gets_in(tenon, db, lake, uri=db.server.uri(db.name, db.user, password) + query)


@pytest.mark.parametrize("start", ["a/b?c#d@e:", "#@?x=/"])
def test_a_password_may_be_written_raw_in_the_uri(
    tenon: Tenon, db: Database, lake: Lake, start: str
) -> None:
    tenon.env["PASSWORD"] = start + WRONG_PASSWORD
    set_password(db, start + WRONG_PASSWORD)
    uri = uri_of(db, f"{db.user}:${{PASSWORD}}") + "?sslmode=require"
    assert_gets_in(tenon, db, lake, uri=uri)


def test_a_refused_raw_password_is_not_printed(tenon: Tenon, db: Database, lake: Lake) -> None:
    password = "".join(WRONG_PASSWORD + mark for mark in "/?#@")
    assert "Access denied" in refusal(tenon, db, lake, uri_of(db, f"{db.user}:{password}"))


def test_a_password_beside_the_uri_is_taken_literally(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    password = f" %41%/?#@{WRONG_PASSWORD} "
    set_password(db, password)
    assert_gets_in(tenon, db, lake, uri=uri_of(db, db.user), password=password)
