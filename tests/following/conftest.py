"""`source` is a database of each kind, or of those that `on` names."""

from collections.abc import Iterator

import pytest

from conftest import fresh_database
from support.postgres import PgDatabase
from support.process import Tenon

from .network import ALL, POSTGRES, Source


@pytest.fixture(params=ALL)
def source(request: pytest.FixtureRequest, tenon: Tenon) -> Iterator[Source]:
    if request.param == POSTGRES:
        with PgDatabase(request.getfixturevalue(POSTGRES)) as postgres:
            yield postgres
            tenon.close()
    else:
        with fresh_database(request.getfixturevalue(request.param)) as database:
            database.allow_append()
            yield database
