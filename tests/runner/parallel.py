"""Spreads the tests over worker processes.

Each worker starts servers of its own and runs one test at a time, so a test may stop or
reconfigure a server if it restores it. A worker gets one stretch of the list of tests, and when it
is done takes half of what another has left. The list is sorted by server, so each needs only a few.
"""

import os
from pathlib import Path

import pytest

WORKERS_PER_CORE = 3
"""Tests wait for much of their time."""
MOST_WORKERS = 12
"""Each takes up to 2 GiB, with its servers."""

SERVERS = (
    "broker",
    "engine",
    "oauth_catalog",
    "strict_catalog",
    "bare_catalog",
    "s3",
    "azurite",
    "gcs",
    "open_catalog",
    "pg",
    "postgres",
    "mariadb",
    "mysql_without_gtids",
    "mysql",
    "registry",
)
"""The fixtures that start one, the costliest first."""


@pytest.hookimpl(tryfirst=True)
def pytest_xdist_auto_num_workers(config: pytest.Config) -> int:
    """None for one file or for `-k`, where more servers would cost more than they save."""
    paths = {Path(argument.partition("::")[0]) for argument in config.args}
    is_one_file = len(paths) == 1 and paths.pop().is_file()
    if is_one_file or config.option.keyword or config.option.capture == "no":
        return 0
    return min(WORKERS_PER_CORE * (os.cpu_count() or 1), MOST_WORKERS)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Function]) -> None:
    if hasattr(config, "workerinput"):
        items.sort(key=_servers, reverse=True)


def _servers(item: pytest.Function) -> list[bool]:
    names = fixture_names(item)
    return [server in names for server in SERVERS]


def fixture_names(item: pytest.Function) -> set[str]:
    """Those that it may need. A parameter may name a fixture too."""
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    names = {*item.fixturenames, *(one for one in parameters.values() if isinstance(one, str))}
    if "db" in names and "db" not in parameters:
        names.add("mysql")
    return names
