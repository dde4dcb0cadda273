"""`shop` has the tables of `shop.py`, in each database that `on` names."""

import pytest

from following.conftest import source
from following.network import Source
from kafka.conftest import kafka
from support.lake import Lake

from .shop import Shop

__all__ = ["kafka", "source"]


@pytest.fixture
def shop(source: Source, lake: Lake) -> Shop:
    return Shop(source, lake)
