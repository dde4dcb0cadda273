"""Random tables, and random transactions on them.

A column's name starts with its table's letter, unless it links to another table's primary key. Each
of a table's keys comes from a number that no other row has, so a join finds at most one row under
any collation.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from differential.dice import Dice
from support.database import Database
from support.postgres import PgDatabase

from .columns import LABELS, Type, Types
from .expressions import KINDS, quote

Source = Database | PgDatabase
Values = dict[str, str]
"""A row, as SQL literals."""
Change = tuple[str, int]
"""An operation and a primary key."""

SIZES = {"orders": 40, "customers": 14, "products": 14, "regions": 8}
LINKS = {"orders": ("c_id", "p_id"), "customers": ("r_id",)}
LINK_RANGE = 15
NETWORKS = (
    *("0.0.0.0/0", "10.0.0.0/8", "::/0", "2001:db8::/32", "10.0.0.0/16", "10.0.2.0/23"),
    *("2001:db8:2::/47", "10.0.1.7/32", "::ffff:10.0.0.0/104", "ffff::/16", "255.0.0.0/8"),
)


def address(number: int, host: int) -> str:
    return f"10.0.{number}.{host}" if number % 3 else f"2001:db8:{number:x}::{host:x}"


@dataclass
class Table:
    name: str
    size: int
    """Its primary keys are below this."""
    types: dict[str, Type]
    keys: dict[str, Callable[[int], Values]] = field(default_factory=dict)
    """For each unique key, what a number makes of its columns."""
    rows: dict[int, Values] = field(default_factory=dict)
    numbers: dict[int, dict[str, int]] = field(default_factory=dict)

    @property
    def id(self) -> str:
        return f"{self.name[0]}_id"


class Tables:
    def __init__(self, source: Source, dialect: str, dice: Dice, wild: float) -> None:
        self.source = source
        self.dialect = dialect
        self.dice = dice
        self.by_name: dict[str, Table] = {}
        self.journal: list[str] = []
        self._types = Types(dialect, dice, wild)
        self._version = 0
        if dialect == "postgres":
            self._run(f"CREATE TYPE stage AS ENUM {LABELS}")

    def create_samples(self, size: int) -> Table:
        """One table, with several columns of each kind."""
        kinds = [*KINDS, *["int", "dec", "text"] * 4, "float", "date", "ts", "tstz", "json"]
        table = Table("samples", size, {"s_id": Type("id", "int", str)})
        self._create(table, kinds, 1)
        return table

    def create_shop(self, whole_old_rows: bool) -> None:
        dice = self.dice
        for name, size in SIZES.items():
            table = Table(name, size, {f"{name[0]}_id": Type("int", self._integer(), str)})
            self._add_keys(table)
            kinds = ["small", "int", "dec", "text", "note", *dice.sample(KINDS, 8)]
            self._create(table, kinds, 0.7)
            if self.dialect == "postgres" and not whole_old_rows and dice.chance(0.6):
                self._run(f"ALTER TABLE {name} REPLICA IDENTITY DEFAULT")

    def transact(self) -> dict[str, list[Change]]:
        """Changes each row at most once, and says what it committed to each table."""
        dice = self.dice
        before = {name: (dict(t.rows), dict(t.numbers)) for name, t in self.by_name.items()}
        changes: dict[str, list[Change]] = {name: [] for name in self.by_name}
        self._run("BEGIN")
        for table in dice.choices(list(self.by_name.values()), (3, 2, 1, 1), k=dice.randint(1, 6)):
            touched = {key for _, key in changes[table.name]}
            if len(free := [key for key in range(table.size) if key not in touched]) > 1:
                changes[table.name] += self._change(table, *dice.sample(free, 2))
        if dice.chance(0.92):
            self._run("COMMIT")
            return changes
        self._run("ROLLBACK")
        for name, table in self.by_name.items():
            table.rows, table.numbers = before[name]
        return {name: [] for name in changes}

    def _run(self, statement: str) -> None:
        self.journal.append(statement)
        self.source.run(statement)

    def _integer(self) -> str:
        unsigned = self.dice.maybe(" unsigned", 0.25 * (self.dialect != "postgres"))
        return self.dice.one("smallint", "int", "bigint") + unsigned

    def _code(self) -> tuple[str, Callable[[int], str]]:
        dice = self.dice
        collation = self._types.collation()
        stems = ["key"] * 4 + ["KEY", "Key"] + ["kéy"] * ("ascii" not in collation)
        sql = dice.one("varchar(12)", "varchar(12)", "char(9)") + collation
        return sql, lambda number: f"{dice.choice(stems)}{number}{dice.maybe(' ', 0.12)}"

    def _add_keys(self, table: Table) -> None:
        """`_code`, `_serial`, `_day` and `_zone` with `_seat` are unique. Others point at them.

        No two rows overlap from `_low` to `_high`, or from `_first` to `_last`.
        """
        dice, letter = self.dice, table.name[0]
        number = dice.one(self._integer(), "decimal(6,0)", "decimal(8,2)")
        code_sql, code = self._code()
        tag_sql, tag = self._code()

        def day(number: int) -> str:
            return f"2024-{1 + number // 28:02}-{1 + number % 28:02}"

        def link() -> int:
            return dice.randrange(LINK_RANGE)

        def key(**columns: Callable[[int], object]) -> Callable[[int], Values]:
            return lambda n: {f"{letter}_{name}": f"'{of(n)}'" for name, of in columns.items()}

        table.keys = {
            "code": key(code=code),
            "serial": key(serial=str),
            "day": key(day=day),
            "place": key(zone=lambda n: "NESW"[n % 4], seat=lambda n: n // 4),
            "range": key(low=lambda n: 3 * n, high=lambda n: 3 * n + dice.randrange(3)),
            "block": key(first=lambda n: address(n, 4), last=lambda n: address(n, 9)),
        }
        inet, cidr = ("inet", "cidr") if self.dialect == "postgres" else ("varchar(45)",) * 2

        def host() -> str:
            odd = ("10.0.0.0/8", "10.0.1.7/24", "::ffff:10.0.0.1", "::1.2.3.4", "255.255.255.255")
            return dice.choice(odd) if dice.chance(0.2) else address(link(), dice.randint(3, 10))

        own = {
            "code": Type("text", code_sql, str),
            "serial": Type("dec" if "decimal" in number else "int", number, str),
            "day": Type("date", "date", str),
            "zone": Type("text", "char(1)", str),
            "seat": Type("int", "int", str),
            "link": Type("int", self._integer(), lambda: str(link())),
            "tag": Type("text", tag_sql, lambda: tag(link())),
            "due": Type("date", "date", lambda: day(link())),
            "low": Type("int", dice.one(self._integer(), "decimal(6,0)"), str),
            "high": Type("int", self._integer(), str),
            "spot": Type("int", self._integer(), lambda: str(dice.randrange(3 * LINK_RANGE))),
            "first": Type("address", inet, str),
            "last": Type("address", inet, str),
            "address": Type("address", inet, host),
            "network": Type("address", cidr, lambda: dice.choice(NETWORKS)),
            "version": Type("int", "int", lambda: str(self._version)),
        }
        table.types |= {f"{letter}_{name}": type_ for name, type_ in own.items()}
        for name in LINKS.get(table.name, ()):
            table.types[name] = Type("int", self._integer(), lambda: str(link()))

    def _create(self, table: Table, kinds: Sequence[str], filled: float) -> None:
        dice, letter = self.dice, table.name[0]
        for number, kind in enumerate(kinds):
            table.types[f"{letter}_{kind}{number}"] = self._types.of(kind)
        columns = [
            f"{name} {type_.sql} {'PRIMARY KEY' if name == table.id else self._nulls(name)}"
            for name, type_ in table.types.items()
        ]
        if table.keys and dice.chance(0.7):
            unique = ("code", "serial", "day", f"zone, {letter}_seat")
            columns += [f"UNIQUE ({letter}_{names})" for names in unique]
        self.by_name[table.name] = table
        self._run(f"CREATE TABLE {table.name} ({', '.join(columns)})")
        if isinstance(self.source, PgDatabase):
            self._run(f"ALTER TABLE {table.name} REPLICA IDENTITY FULL")
            self.source.publish(f"public.{table.name}")
        self._insert(table, [key for key in range(table.size) if dice.chance(filled)] or [0])

    @staticmethod
    def _nulls(name: str) -> str:
        return "NOT NULL" if name.endswith(("_version", "_seat", "_zone", "_serial")) else "NULL"

    def _draw(self, table: Table, key: int, share: float) -> Values:
        """Draws about this share of a row's columns anew, and gives those."""
        dice = self.dice
        self._version += 1
        drawn: Values = {}
        fixed = {table.id, *(name for of in table.keys.values() for name in of(0))}
        numbers = dict(table.numbers.get(key, {}))
        for name, of in table.keys.items():
            if dice.chance(share):
                taken = {each[name] for each in table.numbers.values()}
                free = [number for number in range(table.size + 2) if number not in taken]
                numbers[name] = dice.choice(free)
                drawn |= of(numbers[name])
        for name, type_ in table.types.items():
            if name not in fixed and (dice.chance(share) or name.endswith("_version")):
                drawn[name] = quote(self.dialect, type_.draw())
        for name in drawn:
            if self._nulls(name) == "NULL" and dice.chance(0.1):
                drawn[name] = "NULL"
        table.numbers[key] = numbers
        table.rows[key] = table.rows.get(key, {}) | drawn | {table.id: str(key)}
        return drawn

    def _insert(self, table: Table, keys: Sequence[int]) -> None:
        for key in keys:
            self._draw(table, key, 1)
        rows = (", ".join(table.rows[key][name] for name in table.types) for key in keys)
        self._run(f"INSERT INTO {table.name} VALUES ({'), ('.join(rows)})")

    def _change(self, table: Table, key: int, other: int) -> list[Change]:
        dice, where = self.dice, f"WHERE {table.id} = {key}"
        if key not in table.rows:
            self._insert(table, [key])
            return [("insert", key)]
        if dice.chance(0.25):
            del table.rows[key], table.numbers[key]
            self._run(f"DELETE FROM {table.name} {where}")
            return [("delete", key)]
        drawn = self._draw(table, key, dice.choice((0.05, 0.2, 0.6)))
        moves = other not in table.rows and dice.chance(0.4)
        if moves:
            drawn[table.id] = str(other)
            table.rows[other] = table.rows.pop(key) | drawn
            table.numbers[other] = table.numbers.pop(key)
        assignments = ", ".join(f"{name} = {value}" for name, value in drawn.items())
        self._run(f"UPDATE {table.name} SET {assignments} {where}")
        return [("delete", key), ("insert", other)] if moves else [("update", key)]
