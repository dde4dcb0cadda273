"""What the test knows of a table. It keeps no rows: the server is the authority on those."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from .dice import Dice

TAG = "n"
"""A column of every table. It numbers the rows, so statements and comparisons need no key."""


@dataclass(frozen=True)
class Type:
    """A column type with its parameters chosen. Values are SQL expressions."""

    sql: str
    tenon: str
    edges: Sequence[str]
    draw: Callable[[], str]
    render: str
    """SQL that gives the exact value of the column `{0}` as text."""
    parse: Callable[[str], object]
    """From that text to the form in which `targets` reads a value."""
    extremes: Sequence[str] = ()
    """Edges that cannot be in a key: too long, ambiguous, or stored as another value is."""
    setup: Sequence[str] = ()
    wider: Callable[[], "Type"] | None = None
    """A type that the column can change to without a copy."""
    edit: Callable[[str], str] | None = None
    """An expression that changes a part of the named column."""
    unfit: Sequence[str] = ()
    """Values that the Tenon type cannot hold. `parse` gives what `unfit: "null"` makes of them."""

    def as_text(self, render: str) -> "Type":
        """The same type in a `string`, which holds every value."""
        extremes = [*self.extremes, *self.unfit]
        return replace(self, tenon="string", render=render, parse=str, extremes=extremes, unfit=())


Generator = Callable[[Dice], Type]


@dataclass(eq=False)
class Column:
    name: str
    generator: str
    type: Type
    options: str = ""
    """What follows the type in its definition."""
    computed: bool = False

    @property
    def definition(self) -> str:
        return f"{self.type.sql} {self.options}".strip()


@dataclass(eq=False)
class Table:
    name: str
    target: str
    columns: list[Column]
    key: list[Column]
    narrow: bool
    """It has only types of a fixed width."""
    partitioned: bool
    used_keys: list[list[str]] = field(default_factory=list)
    settings: dict[str, object] = field(default_factory=dict)
    """Further keys of its entry in the spec."""

    @property
    def payload(self) -> list[Column]:
        return [c for c in self.columns if c not in self.key and c.name != TAG]

    @property
    def writable(self) -> list[Column]:
        return [column for column in self.payload if not column.computed]
