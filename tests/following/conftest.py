"""`source` is a database of each kind, or of those that `on` names."""

from collections.abc import Iterator

import pytest

from conftest import fresh_database, serving
from support.postgres import PgDatabase
from support.process import Tenon
from testbed import Postgres

from .network import ALL, POSTGRES, Source


@pytest.fixture(scope="package")
def plain_postgres() -> Iterator[Postgres]:
    with serving(Postgres(tls=False)) as server:
        yield server


@pytest.fixture(params=ALL)
def source(request: pytest.FixtureRequest, tenon: Tenon) -> Iterator[Source]:
    if request.param == POSTGRES:
        with PgDatabase(request.getfixturevalue("plain_postgres")) as postgres:
            yield postgres
            tenon.close()
    else:
        with fresh_database(request.getfixturevalue(request.param)) as database:
            database.allow_append()
            yield database
