"""The tests of this folder share their servers. Each test has a database and a login."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cache

import pytest

from conftest import serving
from support.lake import Lake
from support.postgres import PgDatabase
from support.process import Tenon
from support.specs import Spec
from testbed.postgres import VERSIONS, Postgres

from .actions import Launch


@pytest.fixture(scope="session")
def servers() -> Iterator[Callable[[int, bool], Postgres]]:
    with ExitStack() as stack:

        @cache
        def start(version: int, tls: bool) -> Postgres:
            server = Postgres("autovacuum=off", version=version, tls=tls)
            return stack.enter_context(serving(server))

        yield start


@pytest.fixture(params=VERSIONS)
def version(request: pytest.FixtureRequest) -> int:
    return int(request.param)


@pytest.fixture
def tls() -> bool:
    """Off unless a test is about it, since its handshakes are slow in a debug build."""
    return False


@pytest.fixture
def database_options() -> str:
    return ""


@pytest.fixture
def pg(
    servers: Callable[[int, bool], Postgres],
    version: int,
    tls: bool,
    database_options: str,
    tenon: Tenon,
) -> Iterator[PgDatabase]:
    server = servers(version, tls)
    has_icu = "SELECT 1 FROM pg_collation WHERE collprovider = 'i' AND collname = 'en-x-icu'"
    if "icu" in database_options and not server.execute(has_icu):
        pytest.skip("this build of Postgres lacks ICU")
    with PgDatabase(server, database_options) as database:
        yield database
        tenon.close()


@pytest.fixture
def launch(tenon: Tenon) -> Iterator[Launch]:
    """Starts servers that end with the test."""
    with ExitStack() as stack:
        yield lambda server: stack.enter_context(serving(server))
        tenon.close()


@pytest.fixture
def solo(launch: Launch, version: int) -> PgDatabase:
    """As `pg`, on a server that the test may ruin."""
    return PgDatabase(launch(Postgres("autovacuum=off", version=version))).set_up()


@pytest.fixture
def copied(tenon: Tenon, pg: PgDatabase, lake: Lake) -> Spec:
    """A pipeline of `parcel(id, depot_id)` that has copied `(1, 7)` and `(2, 8)`."""
    pg.create_parcels((1, 7), (2, 8))
    spec = pg.pipeline(lake.sink, pg.table("parcel"))
    tenon.once(spec)
    return spec
