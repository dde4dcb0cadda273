"""Random tables on a server, and the oracle. Subclasses spell the statements."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path

from support.database import Database
from support.postgres import PgDatabase
from support.rows import Record

from .dice import Dice
from .model import TAG, Column, Generator, Table, Type

# Most would mislead a parser of statements, or a query that fails to quote them.
NAMES = (
    *("order", "column", "first", "after", "key", "to", "partition", "default", "comment", "if"),
    *("a b", "Ünï", "it's", 'say "hi"', "back`tick", "back\\slash", "a.b", "a,b", "(", "100%"),
    *("1e3", "MixedCase", "-- no", "/* no */", "#no", "a;b", "$1", "?", "{x}", "日本"),
)
TABLE_NAMES = ("plain", "order", "a b", "Ünï", "it's", 'say "hi"', "back`tick", "Table")

Change = Callable[[Table], None]


class Source(ABC):
    generators: dict[str, Generator]
    narrow: Sequence[str]
    """The generators of types with a fixed width."""
    keys: Sequence[str]
    convertible: Sequence[str]
    """Those between whose types the server can convert a column."""
    printed: str
    """SQL that gives the column `{0}` as the server prints it."""

    def __init__(self, db: Database | PgDatabase, dice: Dice, journal: Path) -> None:
        self.db, self.dice, self.journal = db, dice, journal
        self.tables: list[Table] = []
        self.rewritten: set[Table] = set()
        self.swapped = False
        """Another table has taken the name of one, and Tenon must run before that changes again."""
        self._unused_names = dice.sample(NAMES, len(NAMES))
        self._named = 0

    def run(self, *statements: str) -> None:
        for statement in statements:
            self.note(f"{statement};")
            self.db.run(statement)

    def note(self, line: str) -> None:
        with self.journal.open("a") as journal:
            print(line, file=journal)

    def reference_query(self, table: Table) -> str:
        return f"SELECT * FROM {self.path(table)}"

    def settle(self, table: Table) -> bool:
        """Whether Tenon may have copied the table again since this was last asked."""
        was_rewritten = table in self.rewritten
        self.rewritten.discard(table)
        return was_rewritten

    def new_name(self) -> str:
        self._named += 1
        if self._unused_names and self.dice.chance(0.4):
            return self._unused_names.pop()
        return f"c{self._named}"

    def new_type(self, generator: str) -> Type:
        type_ = self.generators[generator](self.dice)
        self.run(*type_.setup)
        return type_

    def new_column(self, generator: str) -> Column:
        return Column(self.new_name(), generator, self.new_type(generator))

    def generators_for(self, table: Table) -> Sequence[str]:
        return self.narrow if table.narrow else list(self.generators)

    def create_tables(self) -> None:
        """Deals every generator to one of three tables."""
        dice = self.dice
        narrow = dice.sample(self.narrow, 8)
        rest = [name for name in self.generators if name not in narrow]
        dice.shuffle(rest)
        names = dice.sample(TABLE_NAMES, 3)
        for number, hand in enumerate((narrow, rest[::2], rest[1::2])):
            is_narrow = hand is narrow
            key = self._new_key([k for k in self.keys if k in self.narrow or not is_narrow])
            tag = Column(TAG, "bigint", self.new_type("bigint"), "NOT NULL")
            columns = [tag, *key, *map(self.new_column, hand)]
            dice.shuffle(columns)
            partitioned = is_narrow and dice.chance(0.4)
            table = Table(names[number], f"t{number}", columns, key, is_narrow, partitioned)
            self.tables.append(table)
            self.create(table)

    def _new_key(self, generators: Sequence[str]) -> list[Column]:
        key = [
            self.new_column(name) for name in self.dice.sample(generators, self.dice.randint(1, 2))
        ]
        if len({tuple(column.type.draw() for column in key) for _ in range(40)}) < 35:
            key.append(self.new_column("bigint"))
        for column in key:
            column.options = "NOT NULL"
        return key

    def select(self, table: Table) -> list[Record]:
        """The oracle: each row as the server renders it."""
        forms = ", ".join(self.rendered(column) for column in table.columns)
        return [
            {
                column.name: None if text is None else column.type.parse(text)
                for column, text in zip(table.columns, row, strict=True)
            }
            for row in self.db.query(f"SELECT {forms} FROM {self.path(table)}")
        ]

    def add_unlogged_column(self, table: Table) -> str | None:
        """Adds one that the log lacks, if the server has such. The model does not get it."""
        return None

    def names(self, columns: Sequence[Column]) -> str:
        return ", ".join(self.quote(column.name) for column in columns)

    def definition(self, column: Column) -> str:
        return f"{self.quote(column.name)} {column.definition}"

    @abstractmethod
    def quote(self, name: str) -> str: ...

    @abstractmethod
    def path(self, table: Table) -> str:
        """The table's name, quoted, for any session."""

    @abstractmethod
    def in_spec(self, table: Table) -> str: ...

    @abstractmethod
    def rendered(self, column: Column) -> str: ...

    @abstractmethod
    def create(self, table: Table) -> None: ...

    @abstractmethod
    def insert(self, table: Table, columns: Sequence[Column], rows: str, replace: bool) -> None:
        """A row whose key is taken is skipped, or replaces the one that has it."""

    @abstractmethod
    def move(self, table: Table, tag: int, key: Sequence[str]) -> None:
        """Gives a row another key, unless that is taken."""

    @abstractmethod
    def vary_log(self) -> None:
        """Changes how the server logs what follows."""

    @abstractmethod
    def alter(self, table: Table, clauses: Sequence[str]) -> None: ...

    @abstractmethod
    def add(self, table: Table, column: Column) -> str:
        """This and the next three give a clause for `alter`."""

    @abstractmethod
    def drop(self, column: Column) -> str: ...

    @abstractmethod
    def rename(self, table: Table, column: Column, name: str) -> str: ...

    @abstractmethod
    def retype(self, table: Table, column: Column, rewrite: bool) -> str: ...

    @abstractmethod
    def computed_column(self, table: Table) -> Column:
        """A generated or numbered column."""

    @abstractmethod
    def own_changes(self, copying: bool) -> list[Change]:
        """Statements that only this server has."""
