"""Fixtures. A worker starts a server when it first needs it, and keeps it; data is per test."""

import gc
import os
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NoReturn, TypeVar

import pytest

pytest.register_assert_rewrite("support")

from support.database import FLAVOURS, MARIADB, MYSQL, NO_GTIDS, Database  # noqa: E402
from support.lake import Lake  # noqa: E402
from support.process import NO_METADATA_SERVICES, Tenon  # noqa: E402
from testbed import (  # noqa: E402
    IcebergEngine,
    Kafka,
    MariaDb,
    Minio,
    MySql,
    OAuth,
    Postgres,
    Registry,
    RestCatalog,
    Server,
    Unavailable,
    unwind_on_sigterm,
)
from testbed.install import Program  # noqa: E402

S = TypeVar("S", bound=Server)

NO_SYNC = ("--innodb-flush-method=nosync", "--innodb-doublewrite=OFF")
"""Tests kill servers but not the machine, so what is written need not reach the disk."""
LIGHT = (*NO_SYNC, "--innodb-log-writer-threads=OFF", "--performance-schema=OFF")
"""On busy cores, MySQL's log threads spin, and each commit waits for their turn."""


def pytest_configure() -> None:
    unwind_on_sigterm()
    os.environ.update(NO_METADATA_SERVICES)


def pytest_collection_finish() -> None:
    # What has been imported stays, so the collector need not visit it again and again.
    gc.freeze()


def unavailable(reason: object) -> NoReturn:
    """Skips the tests of a program that this machine cannot get. CI must have them all."""
    if os.environ.get("CI") == "true":
        pytest.fail(str(reason), pytrace=False)
    pytest.skip(str(reason))


def located(program: Program) -> Path:
    try:
        return program.locate()
    except Unavailable as reason:
        unavailable(reason)


@contextmanager
def serving(server: S) -> Iterator[S]:
    with ExitStack() as stack:
        try:
            stack.enter_context(server)
        except Unavailable as reason:
            unavailable(reason)
        yield server


@pytest.fixture(scope="session")
def binary() -> Path:
    path = Path(os.environ.get("TENON_BIN", ""))
    if not path.is_file():
        pytest.exit("TENON_BIN must name the binary to test; scripts/test builds and sets it")
    return path.absolute()


@pytest.fixture
def tenon(binary: Path, tmp_path: Path) -> Iterator[Tenon]:
    project = Tenon(binary, tmp_path)
    yield project
    project.close()


def new_server(flavour: str, *options: str) -> MySql:
    if flavour == MARIADB:
        return MariaDb(*NO_SYNC, "--debug-no-sync", *options)
    return MySql(*LIGHT, *options, gtids=flavour == MYSQL)


@pytest.fixture(scope="session")
def mysql() -> Iterator[MySql]:
    with serving(new_server(MYSQL)) as server:
        yield server


@pytest.fixture(scope="session")
def mysql_without_gtids() -> Iterator[MySql]:
    with serving(new_server(NO_GTIDS)) as server:
        yield server


@pytest.fixture(scope="session")
def mariadb() -> Iterator[MySql]:
    with serving(new_server(MARIADB)) as server:
        yield server


@contextmanager
def fresh_database(server: MySql, name: str | None = None) -> Iterator[Database]:
    server.reset_log()
    with Database(server, name) as database:
        yield database


@pytest.fixture
def db(request: pytest.FixtureRequest) -> Iterator[Database]:
    """On MySQL with GTIDs, or on the servers that `support.database.on` names."""
    with fresh_database(request.getfixturevalue(getattr(request, "param", "mysql"))) as database:
        yield database


@pytest.fixture(params=FLAVOURS)
def any_db(request: pytest.FixtureRequest) -> Iterator[Database]:
    """Runs the test once on each kind of server."""
    with fresh_database(request.getfixturevalue(request.param)) as database:
        yield database


@pytest.fixture
def mysql_without_log() -> Iterator[MySql]:
    with serving(new_server(NO_GTIDS, "--skip-log-bin")) as server:
        yield server


@pytest.fixture(scope="session")
def postgres() -> Iterator[Postgres]:
    with serving(Postgres()) as server:
        yield server


@pytest.fixture
def pg_database(postgres: Postgres) -> str:
    """The name of an empty database."""
    name = f"db_{uuid.uuid4().hex[:8]}"
    postgres.execute(f"CREATE DATABASE {name}")
    return name


@pytest.fixture(scope="session")
def broker() -> Iterator[Kafka]:
    with serving(Kafka()) as server:
        yield server


@pytest.fixture(scope="session")
def registry() -> Iterator[Registry]:
    with serving(Registry()) as server:
        yield server


@pytest.fixture(scope="session")
def s3() -> Iterator[Minio]:
    with serving(Minio()) as server:
        yield server


@pytest.fixture(scope="session")
def open_catalog() -> Iterator[RestCatalog]:
    """No login, and tables on local disk."""
    with serving(RestCatalog()) as server:
        yield server


@pytest.fixture(scope="session")
def oauth_catalog(s3: Minio) -> Iterator[RestCatalog]:
    """OAuth2, a named warehouse and a path prefix. It hands out the settings of its S3."""
    catalog = RestCatalog(s3=s3, oauth=OAuth(), warehouse="quickstart_catalog", prefix="main")
    with serving(catalog) as server:
        yield server


@pytest.fixture(scope="session")
def strict_catalog(s3: Minio) -> Iterator[RestCatalog]:
    """Its tokens last three seconds, and clients must bring their own S3 settings."""
    catalog = RestCatalog(s3=s3, vend_s3_settings=False, oauth=OAuth(token_seconds=3))
    with serving(catalog) as server:
        yield server


@pytest.fixture(scope="session")
def engine() -> Iterator[IcebergEngine]:
    with serving(IcebergEngine()) as server:
        yield server


@pytest.fixture
def lake(request: pytest.FixtureRequest, tenon: Tenon) -> Lake:
    """The embedded catalog, or by indirect parameter the name of a catalog fixture."""
    catalog = getattr(request, "param", "embedded")
    if catalog == "embedded":
        return Lake.embedded(tenon.folder / "warehouse")
    return Lake.rest(request.getfixturevalue(catalog))
