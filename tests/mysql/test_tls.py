"""Which servers are trusted, and client certificates: for the copy, the log and a reference."""

from collections.abc import Callable, Iterator

import pytest

from conftest import NO_SYNC, serving
from support.certificates import AUTHORITY, FOR_REMOTE, REMOTE, Certificate, issue
from support.database import MARIADB, Database, on
from support.lake import Lake
from support.process import FAILED, Tenon
from testbed import MariaDb

from .test_login import assert_gets_in, logging_in, refusal

Present = Callable[..., None]


def create_tables(db: Database) -> None:
    db.create_depots((7, "north"))
    db.create_parcels((1, 7))


def remote(db: Database, query: str = "") -> str:
    return f"{db.uri.replace(db.server.host, REMOTE)}?{query}".removesuffix("?")


def assert_names(errors: str, *words: str) -> None:
    assert all(word in errors for word in words), errors


@pytest.fixture
def ca(tenon: Tenon) -> Certificate:
    return issue(tenon.folder / "ca.pem", "authority", AUTHORITY)


@pytest.fixture
def present(db: Database, ca: Certificate) -> Iterator[Present]:
    """Has the server present a certificate until the test ends. Clients' must come from `ca`."""

    def load(*files: object) -> None:
        db.query("SET GLOBAL ssl_ca = %s, GLOBAL ssl_cert = %s, GLOBAL ssl_key = %s", files)
        db.run("ALTER INSTANCE RELOAD TLS")

    [before] = db.query("SELECT @@ssl_ca, @@ssl_cert, @@ssl_key")
    yield lambda certificate: load(str(ca.file), str(certificate.file), str(certificate.key))
    load(*before)


@pytest.mark.parametrize("query", ["", "?sslmode=require"], ids=["prefer", "require"])
def test_the_copy_the_log_and_a_reference_all_work_over_tls(
    tenon: Tenon, db: Database, lake: Lake, query: str
) -> None:
    create_tables(db)
    db.run(f"ALTER USER {db.user} REQUIRE SSL")
    assert "Access denied" in refusal(tenon, db, lake, f"{db.uri}?sslmode=disable")
    assert_gets_in(tenon, db, lake, uri=db.uri + query)


@on(MARIADB)
def test_a_server_without_tls_is_refused_where_it_is_remote_or_tls_is_required(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    create_tables(db)
    assert "does not offer TLS" in refusal(tenon, db, lake, f"{db.uri}?sslmode=require")
    assert_names(refusal(tenon, db, lake, remote(db)), "default", "sslmode=disable", "sslrootcert")
    assert_gets_in(tenon, db, lake, uri=remote(db, "sslmode=disable"))


def test_the_certificate_that_mysql_makes_needs_its_authority_and_verify_ca(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    create_tables(db)
    tenon.write("ca.pem", (db.server.folder / "data" / "ca.pem").read_bytes())
    ways_out = ("default", "sslrootcert", "sslmode=verify-ca", "sslmode=require")
    assert_names(refusal(tenon, db, lake, remote(db)), "not trusted", *ways_out)
    assert "not trusted" in refusal(tenon, db, lake, remote(db, "sslmode=verify-ca"))
    errors = refusal(tenon, db, lake, remote(db, "sslrootcert=ca.pem"))
    assert_names(errors, f"not for `{REMOTE}`", *ways_out)

    only_reference = logging_in(db, lake, uri=remote(db))
    only_reference["source"]["uri"] = db.uri
    assert "not trusted" in tenon.once(only_reference, FAILED).errors

    tenon.check(logging_in(db, lake, uri=remote(db, "ssl-mode=VERIFY_CA&ssl-ca=ca.pem")))
    assert_gets_in(tenon, db, lake, uri=remote(db, "sslmode=verify-ca&sslrootcert=ca.pem"))


def test_handing_the_password_to_an_unverified_remote_server_is_warned_of(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    create_tables(db)
    tenon.write("ca.pem", (db.server.folder / "data" / "ca.pem").read_bytes())
    for uri, warnings in (
        (remote(db, "sslmode=require"), 1),
        (remote(db, "sslmode=disable"), 1),
        (remote(db, "sslmode=require&sslrootcert=ca.pem"), 0),
        (db.uri, 0),
    ):
        # The server forgets the hashes that spare it from asking.
        db.run("FLUSH LOCAL PRIVILEGES")
        run = tenon.once(logging_in(db, lake, uri=uri))
        assert run.stderr.count("asks for the password itself") == warnings, run.stderr


@pytest.mark.parametrize("root", ["ca.pem", "server.pem"], ids=["signed", "self-signed"])
def test_a_certificate_with_only_a_common_name_is_verified(
    tenon: Tenon, db: Database, lake: Lake, ca: Certificate, present: Present, root: str
) -> None:
    create_tables(db)
    server = issue(tenon.folder / "server.pem", REMOTE, by=ca if root == "ca.pem" else None)
    if root != "ca.pem":
        # The server checks its own certificate too.
        ca.file.write_text(server.file.read_text())
    present(server)
    issue(tenon.folder / "other.pem", "authority", AUTHORITY)
    assert "not trusted" in refusal(tenon, db, lake, remote(db, "sslrootcert=other.pem"))
    assert_gets_in(tenon, db, lake, uri=remote(db, f"sslrootcert={root}"))


def assert_needs_its_certificate(tenon: Tenon, db: Database, lake: Lake, ca: Certificate) -> None:
    create_tables(db)
    db.run(f"ALTER USER {db.user} REQUIRE SUBJECT '/CN=tenon'")
    issue(tenon.folder / "me.pem", "tenon", by=ca)
    issue(tenon.folder / "stranger.pem", "tenon")
    uri = remote(db, "sslrootcert=ca.pem")
    assert "Access denied" in refusal(tenon, db, lake, uri)
    stranger = logging_in(db, lake, uri=f"{uri}&sslcert=stranger.pem&sslkey=stranger.key")
    assert "refuses the client certificate" in tenon.once(stranger, FAILED).errors
    assert_gets_in(tenon, db, lake, uri=f"{uri}&sslcert=me.pem&sslkey=me.key")


def test_mysql_takes_a_client_certificate(
    tenon: Tenon, db: Database, lake: Lake, ca: Certificate, present: Present
) -> None:
    present(issue(tenon.folder / "server.pem", "server", FOR_REMOTE, by=ca))
    assert_needs_its_certificate(tenon, db, lake, ca)


def test_mariadb_takes_a_client_certificate(tenon: Tenon, lake: Lake, ca: Certificate) -> None:
    own = issue(tenon.folder / "server.pem", "server", FOR_REMOTE, by=ca)
    files = (f"--ssl-ca={ca.file}", f"--ssl-cert={own.file}", f"--ssl-key={own.key}")
    with serving(MariaDb(*NO_SYNC, "--debug-no-sync", *files)) as server, Database(server) as db:
        assert_needs_its_certificate(tenon, db, lake, ca)
