"""`store` is the kind of database or file that `on` or `through` names."""

from collections.abc import Iterator

import pytest

from conftest import fresh_database
from support.database import MARIADB, MYSQL
from support.lake import Lake
from support.postgres import PgDatabase
from support.process import Tenon

from .stores import POSTGRES, QUERY, Local, Site, Store


@pytest.fixture
def database_options() -> str:
    """Those of Postgres's `CREATE DATABASE`."""
    return ""


@pytest.fixture
def store(request: pytest.FixtureRequest, tenon: Tenon, database_options: str) -> Iterator[Store]:
    kind = request.param
    if kind == POSTGRES:
        with PgDatabase(request.getfixturevalue(kind), database_options) as postgres:
            postgres.run("CREATE EXTENSION citext")
            yield postgres
            tenon.close()
    elif kind in (MYSQL, MARIADB):
        with fresh_database(request.getfixturevalue(kind)) as database:
            database.allow_append()
            yield database
    else:
        with Local(tenon, kind) as local:
            yield local


@pytest.fixture
def way() -> str:
    return QUERY


@pytest.fixture
def site(store: Store, way: str, lake: Lake) -> Site:
    return Site(store, way, lake)
