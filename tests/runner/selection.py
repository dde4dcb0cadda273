"""`--using mysql` or `--using postgres` keeps only the tests that need that server."""

import pytest

from .parallel import fixture_names


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--using", choices=["mysql", "postgres"], help="only that server's tests")


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Function]) -> None:
    if server := config.getoption("using"):
        config.hook.pytest_deselected(items=[item for item in items if not _uses(item, server)])
        items[:] = [item for item in items if _uses(item, server)]


def _uses(item: pytest.Function, server: str) -> bool:
    if server == "postgres" and item.path.parent.name == server:
        return True
    return any(server in name.split("_") for name in fixture_names(item))
