"""Getting in: the server's settings, TLS, login methods and passwords."""

from collections.abc import Callable
from urllib.parse import quote

import pytest

from conftest import serving
from support.certificates import AUTHORITY, issue
from support.lake import Lake
from support.postgres import PgDatabase
from support.process import REFUSED, WRONG_PASSWORD, Tenon
from support.specs import Spec, step
from support.wait import wait_until
from testbed import Postgres

from .actions import NEWEST, OLDEST, on_one_version, refusal


def admit_only(pg: PgDatabase, connection: str, method: str = "scram-sha-256") -> None:
    """Puts a rule for the pipeline's login at the top of `pg_hba.conf`."""
    rules = pg.server.folder / "data/pg_hba.conf"
    own = f"{connection} all {pg.user} all {method}\nhost all {pg.user} all reject\n"
    rules.write_text(own + rules.read_text())
    loaded = pg.query("SELECT pg_conf_load_time()")
    pg.run("SELECT pg_reload_conf()")
    wait_until(lambda: pg.query("SELECT pg_conf_load_time()") != loaded, "the rules to be read")


@pytest.fixture
def tls() -> bool:
    return True


@pytest.fixture
def connecting(pg: PgDatabase, lake: Lake) -> Callable[..., Spec]:
    """Builds a pipeline whose source and reference both connect with the given settings."""
    pg.create_depots((7, "north"))
    pg.create_parcels((1, 7))

    def build(**settings: str) -> Spec:
        table = pg.table("parcel", step(pg.reference() | settings))
        return pg.pipeline(lake.sink, table, **settings)

    return build


def assert_delivers(tenon: Tenon, pg: PgDatabase, lake: Lake, spec: Spec) -> None:
    tenon.once(spec)
    pg.insert("parcel", (2, 7))
    tenon.once(spec)
    assert lake.rows("parcel") == [(1, 7, "north"), (2, 7, "north")]


def test_a_server_without_tls_or_a_logical_log_is_refused_for_each(
    tenon: Tenon, lake: Lake
) -> None:
    with serving(Postgres("wal_level=replica")) as server, PgDatabase(server) as pg:
        pg.create_parcels()
        spec = pg.pipeline(lake.sink, pg.table("parcel"))
        refusal(tenon, spec, "wal_level", "logical")
        spec["source"]["uri"] += "?sslmode=require"
        assert "wal_level" not in refusal(tenon, spec, "TLS")


@pytest.mark.parametrize(
    ("version", "host", "query"),
    [
        (OLDEST, "127.0.0.1", "sslmode=disable"),
        (NEWEST, "127.0.0.1", ""),
        (OLDEST, "localhost", "sslmode=require"),
        (NEWEST, "localhost", "sslmode=verify-ca&sslrootcert=ca.pem"),
        (OLDEST, "127.0.0.1", "sslmode=verify-full&sslrootcert=ca.pem"),
    ],
    ids=["disable", "prefer", "require", "verify-ca", "verify-full"],
)
def test_the_copy_the_log_and_a_reference_all_connect_as_sslmode_says(
    tenon: Tenon, pg: PgDatabase, lake: Lake, connecting: Callable[..., Spec], host: str, query: str
) -> None:
    admit_only(pg, "hostnossl" if "disable" in query else "hostssl")
    tenon.write("ca.pem", pg.server.ca_file.read_text())
    uri = f"{pg.uri.replace(pg.server.host, host)}?{query}".removesuffix("?")
    assert_delivers(tenon, pg, lake, connecting(uri=uri))


@on_one_version
def test_a_certificate_of_another_authority_or_name_is_refused(
    tenon: Tenon, pg: PgDatabase, lake: Lake
) -> None:
    pg.create_parcels()
    tenon.write("ca.pem", pg.server.ca_file.read_text())
    issue(tenon.write("other.pem", ""), "Another authority", AUTHORITY)
    for uri in (
        f"{pg.uri}?sslmode=verify-ca&sslrootcert=other.pem",
        f"{pg.uri}?sslmode=verify-full&sslrootcert=other.pem",
        f"{pg.uri}?sslmode=verify-full",
        f"{pg.uri.replace(pg.server.host, 'localhost')}?sslmode=verify-full&sslrootcert=ca.pem",
    ):
        refusal(tenon, pg.pipeline(lake.sink, pg.table("parcel"), uri=uri), "certificate")


@on_one_version
def test_an_md5_login_works(
    tenon: Tenon, pg: PgDatabase, lake: Lake, connecting: Callable[..., Spec]
) -> None:
    pg.run("SET password_encryption = md5", f"ALTER ROLE {pg.user} PASSWORD '{pg.server.password}'")
    admit_only(pg, "host", "md5")
    assert_delivers(tenon, pg, lake, connecting())


@on_one_version
def test_a_clear_text_password_goes_only_to_a_verified_server(
    tenon: Tenon, pg: PgDatabase, lake: Lake, connecting: Callable[..., Spec]
) -> None:
    admit_only(pg, "host", "password")
    refusal(tenon, connecting(uri=f"{pg.uri}?sslmode=require"), "verify-full")
    uri = f"{pg.uri}?sslmode=verify-full&sslrootcert={pg.server.ca_file}"
    assert_delivers(tenon, pg, lake, connecting(uri=uri))


@on_one_version
@pytest.mark.parametrize(
    ("form", "specials"),
    [("raw", "/?#@:"), ("encoded", "/?#@:% é"), ("key", "/?#@:% é'\\")],
    ids=["raw", "encoded", "key"],
)
def test_a_password_may_hold_any_character_and_no_part_of_it_is_printed(
    tenon: Tenon,
    pg: PgDatabase,
    lake: Lake,
    connecting: Callable[..., Spec],
    form: str,
    specials: str,
) -> None:
    # Every run's output is searched for the word between the special characters.
    password = WRONG_PASSWORD.join(["", *specials, ""]) + ("" if form == "raw" else "%41")
    written = {"raw": f":{password}@", "encoded": f":{quote(password, safe='')}@", "key": "@"}
    login = {"uri": pg.uri.replace(f":{pg.server.password}@", written[form]) + "?sslmode=require"}
    if form == "key":
        login["password"] = password
    spec = connecting(**login)
    refusal(tenon, spec, "password authentication failed")
    only_reference = spec | {"source": connecting()["source"]}
    assert "password authentication failed" in tenon.once(only_reference, REFUSED).errors

    pg.run(f"ALTER ROLE {pg.user} PASSWORD $${password}$$")
    assert_delivers(tenon, pg, lake, spec)
    stored = b"".join(content or b"" for content in tenon.files().values())
    assert WRONG_PASSWORD.encode() not in stored
