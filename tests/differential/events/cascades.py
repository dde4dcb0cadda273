"""Random graphs of foreign keys, and writes that cascade along each shape of path in them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from support.database import Database
from support.specs import JOIN_TYPES

from ..dice import Dice
from ..model import TAG
from .event import Event
from .schema import (
    ADDING_JOINS,
    CASCADE,
    RESTRICT,
    SET_NULL,
    Column,
    Link,
    Schema,
    Step,
    Table,
    Target,
)
from .servers import MySqlServer, Server
from .writes import Values, Writes

TABLES = 7
WIDEST_KEY = 3


@dataclass(frozen=True)
class Path:
    """The keys by which a delete, or a change of key, reaches a captured or followed table."""

    deletes: bool
    links: tuple[Link, ...]
    action: str
    """That of the last key."""

    @property
    def root(self) -> Table:
        return self.links[0].parent

    @property
    def last(self) -> Link:
        return self.links[-1]


def paths(schema: Schema) -> list[Path]:
    keys = [link for link in schema.links if link.enforced and link.lasting]

    def along(links: tuple[Link, ...], deletes: bool, changed: set[Column]) -> Iterator[Path]:
        link = links[-1]
        action = link.on_delete if deletes else link.on_update
        # InnoDB refuses to update a table in the cascade of its own update.
        if action == RESTRICT or (link.parent is link.child and not deletes):
            return
        yield Path(deletes, links, action)
        changed = {column for column, referenced in link.pairs if referenced in changed}
        for below in keys:
            reached = action == CASCADE and (deletes or changed & set(below.referenced))
            if below.parent is link.child and below not in links and reached:
                yield from along((*links, below), deletes, changed)

    watched = schema.watched
    return [
        path
        for link in keys
        for deletes in (True, False)
        for path in along((link,), deletes, set(link.referenced))
        if path.last.child in watched
    ]


def shapes(schema: Schema) -> dict[str, list[Path]]:
    every = paths(schema)
    watched = schema.watched
    followed = schema.followed
    filtered = [c for t in schema.targets for c in t.table.columns if c not in t.columns]

    def is_a_side(path: Path) -> bool:
        ends = (path.deletes, path.root, path.last.child)
        others = (p for p in every if (p.deletes, p.root, p.last.child) == ends)
        return len(path.links) > 1 and any(not set(p.links) & set(path.links) for p in others)

    tests: dict[str, Callable[[Path], object]] = {
        "that deletes": lambda p: p.deletes and p.action == CASCADE,
        "that sets null": lambda p: p.action == SET_NULL,
        "that updates": lambda p: not p.deletes and p.action == CASCADE,
        "of an update through two levels": lambda p: not p.deletes and len(p.links) > 1,
        "through three levels": lambda p: len(p.links) > 2,
        "through a diamond": is_a_side,
        "from an uncaptured parent": lambda p: p.root not in watched,
        "through an uncaptured table": lambda p: p.links[1:] and p.last.parent not in watched,
        "within one table": lambda p: p.last.parent is p.last.child,
        "by a composite key": lambda p: len(p.last.columns) > 1,
        "by a text key": lambda p: any(column.kind == "text" for column in p.last.columns),
        "by a unique key": lambda p: p.last.referenced == [p.last.parent.code],
        "into a primary key": lambda p: not p.deletes and p.last.columns[0] in p.last.child.key,
        "by a column that is filtered out": lambda p: p.last.columns[0] in filtered,
        "into a followed table": lambda p: p.last.child in followed,
    }
    return {name: [path for path in every if test(path)] for name, test in tests.items()}


def draw_graph(dice: Dice) -> Schema:
    """Draws until one has every shape of path, and the joins that can lose and gain rows."""
    while True:
        schema = Schema()
        for number in range(TABLES):
            _add_table(dice, schema, f"t{number}")
        captured = dice.sample(schema.tables, 4)
        # These may also close a cycle.
        for enforced in (True, False):
            child = dice.choice(captured)
            parent = dice.choice([table for table in schema.tables if table is not child])
            link = _add_key(dice, schema, child, parent)
            link.on_delete = dice.one(CASCADE, SET_NULL)
            link.enforced = enforced
            link.lasting = False
        for table in captured:
            schema.targets.append(_target(dice, schema, table))
        joins = {step.join for step in schema.steps}
        if (
            joins >= {"left", "inner", "left anti"}
            and all(shapes(schema).values())
            and renamable(schema)
            and retypable(schema)
        ):
            return schema


def _add_table(dice: Dice, schema: Schema, name: str) -> None:
    kinds = dice.choice((["int"], ["int"], ["unsigned"], ["text"], ["int", "text"]))
    key = [Column(f"id{at}", kind, nullable=False) for at, kind in enumerate(kinds)]
    code = Column("code", dice.one("int", "text"), nullable=False) if dice.chance(0.3) else None
    table = Table(name, key, [Column("price", "cents"), Column("note", "long text")], code)
    parents = dice.sample(schema.tables, min(len(schema.tables), dice.randint(1, 2)))
    schema.tables.append(table)
    for parent in parents:
        link = _add_key(dice, schema, table, parent)
        if len(link.columns + table.key) <= WIDEST_KEY and dice.chance(0.4):
            _move_into_key(dice, link)
    if dice.chance(0.2):
        _add_key(dice, schema, table, table)


def _add_key(dice: Dice, schema: Schema, child: Table, parent: Table) -> Link:
    by_code = parent.code and dice.chance(0.5)
    link = schema.link(child, parent, [parent.code] if by_code else parent.key)
    link.on_delete, link.on_update = dice.choices((CASCADE, SET_NULL, RESTRICT), (8, 3, 1), k=2)
    link.enforced = True
    return link


def _move_into_key(dice: Dice, link: Link) -> None:
    table = link.child
    link.on_delete = link.on_update = CASCADE
    for column in link.columns:
        column.nullable = False
    table.key = dice.choice((link.columns + table.key, table.key + link.columns))


def _target(dice: Dice, schema: Schema, table: Table) -> Target:
    target = Target(table.name, table)
    links = schema.links_of(table)
    if dice.chance(0.5):
        links.append(_loose_link(dice, schema, table))
    for link in links:
        # An enforced key never misses, so under `left anti` only its nulls would be seen.
        join = dice.choice(ADDING_JOINS if link.enforced else JOIN_TYPES)
        if link.parent is not table and dice.chance(0.3 if link.enforced else 0.9):
            parent = link.parent
            shown = [column for above in schema.links_of(parent) for column in above.columns]
            select = [parent.score, *shown] if join in ADDING_JOINS else []
            target.steps.append(Step(link, join, select))
    if dice.chance(0.4):
        needed = table.key + [column for step in target.steps for column in step.link.columns]
        target.kept = [c for c in table.columns if c in (table.tag, *needed) or dice.chance(0.4)]
    return target


def _loose_link(dice: Dice, schema: Schema, table: Table) -> Link:
    """One that is never enforced, so its rows outlive a parent that a cascade removes."""
    parent = dice.choice(schema.tables)
    return schema.link(table, parent, parent.key)


class Cascades:
    def __init__(self, server: Server, writes: Writes) -> None:
        self._server = server
        self._dice = server.dice
        self._writes = writes

    def events(self) -> list[Event]:
        by_shape = shapes(self._server.schema)
        events = [
            Event(f"a cascade {shape}", partial(self._cascade, found, self._change), False)
            for shape, found in by_shape.items()
        ]
        deleting = by_shape["that deletes"]
        own = {"a parent that is deleted and comes back": self._delete_and_restore}
        if isinstance(self._server, MySqlServer):
            own["REPLACE of a parent"] = self._replace
            events.append(Event("a parent replaced with no checks", self._unchecked, False))
        events += [
            Event(name, partial(self._cascade, deleting, write), False)
            for name, write in own.items()
        ]
        return [
            *events,
            Event("a foreign key added", partial(self._toggle, enforced=False)),
            Event("a foreign key dropped", partial(self._toggle, enforced=True)),
            Event("a column added to a parent", self._add_column),
            Event("a referenced column renamed", self._rename_referenced),
            Event("a referenced column retyped", self._retype_referenced),
        ]

    def _cascade(self, choices: list[Path], write: Callable[[Path, int], object]) -> None:
        """Writes to a root, until the server shows that the far end of a path has changed."""
        server = self._server
        for attempt in range(50):
            path = self._dice.choice(choices)
            lines = self._lines(path)
            # Rows that have landed are the better test, but other keys may forbid the write.
            if not lines or attempt % 4 == 3:
                lines = self._grow(path)
            root, leaf = self._dice.choice(lines)
            look = f"SELECT * FROM {path.last.child.name} WHERE {TAG} = {leaf}"
            before = server.db.query(look)
            together = self._dice.chance(0.3)
            if together:
                server.run("BEGIN")
            write(path, root)
            if together:
                server.run("COMMIT")
            if server.db.query(look) != before:
                return
        # From 9.6 on, MySQL has rules of its own, by which some paths cannot be taken.
        if not (isinstance(server.db, Database) and server.db.logs_cascades):
            raise AssertionError("no write has cascaded")

    def _lines(self, path: Path) -> list[tuple[int, int]]:
        """The tags of each root, and of a row that descends from it."""
        joins = " ".join(
            f"JOIN {link.child.name} a{at + 1} ON {link.condition(f'a{at + 1}', f'a{at}')}"
            for at, link in enumerate(path.links)
        )
        ends = f"a0.{TAG}, a{len(path.links)}.{TAG}"
        lines = self._server.db.rows(f"SELECT {ends} FROM {path.root.name} a0 {joins}")
        return [(root, leaf) for root, leaf in lines if root != leaf]

    def _grow(self, path: Path) -> list[tuple[int, int]]:
        """A new line. It leaves other links null, so that no other key forbids its cascade."""

        def add(table: Table, given: Values) -> int:
            linked = (c for link in self._server.schema.links_of(table) for c in link.columns)
            return self._writes.add(table, {c: "NULL" for c in linked if c.nullable} | given)

        root = tag = add(path.root, {})
        for link in path.links:
            tag = add(link.child, self._writes.naming(link, tag))
        return [(root, tag)]

    def _change(self, path: Path, root: int) -> bool:
        if path.deletes:
            return self._server.attempt(f"DELETE FROM {path.root.name} WHERE {TAG} = {root}")
        columns = path.links[0].referenced
        values = self._writes.values(path.root, columns)
        if self._dice.chance(0.3):
            # A collation may call this the same key, and yet the children change.
            held = self._writes.held(path.root, root, columns)
            values = {column: value.swapcase() for column, value in held.items()}
        return self._writes.update(path.root, values, f"{TAG} = {root}")

    def _identity(self, table: Table, tag: int) -> Values:
        return self._writes.held(table, tag, [c for c in table.identifiers if c is not table.tag])

    def _delete_and_restore(self, path: Path, root: int) -> None:
        """Its new child must stay, and the old ones must not."""
        identity = self._identity(path.root, root)
        if self._change(path, root) and (tag := self._writes.insert(path.root, identity)):
            self._writes.insert(path.links[0].child, self._writes.naming(path.links[0], tag))

    def _replace(self, path: Path, root: int) -> None:
        self._writes.insert(path.root, self._identity(path.root, root), verb="REPLACE")

    def _unchecked(self) -> None:
        """The log shows a parent's delete, but its children stay."""
        path = self._dice.choice(shapes(self._server.schema)["that deletes"])
        root = self._a_root(path)
        linked = [c for link in self._server.schema.links_of(path.root) for c in link.columns]
        same = self._writes.held(path.root, root, [*path.root.identifiers, *linked])
        self._server.run("SET foreign_key_checks = 0")
        self._writes.insert(path.root, same, verb="REPLACE")
        self._server.run("SET foreign_key_checks = 1")

    def _toggle(self, enforced: bool) -> None:
        """Then parents go, and their children must follow only if the key is there."""
        server = self._server
        link = self._dice.choice(
            [link for link in server.schema.links if not link.lasting and link.enforced == enforced]
        )
        path = Path(True, (link,), link.on_delete)
        if enforced:
            self._change(path, self._a_root(path))
            server.release(link)
        else:
            linked = [0, *(leaf for _, leaf in self._lines(path))]
            orphans = f"{TAG} NOT IN ({', '.join(map(str, linked))})"
            self._writes.update(link.child, dict.fromkeys(link.columns, "NULL"), orphans)
            server.enforce(link)
        self._change(path, self._a_root(path))

    def _a_root(self, path: Path) -> int:
        return self._dice.choice(self._lines(path) or self._grow(path))[0]

    def _around(self, path: Path, alter: Callable[[], object]) -> None:
        """The rows of the parent must be read with the columns of their time."""
        self._cascade([path], self._change)
        alter()
        self._cascade([path], self._change)

    def _add_column(self) -> None:
        server = self._server
        path = self._dice.choice(paths(server.schema))
        column = Column(f"c{next(server.numbers)}", "int")
        first = " FIRST" * isinstance(server, MySqlServer)

        def alter() -> None:
            path.root.columns.append(column)
            server.run(f"ALTER TABLE {path.root.name} ADD {server.definition(column)}{first}")

        self._around(path, alter)

    def _rename_referenced(self) -> None:
        server = self._server
        path, column = self._dice.choice(renamable(server.schema))

        def alter() -> None:
            old = column.name
            column.name = f"c{next(server.numbers)}"
            server.run(f"ALTER TABLE {path.root.name} RENAME COLUMN {old} TO {column.name}")

        self._around(path, alter)

    def _retype_referenced(self) -> None:
        """With every column that is linked to it, whose keys must be dropped meanwhile."""
        server = self._server
        schema = server.schema
        path, first = self._dice.choice(retypable(schema))
        family = {first}
        for _ in schema.links:
            pairs = (pair for link in schema.links for pair in link.pairs)
            family |= {column for pair in pairs if family & set(pair) for column in pair}
        keys = [link for link in schema.links if link.enforced and family & set(link.columns)]

        def alter() -> None:
            for link in keys:
                server.release(link)
            for table in schema.tables:
                for column in table.columns:
                    if column in family:
                        server.retype(table, column, "big unsigned")
            for link in keys:
                server.enforce(link)

        self._around(path, alter)


def _referenced(schema: Schema) -> list[tuple[Path, Column]]:
    return [(path, column) for path in paths(schema) for column in path.links[0].referenced]


def retypable(schema: Schema) -> list[tuple[Path, Column]]:
    return [(path, column) for path, column in _referenced(schema) if column.kind != "text"]


def renamable(schema: Schema) -> list[tuple[Path, Column]]:
    """MySQL 8.4.2 loses a table when it renames a later column of a composite foreign key."""
    later = [column for link in schema.links for pair in link.pairs[1:] for column in pair]
    return [(p, c) for p, c in _referenced(schema) if c not in later and not schema.is_in_spec(c)]
