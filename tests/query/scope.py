"""Which cases always run, and which only at full size, as under `scripts/soak`."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import pytest

from support.sizes import sized

T = TypeVar("T", bound=Callable[..., None])
IS_FULL = bool(sized(0, 1))


def cases(usual: Sequence[Any], full: Sequence[Any]) -> list[Any]:
    rows = (case if isinstance(case, tuple) else (case,) for case in full if IS_FULL)
    return [*usual, *(pytest.param(*row, marks=pytest.mark.soak) for row in rows)]


def on(*usual: str, full: Sequence[str] = ()) -> pytest.MarkDecorator:
    return pytest.mark.parametrize("source", cases(usual, full), indirect=True)


def at_full_size(test: T) -> T:
    test.__test__ = IS_FULL
    return pytest.mark.soak(test)
