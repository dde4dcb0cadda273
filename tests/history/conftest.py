"""`source` is the pipeline's database, and `depots` a reference of the kind that `using` names."""

import pytest

from following.conftest import source
from following.network import Source
from kafka.conftest import kafka
from support.process import Tenon

from .depots import FILE, FOLLOW, SQLITE, TOPIC, Depots, InDatabase, InFile, InSqlite, InTopic

__all__ = ["kafka", "source"]


@pytest.fixture
def depots(request: pytest.FixtureRequest, tenon: Tenon, source: Source) -> Depots:
    """Holds `FIRST`."""
    if request.param == TOPIC:
        return InTopic(request.getfixturevalue("kafka"))
    if request.param in (FILE, SQLITE):
        return InFile(tenon) if request.param == FILE else InSqlite(tenon)
    return InDatabase(source, follow=request.param == FOLLOW)
