"""Tables, the links between them and their targets, in no server's dialect. It keeps no rows."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from ..model import TAG

CASCADE, SET_NULL, RESTRICT = "CASCADE", "SET NULL", "RESTRICT"
ADDING_JOINS = ("left", "inner")


@dataclass(eq=False)
class Column:
    name: str
    kind: str
    """A key of the server's `kinds`."""
    nullable: bool = True


@dataclass(eq=False)
class Table:
    name: str
    key: list[Column]
    columns: list[Column] = field(default_factory=list)
    code: Column | None = None
    """A unique column besides the key."""
    partitions: dict[str, list[int]] = field(default_factory=dict)
    """The values of the key's last column that each one lists."""

    def __post_init__(self) -> None:
        self.tag = Column(TAG, "tag", nullable=False)
        self.score = Column("score", "int")
        unique = [self.code] if self.code else []
        self.columns = [self.tag, *self.key, *unique, self.score, *self.columns]

    @property
    def identifiers(self) -> list[Column]:
        return [c for c in self.columns if c in (self.tag, self.code, *self.key)]


@dataclass(eq=False)
class Link:
    """Columns that name a row of the parent. While it is `enforced`, it is a foreign key."""

    name: str
    child: Table
    columns: list[Column]
    parent: Table
    referenced: list[Column]
    on_delete: str = CASCADE
    on_update: str = CASCADE
    enforced: bool = False
    lasting: bool = True
    """Otherwise events add and drop its constraint."""

    @property
    def pairs(self) -> list[tuple[Column, Column]]:
        return list(zip(self.columns, self.referenced, strict=True))

    def condition(self, child: str, parent: str) -> str:
        return " AND ".join(f"{child}.{c.name} = {parent}.{p.name}" for c, p in self.pairs)


@dataclass
class Step:
    """A join under `follow` and `repair`."""

    link: Link
    join: str
    select: list[Column]


@dataclass(eq=False)
class Target:
    name: str
    table: Table
    steps: list[Step] = field(default_factory=list)
    kept: list[Column] | None = None
    """Its `columnFilter`."""

    @property
    def columns(self) -> list[Column]:
        return self.kept or self.table.columns


@dataclass
class Schema:
    tables: list[Table] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)
    targets: list[Target] = field(default_factory=list)

    def link(self, child: Table, parent: Table, referenced: list[Column]) -> Link:
        """Gives the child the columns for it."""
        name = f"l{len(self.links)}"
        columns = [Column(f"{name}_{at}", column.kind) for at, column in enumerate(referenced)]
        child.columns += columns
        self.links.append(Link(name, child, columns, parent, list(referenced)))
        return self.links[-1]

    def links_of(self, child: Table) -> list[Link]:
        return [link for link in self.links if link.child is child]

    @property
    def steps(self) -> Iterator[Step]:
        return (step for target in self.targets for step in target.steps)

    @property
    def captured(self) -> list[Table]:
        return [t for t in self.tables if any(target.table is t for target in self.targets)]

    @property
    def followed(self) -> list[Table]:
        return [t for t in self.tables if any(step.link.parent is t for step in self.steps)]

    @property
    def watched(self) -> list[Table]:
        return list(dict.fromkeys(self.captured + self.followed))

    def payload(self, table: Table) -> list[Column]:
        """The columns that identify no row, and whose type no write relies on."""
        linked = [c for link in self.links for c in (*link.columns, *link.referenced)]
        return [c for c in table.columns if c not in (*table.identifiers, table.score, *linked)]

    def is_in_spec(self, column: Column) -> bool:
        """If so, renaming or dropping it would rightly need an edit of the spec."""
        return any(column in (target.kept or ()) for target in self.targets) or any(
            column in (*step.select, *step.link.columns, *step.link.referenced)
            for step in self.steps
        )
