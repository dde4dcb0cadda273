"""What the decks of events are made of."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Event:
    name: str
    happen: Callable[[], object]
    """Fails if it finds nothing to act on, so an event that was drawn has had its effect."""
    may_copy: bool = True
    """Whether Tenon may answer it by copying a table again."""
