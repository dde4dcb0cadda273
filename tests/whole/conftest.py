"""`shop` is a database of each kind that `on` names, whose tables Tenon may publish by itself."""

import pytest

from following.conftest import source
from following.network import Source
from kafka.conftest import kafka
from support.lake import Lake

from .shop import Shop

__all__ = ["kafka", "source"]


@pytest.fixture
def shop(source: Source, lake: Lake) -> Shop:
    return Shop(source, lake.sink)
