"""`trial` is on each kind of database, once for each seed in `TENON_SEEDS`."""

from collections.abc import Iterator
from contextlib import ExitStack, closing

import pytest

from conftest import fresh_database
from differential.conftest import seed  # noqa: F401
from differential.dice import Dice
from support.postgres import PgDatabase
from support.process import Tenon

from .trial import Trial

LOCALES = ("", "LOCALE 'C.UTF-8'", "LOCALE 'C.UTF-8' LOCALE_PROVIDER icu ICU_LOCALE 'en'")


@pytest.fixture(params=["mysql", "mariadb", "postgres"])
def dialect(request: pytest.FixtureRequest) -> str:
    return str(request.param)


@pytest.fixture
def trial(
    request: pytest.FixtureRequest,
    tenon: Tenon,
    dialect: str,
    seed: int,  # noqa: F811
) -> Iterator[Trial]:
    dice = Dice(f"{request.node.originalname} {dialect} {seed}")
    server = request.getfixturevalue(dialect)
    with ExitStack() as stack:
        if dialect == "postgres":
            options = f"TEMPLATE template0 {dice.choice(LOCALES)}"
            source = stack.enter_context(PgDatabase(server, options))
            origin = f"seed {seed}, {options}"
        else:
            source = stack.enter_context(fresh_database(server))
            source.allow_append()
            origin = f"seed {seed}"
        stack.callback(tenon.close)
        yield stack.enter_context(closing(Trial(tenon, source, dialect, dice, origin)))
