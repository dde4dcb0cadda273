from collections.abc import Iterator

import pytest

from support.database import Database
from support.valve import Valve

from .halfway import PADDING, ROWS


@pytest.fixture
def valve(db: Database) -> Iterator[Valve]:
    """Holds a copy of `padded_parcels` halfway."""
    with Valve(db.server, budget=ROWS * PADDING / 2) as valve:
        yield valve
