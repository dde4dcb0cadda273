"""The variants in which tests run."""

import pytest

in_both_formats = pytest.mark.parametrize("version", [2, 3])
in_both_catalogs = pytest.mark.parametrize(
    ("lake", "version"), [("embedded", 3), ("open_catalog", 2)], indirect=["lake"]
)
"""Covers both formats too, in half the time that every pair would take."""


def on_catalog(*fixtures: str) -> pytest.MarkDecorator:
    """Runs a test with its `lake` in each of these catalogs."""
    return pytest.mark.parametrize("lake", fixtures, indirect=True)
