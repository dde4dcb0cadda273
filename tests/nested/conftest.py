"""Iceberg's Java library reads the embedded catalog."""

import pytest

from iceberg.java import Java
from support.lake import Lake
from testbed import IcebergEngine


@pytest.fixture
def java(engine: IcebergEngine, lake: Lake) -> Java:
    return Java(engine, lake, None)
