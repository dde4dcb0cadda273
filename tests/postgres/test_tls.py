"""Which servers are trusted, client certificates and channel binding. libpq is the model."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import chdir

import psycopg
import pytest

from support.certificates import AUTHORITY, FOR_REMOTE, REMOTE, Certificate, issue, openssl
from support.lake import Lake
from support.postgres import PgDatabase
from support.process import FAILED, WRONG_PASSWORD, Tenon
from support.specs import Spec, step
from support.wait import wait_until

from .actions import on_one_version
from .test_connection import admit_only, assert_delivers

pytestmark = on_one_version

Present = Callable[..., None]


class Client:
    def __init__(self, tenon: Tenon, pg: PgDatabase, lake: Lake) -> None:
        self.tenon, self.pg, self.lake = tenon, pg, lake

    def uri(self, query: str, host: str = REMOTE) -> str:
        return f"{self.pg.uri.replace(self.pg.server.host, host)}?{query}".removesuffix("?")

    def spec(self, query: str, host: str = REMOTE) -> Spec:
        uri = self.uri(query, host)
        table = self.pg.table("parcel", step(self.pg.reference() | {"uri": uri}))
        return self.pg.pipeline(self.lake.sink, table, uri=uri)

    def gets_in(self, query: str, host: str = REMOTE) -> None:
        self.tenon.check(self.spec(query, host))

    def delivers(self, query: str) -> None:
        assert_delivers(self.tenon, self.pg, self.lake, self.spec(query))

    def is_refused(self, query: str, *words: str, host: str = REMOTE) -> str:
        errors = self.tenon.check(self.spec(query, host), status=FAILED).errors
        assert all(word in errors for word in words), errors
        return errors

    def agrees_with_libpq(self, query: str, accepts: bool) -> None:
        try:
            with chdir(self.tenon.folder):
                psycopg.connect(self.uri(query), gssencmode="disable").close()
        except psycopg.OperationalError:
            assert not accepts
            self.is_refused(query, "certificate")
        else:
            assert accepts
            self.gets_in(query)


@pytest.fixture
def client(tenon: Tenon, pg: PgDatabase, lake: Lake) -> Client:
    pg.create_depots((7, "north"))
    pg.create_parcels((1, 7))
    return Client(tenon, pg, lake)


@pytest.fixture
def ca(tenon: Tenon) -> Certificate:
    return issue(tenon.folder / "ca.pem", "authority", AUTHORITY)


@pytest.fixture
def present(pg: PgDatabase, ca: Certificate) -> Iterator[Present]:
    """Turns on TLS with a certificate, until the test ends. Clients' must come from `ca`."""

    def reload(*statements: str) -> None:
        loaded = pg.query("SELECT pg_conf_load_time()")
        pg.run(*statements, "SELECT pg_reload_conf()")
        wait_until(lambda: pg.query("SELECT pg_conf_load_time()") != loaded, "a reload")

    def present(certificate: Certificate, newest: str = "TLSv1.3") -> None:
        settings = {"ssl": "on", "ssl_max_protocol_version": newest}
        for name, file in (("cert", certificate.file), ("key", certificate.key), ("ca", ca.file)):
            copy = shutil.copy(file, pg.server.folder / f"presented-{name}.pem")
            os.chown(copy, pg.server.folder.stat().st_uid, -1)
            settings[f"ssl_{name}_file"] = str(copy)
        reload(*(f"ALTER SYSTEM SET {name} = '{value}'" for name, value in settings.items()))

    yield present
    names = ("ssl", "ssl_max_protocol_version", "ssl_cert_file", "ssl_key_file", "ssl_ca_file")
    reload(*(f"ALTER SYSTEM RESET {name}" for name in names))


@pytest.fixture
def server(tenon: Tenon, ca: Certificate) -> Certificate:
    return issue(tenon.folder / "server.pem", "server", FOR_REMOTE, by=ca)


def test_a_remote_server_must_prove_its_name_by_default(
    client: Client, tenon: Tenon, ca: Certificate, server: Certificate, present: Present
) -> None:
    client.is_refused("", "does not offer TLS", "default", "sslmode=disable", "sslrootcert")
    client.gets_in("sslmode=prefer")

    present(issue(tenon.folder / "other.pem", "db.example", by=ca))
    ways_out = ("default", "sslrootcert", "sslmode=verify-ca", "sslmode=require")
    client.is_refused("", "not trusted", *ways_out)
    client.is_refused("sslrootcert=ca.pem", "is for `db.example`", *ways_out)
    client.gets_in("", host="localhost")
    client.is_refused("sslrootcert=ca.pem", "not for `localhost`", host="localhost")

    present(server)
    only_reference = client.spec("") | {"source": client.spec("sslmode=require")["source"]}
    assert "not trusted" in tenon.once(only_reference, FAILED).errors
    client.delivers("sslrootcert=ca.pem")


def test_the_systems_authorities_are_trusted_unless_a_file_is_given(
    client: Client, tenon: Tenon, ca: Certificate, server: Certificate, present: Present
) -> None:
    present(server)
    client.is_refused("sslrootcert=system", "not trusted")
    tenon.env["SSL_CERT_FILE"] = str(ca.file)
    client.gets_in("")
    client.gets_in("sslrootcert=system")
    issue(tenon.folder / "other.pem", "authority", AUTHORITY)
    client.is_refused("sslrootcert=other.pem", "not trusted")


@pytest.mark.parametrize("protocol", ["TLSv1.2", "TLSv1.3"])
def test_a_certificate_of_version_1_works_in_every_mode(
    client: Client, tenon: Tenon, ca: Certificate, present: Present, protocol: str
) -> None:
    admit_only(client.pg, "hostssl")
    present(issue(tenon.folder / "server.pem", REMOTE, by=ca, key="rsa:2048"), protocol)
    for query in ("sslmode=prefer", "sslmode=require", "sslmode=verify-full&sslrootcert=ca.pem"):
        client.agrees_with_libpq(query, True)


@pytest.mark.parametrize(
    "extensions", [(), (AUTHORITY,), (AUTHORITY, FOR_REMOTE)], ids=["bare", "authority", "named"]
)
def test_a_self_signed_certificate_vouches_for_itself_alone(
    client: Client, tenon: Tenon, present: Present, extensions: tuple[str, ...]
) -> None:
    present(issue(tenon.folder / "server.pem", REMOTE, *extensions))
    issue(tenon.folder / "namesake.pem", REMOTE, *extensions)
    client.agrees_with_libpq("sslmode=verify-full&sslrootcert=server.pem", True)
    client.agrees_with_libpq("sslmode=verify-full&sslrootcert=namesake.pem", False)


def test_require_checks_the_authority_that_it_is_given_and_not_the_name(
    client: Client, tenon: Tenon, ca: Certificate, present: Present
) -> None:
    present(issue(tenon.folder / "server.pem", "db.example", by=ca))
    issue(tenon.folder / "other.pem", "authority", AUTHORITY)
    client.agrees_with_libpq("sslmode=require&sslrootcert=ca.pem", True)
    client.agrees_with_libpq("sslmode=require&sslrootcert=other.pem", False)


def test_a_flawed_certificate_of_the_right_authority_is_refused(
    client: Client, tenon: Tenon, ca: Certificate, present: Present
) -> None:
    for flawed in (
        issue(tenon.folder / "expired.pem", REMOTE, by=ca, days=-1),
        issue(tenon.folder / "client.pem", REMOTE, "extendedKeyUsage=clientAuth", by=ca),
        issue(tenon.folder / "renamed.pem", REMOTE, "subjectAltName=DNS:db,IP:127.0.0.2", by=ca),
    ):
        present(flawed)
        client.agrees_with_libpq("sslmode=verify-full&sslrootcert=ca.pem", False)


@pytest.mark.parametrize("is_authority", [True, False])
def test_a_chain_passes_only_through_authorities(
    client: Client, tenon: Tenon, ca: Certificate, present: Present, is_authority: bool
) -> None:
    extensions = [AUTHORITY] if is_authority else []
    middle = issue(tenon.folder / "middle.pem", "middle", *extensions, by=ca)
    leaf = issue(tenon.folder / "server.pem", REMOTE, by=middle)
    leaf.file.write_text(leaf.file.read_text() + middle.file.read_text())
    present(leaf)
    client.agrees_with_libpq("sslmode=verify-full&sslrootcert=ca.pem", is_authority)
    if is_authority:
        client.gets_in("sslrootcert=middle.pem")


def test_a_client_certificate_logs_in(
    client: Client, tenon: Tenon, ca: Certificate, server: Certificate, present: Present
) -> None:
    present(server)
    admit_only(client.pg, "hostssl", "cert")
    own = issue(tenon.folder / "me.pem", client.pg.user, by=ca)
    issue(tenon.folder / "stranger.pem", client.pg.user)
    tenon.write("both.pem", own.key.read_text() + own.file.read_text())
    tenon.write("me.der", openssl("pkey", "-in", own.key, "-outform", "DER"))

    trust = "sslrootcert=ca.pem"
    client.is_refused(trust, "requires a valid client certificate")
    stranger = client.spec(f"{trust}&sslcert=stranger.pem&sslkey=stranger.key")
    assert "refuses the client certificate" in tenon.once(stranger, FAILED).errors
    client.gets_in(f"{trust}&sslcert=both.pem")
    client.gets_in(f"{trust}&sslcert=me.pem&sslkey=me.der")
    client.delivers(f"{trust}&sslcert=me.pem&sslkey=me.key")


def test_a_bad_file_is_named_and_never_quoted(
    client: Client, tenon: Tenon, server: Certificate, present: Present
) -> None:
    present(server)
    key = server.key.read_text()
    tenon.write("empty.pem", "")
    tenon.write("line.key", key.replace("\n", WRONG_PASSWORD))
    tenon.write("cut.pem", server.file.read_text()[:200])
    tenon.write("mislabelled.pem", key.replace("PRIVATE KEY", "CERTIFICATE"))
    tenon.write(
        "locked.key", openssl("pkey", "-in", server.key, "-aes128", "-passout", "pass:1234")
    )
    for query, *words in (
        ("sslrootcert=absent.pem", "sslrootcert", "absent.pem"),
        ("sslrootcert=.", "sslrootcert", "directory"),
        ("sslrootcert=empty.pem", "empty.pem", "no certificate"),
        ("sslrootcert=line.key", "line.key"),
        ("sslcert=cut.pem", "cut.pem", "damaged"),
        ("sslcert=mislabelled.pem", "mislabelled.pem", "damaged"),
        ("sslcert=server.pem", "server.pem", "sslkey"),
        ("sslcert=server.pem&sslkey=line.key", "line.key", "no usable private key"),
        ("sslcert=server.pem&sslkey=locked.key", "locked.key", "passphrase"),
        ("sslcert=server.pem&sslkey=ca.key", "not the key"),
    ):
        assert key.splitlines()[1] not in client.is_refused(query, *words)


@pytest.mark.parametrize("digest", ["sha256", "sha384"])
def test_a_login_is_bound_to_the_certificate(
    client: Client, tenon: Tenon, present: Present, digest: str
) -> None:
    present(issue(tenon.folder / "server.pem", "server", signing=f"-{digest}"))
    client.delivers("sslmode=require&channel_binding=require")


def test_a_login_that_cannot_be_bound_is_refused_only_where_that_is_required(
    client: Client, tenon: Tenon, server: Certificate, present: Present
) -> None:
    def check(reason: str) -> None:
        client.is_refused("sslmode=prefer&channel_binding=require", "channel_binding", reason)
        client.gets_in("sslmode=prefer")

    check("does not offer TLS")
    present(issue(tenon.folder / "edwards.pem", "server", key="ed25519"))
    check("EdDSA")
    present(server)
    client.gets_in("sslmode=require&channel_binding=disable")
    admit_only(client.pg, "hostssl", "trust")
    check("no password")
    admit_only(client.pg, "hostssl", "password")
    client.is_refused("sslrootcert=ca.pem&channel_binding=require", "another login method")


def test_the_parameters_of_hosted_services_are_taken(client: Client) -> None:
    uri = client.uri(
        "sslmode=disable&connect_timeout=15&pgbouncer=true&gssencmode=disable"
        "&application_name=ingest&options=-c%20my.zone%3Dnorth"
    )
    query = (
        "SELECT id, current_setting('my.zone') AS zone FROM depot "
        "WHERE current_setting('application_name') = 'ingest'"
    )
    table = client.pg.table("parcel", step({"uri": uri, "query": query}))
    spec = client.pg.pipeline(client.lake.sink, table, uri=uri)
    assert_delivers(client.tenon, client.pg, client.lake, spec)
