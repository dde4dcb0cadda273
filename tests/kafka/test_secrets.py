"""A marked secret in any place of a spec appears in no output, metric or page, whatever fails.

`Run.finish` and `Run.get` search all that they return for the marks.
"""

import socket
from collections.abc import Iterator

import pytest

from support.database import Database
from support.lake import Lake
from support.postgres import PgDatabase
from support.process import REFUSED, WRONG_PASSWORD, Tenon
from support.specs import PARCEL_COLUMNS, Spec, from_files, pipeline, step, table
from testbed import MySql, Postgres, RestCatalog

from .cluster import Cluster

MARK = WRONG_PASSWORD
QUERY = {"query": "SELECT id, zone FROM depot"}
PARCELS = table("parcel.csv", "parcel", columns=PARCEL_COLUMNS)
KAFKA_SECRETS = ("sasl.password", "ssl.key.password", "ssl.keystore.password", "ssl.key.pem")
KAFKA_SECRETS += ("sasl.oauthbearer.client.secret", "sasl.oauthbearer.config", "sasl.jaas.config")
S3_SECRETS = ("s3.secret-access-key", "s3.session-token", "header.Authorization", "s3.sse.key")
# Not zero, so that the line about trying again is searched too.
BRIEFLY = ("--wait", "100ms")


@pytest.fixture
def closed_port() -> Iterator[int]:
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def fails_quietly(tenon: Tenon, spec: Spec, *commands: str) -> None:
    """As it is, with the secrets in variables, and with a mistake on the line that has them."""
    tenon.write("in/parcel.csv", "id,depot_id\n1,7\n")
    for command in commands or ("check", "preview", "verify"):
        tenon.command(command, spec, *BRIEFLY).finish(REFUSED)
    tenon.command("run", spec, "--once", "--log-format", "json", *BRIEFLY).finish(REFUSED)
    tenon.env["SECRET"] = MARK
    with_variables = str(spec).replace("None", "null").replace(MARK, "${SECRET}")
    tenon.command("run", with_variables, "--once", *BRIEFLY).finish(REFUSED)
    tenon.check(str(spec | {"mistake": 1}).replace("None", "null"), status=REFUSED)


def test_in_the_logins_of_databases(
    tenon: Tenon, mysql: MySql, postgres: Postgres, closed_port: int
) -> None:
    for kind, server in (("mysql", mysql), ("postgres", postgres)):
        for place in (f"{server.port}/shop", f"{closed_port}/shop", "port/shop", "1/a?ssl=b"):
            for login in (
                {"uri": f"{kind}://u:{MARK}@127.0.0.1:{place}"},
                {"uri": f"{kind}://u:p@/#?{MARK}@127.0.0.1:{place}"},
                {"uri": f"{kind}://u@127.0.0.1:{place}", "password": MARK},
            ):
                orders = table("shop.parcel", "parcel", step(login | QUERY))
                fails_quietly(tenon, pipeline({"kind": kind} | login, None, orders), "verify")


def test_in_uris_that_take_no_login(tenon: Tenon, closed_port: int) -> None:
    for scheme in ("kafka://", "http://", "https://", "file://", "s3://", "mysq://", ""):
        uri = f"{scheme}u:{MARK}@127.0.0.1:{closed_port}"
        fails_quietly(tenon, from_files(PARCELS | {"enrich": [step({"uri": uri} | QUERY)]}))
        if scheme not in ("", "file://"):
            fails_quietly(tenon, from_files(PARCELS, sink={"uri": uri}), "check")


@pytest.mark.parametrize("name", KAFKA_SECRETS)
def test_in_the_properties_of_kafka(tenon: Tenon, kafka: Cluster, name: str) -> None:
    properties = kafka.server.secure_properties | {"sasl.password": MARK, name: MARK}
    login = {"uri": kafka.server.secure_uri, "properties": properties}
    route = kafka.route(kafka.joiner() | {"source": login | {"topic": kafka.table.name}})
    fails_quietly(tenon, kafka.pipeline(route, **login), "preview")
    fails_quietly(tenon, from_files(PARCELS, sink=login), "check")


def test_in_the_logins_of_a_catalog_and_its_store(
    tenon: Tenon, strict_catalog: RestCatalog, closed_port: int
) -> None:
    sink = Lake.rest(strict_catalog).sink
    marked = {"properties": sink["properties"] | dict.fromkeys(S3_SECRETS, MARK)}
    for change in (
        {"clientSecret": MARK},
        {"clientId": None, "clientSecret": None, "token": MARK},
        {"clientId": None, "clientSecret": None, "token": f"é\t{MARK}\x7f"},
        {"clientSecret": MARK, "tokenUri": f"http://127.0.0.1:{closed_port}/token"},
        marked | {"uri": f"http://127.0.0.1:{closed_port}", "clientSecret": MARK},
    ):
        fails_quietly(tenon, from_files(PARCELS, sink=sink | change), "check")
    wrong_keys = sink["properties"] | {"s3.secret-access-key": MARK, "s3.session-token": MARK}
    assert (
        "lake_" in tenon.run(from_files(PARCELS, sink=sink | {"properties": wrong_keys}), 1).errors
    )


def test_in_the_pages_of_a_run_whose_servers_fail(
    tenon: Tenon, kafka: Cluster, db: Database, postgres: Postgres, strict_catalog: RestCatalog
) -> None:
    with PgDatabase(postgres) as pg:
        pg.create_depots((7, "north"))
        db.create_parcels((1, 7))
        login = {"uri": kafka.server.secure_uri, "properties": kafka.server.secure_properties}
        topic = kafka.lookup(table="live")
        topic["source"] |= login
        parcels = db.table("parcel", step(pg.reference(), refresh="100ms"), topic)
        run = tenon.start(db.pipeline(Lake.rest(strict_catalog).sink, parcels), "--listen", "0")
        run.wait_for(lambda: run.metric("tenon_committed_rows_total"), 1)
        pg.run(f"ALTER ROLE {pg.user} PASSWORD 'another'")
        db.kill_connections()
        run.wait_for_log("refresh failed")
        run.wait_for_log("trying again")
        for path in ("/", "/status.json", "/metrics", "/readyz", "/healthz", "/page.js"):
            assert "://" not in run.get(path)[1]
        run.stop()
