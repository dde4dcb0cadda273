"""Tables that are joined to each other, and changes of their types, keys and identity."""

from collections.abc import Callable
from functools import partial

from ..model import TAG
from .event import Event
from .partitions import list_partition
from .schema import ADDING_JOINS, Column, Schema, Step, Table, Target
from .servers import MySqlServer, PostgresServer, Server, names
from .writes import Writes

RETYPES = {
    "unsigned": ("big unsigned",),
    "cents": ("tenths", "mills"),
    "timestamp": ("timestamptz",),
    "date": ("timestamp",),
    "int": ("text",),
    "uuid text": ("uuid",),
    "bigint": ("int",),
}
LONG = ("long text", "long bytes", "long json", "long array")
ENUMS = ("enum", "enum domain", "enum array")


def draw_tables(server: Server) -> Schema:
    """An owner and a partitioned ledger are each captured, and followed by the items."""
    dice = server.dice
    is_postgres = isinstance(server, PostgresServer)

    def table(name: str, *key: str, code: Column | None = None) -> Table:
        kinds = [*RETYPES, *([dice.choice(LONG)] if is_postgres else [])]
        columns = [Column(f"c{next(server.numbers)}", kind) for kind in kinds]
        key_columns = [Column(f"id{at}", kind, nullable=False) for at, kind in enumerate(key)]
        return Table(name, key_columns, columns, code)

    owner = table("owner", "unsigned", code=Column("code", "unsigned", nullable=False))
    ledger = table("ledger", dice.one("int", "text"), "part")
    for _ in range(4):
        list_partition(server, ledger)
    item = table("item", "unsigned", *dice.choice(([], ["text"])))
    schema = Schema([owner, ledger, item])
    links = [schema.link(item, owner, [owner.code]), schema.link(item, ledger, ledger.key)]
    if is_postgres:
        tier = Table("tier", [Column("id0", "enum", nullable=False)])
        schema.tables.insert(0, tier)
        links.append(schema.link(item, tier, tier.key))
        for kind in ENUMS:
            dice.choice((owner, ledger)).columns.append(Column(f"c{next(server.numbers)}", kind))

    schema.targets = [Target(each.name, each) for each in schema.tables]
    for join in (*ADDING_JOINS, "left anti"):
        target = Target(f"item_{join.replace(' ', '_')}", item)
        for link in links if join == "left" else [dice.choice(links)]:
            parent = link.parent
            shown = [c for c in schema.payload(parent) if c.kind in LONG or dice.chance(0.6)]
            select = [parent.score, *shown] if join in ADDING_JOINS else []
            target.steps.append(Step(link, join, select))
        schema.targets.append(target)
    return schema


class Migrations:
    def __init__(self, server: Server, writes: Writes) -> None:
        self._server = server
        self._dice = server.dice
        self._schema = server.schema
        self._writes = writes
        self._plain = [table for table in server.schema.tables if table.name in ("owner", "item")]
        self._first_keys = {table: table.key[0] for table in self._plain}

    def events(self) -> list[Event]:
        server = self._server
        [owner] = (table for table in self._plain if table.code)
        events = [
            *(Event(f"{kind} retyped", partial(self._retype, kind)) for kind in RETYPES),
            Event("a selected column of a followed table retyped", self._retype_selected),
            Event("a column of `on` retyped", self._retype_lookup),
            Event("a key renamed", self._on_any(self._rename_key)),
            Event("a key retyped", self._on_any(self._retype_key)),
            Event("another primary key", self._on_any(self._change_key)),
            Event("another primary key of a followed table", partial(self._change_key, owner)),
            Event("a table swapped in two steps", self._on_any(self._swap)),
            Event("a table dropped and created", self._on_any(self._recreate)),
        ]
        if isinstance(server, MySqlServer):
            events.append(Event("a change that is not logged", self._on_any(self._unlogged)))
            if server.db.is_mariadb:
                events.append(Event("ALTER IGNORE", self._on_any(self._alter_ignore)))
        return events

    def _on_any(self, change: Callable[[Table], None]) -> Callable[[], None]:
        return lambda: change(self._dice.choice(self._plain))

    def _retype_one(self, wanted: Callable[[Column], bool]) -> None:
        schema = self._schema
        choices = [(t, c) for t in schema.tables for c in schema.payload(t) if wanted(c)]
        choices = [(t, c) for t, c in choices if c not in self._first_keys.values()]
        table, column = self._dice.choice(choices)
        self._server.retype(table, column, self._dice.choice(RETYPES[column.kind]))

    def _retype(self, kind: str) -> None:
        self._retype_one(lambda column: column.kind == kind)

    def _retype_selected(self) -> None:
        selected = [column for step in self._schema.steps for column in step.select]
        self._retype_one(lambda column: column in selected and column.kind in RETYPES)

    def _retype_lookup(self) -> None:
        """On either side or on both, since numbers compare by value."""
        [link] = (link for link in self._schema.links if link.parent.code)
        sides = [(link.child, *link.columns), (link.parent, *link.referenced)]
        for table, column in self._dice.sample(sides, self._dice.randint(1, 2)):
            self._server.retype(table, column, "big unsigned")

    def _own_key(self, table: Table) -> Column:
        """A column of the key that the spec does not name. It is put back there if need be."""
        column = self._first_keys[table]
        if column not in table.key:
            self._server.set_key(table, [column, table.tag])
        return column

    def _rename_key(self, table: Table) -> None:
        column = self._own_key(table)
        old = column.name
        column.name = f"c{next(self._server.numbers)}"
        self._server.run(f"ALTER TABLE {table.name} RENAME COLUMN {old} TO {column.name}")

    def _retype_key(self, table: Table) -> None:
        column = self._own_key(table)
        kinds = [kind for kind in ("big unsigned", "text") if kind != column.kind]
        self._server.retype(table, column, self._dice.choice(kinds))

    def _change_key(self, table: Table) -> None:
        own = self._first_keys[table]
        keys = [[table.tag], [own, table.tag], [table.tag, own]]
        if table.code:
            keys += [[table.code], [table.code, own]]
        self._server.set_key(table, self._dice.choice([key for key in keys if key != table.key]))

    def _swap(self, table: Table) -> None:
        """The shadow has a column more and some rows less, as after an online migration."""
        server = self._server
        name = table.name
        shadow = f"_{name}_{next(server.numbers)}"
        copied = names(table.columns)
        table.columns.append(Column(f"c{next(server.numbers)}", self._dice.choice(list(RETYPES))))
        server.run(
            f"CREATE TABLE {shadow} {server.body(table, shuffled=True)}",
            f"INSERT INTO {shadow} ({copied}) SELECT {copied} FROM {name} WHERE {TAG} % 4 > 0",
        )
        self._writes.add(table, into=shadow)
        rename = "ALTER TABLE {} RENAME TO {}"
        if isinstance(server, PostgresServer):
            server.hand_over(shadow)
        elif self._dice.chance(0.6):
            rename = "RENAME TABLE {} TO {}"
        self._together(rename.format(name, f"{shadow}_old"), rename.format(shadow, name))
        # The old table is no longer the source, under whatever name the log shows it.
        server.run(f"UPDATE {shadow}_old SET score = -1", f"DROP TABLE {shadow}_old")

    def _together(self, *statements: str) -> None:
        atomic = isinstance(self._server, PostgresServer) and self._dice.chance(0.6)
        self._server.run(*(("BEGIN", *statements, "COMMIT") if atomic else statements))

    def _recreate(self, table: Table) -> None:
        server = self._server
        create = f"CREATE TABLE {table.name} {server.body(table, shuffled=True)}"
        if isinstance(server, PostgresServer):
            server.run("BEGIN", f"DROP TABLE {table.name}", create)
            server.hand_over(table.name)
            server.run("COMMIT")
        else:
            server.run(f"DROP TABLE {table.name}", create)
        for _ in range(5):
            self._writes.insert(table)

    def _unlogged(self, table: Table) -> None:
        server = self._server
        column = Column(f"c{next(server.numbers)}", "int")
        table.columns.append(column)
        added = f"{server.definition(column)} DEFAULT 7{self._dice.maybe(' FIRST')}"
        server.run(
            "SET sql_log_bin = 0", f"ALTER TABLE {table.name} ADD {added}", "SET sql_log_bin = 1"
        )
        self._writes.add(table)

    def _alter_ignore(self, table: Table) -> None:
        """It deletes the rows that the new index finds twice."""
        for _ in range(2):
            self._writes.add(table, {table.score: "0"})
        self._server.run(
            f"ALTER IGNORE TABLE {table.name} ADD UNIQUE once (score)",
            f"ALTER TABLE {table.name} DROP INDEX once",
        )
