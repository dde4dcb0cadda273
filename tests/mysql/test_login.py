"""Passwords and TLS, for the copy, the log and a reference alike."""

import subprocess
from collections.abc import Iterator
from pathlib import Path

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


@pytest.mark.parametrize("query", ["", "?sslmode=require"], ids=["prefer", "require"])
def test_the_copy_the_log_and_a_reference_all_work_over_tls(
    tenon: Tenon, db: Database, lake: Lake, query: str
) -> None:
    db.run(f"ALTER USER {db.user} REQUIRE SSL")
    assert "Access denied" in refusal(tenon, db, lake, f"{db.uri}?sslmode=disable")
    assert_gets_in(tenon, db, lake, uri=db.uri + query)


@on(MARIADB)
def test_a_server_without_tls_is_refused_where_tls_is_required(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    assert "TLS" in refusal(tenon, db, lake, f"{db.uri}?sslmode=require")


@pytest.mark.parametrize("mode", ["verify-ca", "verify-full"])
def test_a_certificate_of_an_unknown_authority_is_refused(
    tenon: Tenon, db: Database, lake: Lake, mode: str
) -> None:
    assert "certificate" in refusal(tenon, db, lake, f"{db.uri}?sslmode={mode}")


def test_only_verify_full_minds_a_certificate_for_another_name(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    """The certificate that MySQL makes for itself names no host."""
    tenon.write("ca.pem", (db.server.folder / "data" / "ca.pem").read_bytes())
    uri = f"{db.uri}?sslrootcert=ca.pem&sslmode="
    assert "certificate" in refusal(tenon, db, lake, uri + "verify-full")
    assert_gets_in(tenon, db, lake, uri=uri + "verify-ca")


@pytest.fixture
def authority(db: Database, tmp_path: Path) -> Iterator[Path]:
    """Signs a certificate for the server's address, which it presents until the test ends."""
    request = "openssl req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256"
    for options in (
        "-subj /CN=authority -keyout ca.key -out ca.pem",
        "-subj /CN=server -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca.key "
        f"-addext subjectAltName=IP:{db.server.host} -addext basicConstraints=CA:FALSE",
    ):
        subprocess.run(f"{request} {options}".split(), cwd=tmp_path, check=True)

    def present(*files: object) -> None:
        db.query("SET GLOBAL ssl_ca = %s, GLOBAL ssl_cert = %s, GLOBAL ssl_key = %s", files)
        db.run("ALTER INSTANCE RELOAD TLS")

    [before] = db.query("SELECT @@ssl_ca, @@ssl_cert, @@ssl_key")
    present(*(str(tmp_path / f"{name}.pem") for name in ("ca", "cert", "key")))
    yield tmp_path / "ca.pem"
    present(*before)


def test_verify_full_accepts_the_right_name_from_the_right_authority(
    tenon: Tenon, db: Database, lake: Lake, authority: Path
) -> None:
    tenon.write("other.pem", (db.server.folder / "data" / "ca.pem").read_bytes())
    tenon.write("ca.pem", authority.read_bytes())
    uri = f"{db.uri}?sslmode=verify-full&sslrootcert="
    assert "certificate" in refusal(tenon, db, lake, uri + "other.pem")
    assert_gets_in(tenon, db, lake, uri=uri + "ca.pem")
