"""How MySQL and MariaDB spell each change, in as many ways as they allow."""

import re
from collections.abc import Sequence
from pathlib import Path

from support.database import Database, quoted

from . import mysql_strings, mysql_types
from .dice import Dice
from .model import TAG, Column, Table
from .source import Change, Source


def _restated(column: Column) -> str:
    # Some settings make a TIMESTAMP that does not say NULL NOT NULL, so Tenon would copy.
    return column.definition + " NULL" * (column.generator == "timestamp" and not column.options)


class MySqlSource(Source):
    db: Database
    printed = mysql_types.AS_TEXT

    def __init__(self, db: Database, dice: Dice, journal: Path) -> None:
        super().__init__(db, dice, journal)
        metadata = dice.one("FULL", "MINIMAL", "NO_LOG" if db.is_mariadb else "MINIMAL")
        self._set_global("binlog_row_metadata", metadata)
        self._set_global("time_zone", dice.one("+00:00", "+05:30", "-11:00"))
        if db.is_mariadb:
            self._set_global("log_bin_compress_min_len", 10)
        self._ansi_quotes = dice.chance(0.25)
        # Not strict, so that the server cuts a value to fit where it would refuse it.
        mode = "ALLOW_INVALID_DATES" + ",ANSI_QUOTES" * self._ansi_quotes
        mode += dice.maybe(",NO_BACKSLASH_ESCAPES", 0.2)
        self.run(f"SET sql_mode = '{mode}', time_zone = '+00:00', innodb_strict_mode = OFF")

        charsets = sorted({row[0] for row in db.query("SHOW CHARACTER SET")} - {"binary"})
        strings = mysql_strings.strings(charsets, "😀?" if metadata == "FULL" else "")
        numbers = mysql_types.EXACT | mysql_types.FLOATS
        own = mysql_strings.MARIADB_ONLY if db.is_mariadb else mysql_strings.MYSQL_ONLY
        self.generators = numbers | strings | own
        self.narrow = list(numbers)
        self.keys = [*mysql_types.EXACT, *strings, *own.keys() & {"uuid"}]
        # MariaDB gives a float a scale without rounding it, until some later statement rebuilds it.
        self.convertible = [name for name in (*numbers, *strings) if name != "scaled float"]
        self._recoded: set[Table] = set()
        self._numbered: set[Table] = set()

    def _set_global(self, variable: str, value: object) -> None:
        self.note(f"SET GLOBAL {variable} = {value!r};")
        self.db.set_global(variable, value)

    def quote(self, name: str) -> str:
        if re.fullmatch(r"c\d+", name) and self.dice.chance(0.5):
            return name
        if self._ansi_quotes and self.dice.chance(0.7):
            return '"' + name.replace('"', '""') + '"'
        return quoted(name)

    def path(self, table: Table) -> str:
        return f"{self.db.name}.{quoted(table.name)}"

    def in_spec(self, table: Table) -> str:
        return f"{self.db.name}.{table.name}"

    def names(self, columns: Sequence[Column]) -> str:
        return ", ".join(quoted(column.name) for column in columns)

    def rendered(self, column: Column) -> str:
        return column.type.render.format(quoted(column.name))

    def create(self, table: Table) -> None:
        columns = ", ".join(map(self.definition, table.columns))
        # Only a prefix of these can be indexed.
        long = ("text", "legacy text", "blob")
        key = ", ".join(quoted(c.name) + "(50)" * (c.generator in long) for c in table.key)
        options = self.dice.one("", "CHARSET latin1", "COLLATE utf8mb4_bin")
        options += " PARTITION BY KEY () PARTITIONS 2" * table.partitioned
        self.run(f"CREATE TABLE {self.path(table)} ({columns}, PRIMARY KEY ({key})) {options}")

    def insert(self, table: Table, columns: Sequence[Column], rows: str, replace: bool) -> None:
        verb = "REPLACE" if replace else "INSERT IGNORE"
        self.run(f"{verb} INTO {self.path(table)} ({self.names(columns)}) VALUES {rows}")

    def move(self, table: Table, tag: int, key: Sequence[str]) -> None:
        pairs = zip(table.key, key, strict=True)
        values = ", ".join(f"{quoted(column.name)} = {value}" for column, value in pairs)
        self.run(f"UPDATE IGNORE {self.path(table)} SET {values} WHERE {TAG} = {tag}")

    def vary_log(self) -> None:
        dice = self.dice
        if self.db.is_mariadb:
            self._set_global("log_bin_compress", dice.one("ON", "OFF"))
            self.run(f"SET gtid_domain_id = {dice.randrange(3)}")
        else:
            self.run(
                f"SET binlog_transaction_compression = {dice.one('ON', 'OFF')}",
                f"SET binlog_row_value_options = '{dice.maybe('PARTIAL_JSON', 0.8)}'",
                f"SET binlog_rows_query_log_events = {dice.one('ON', 'OFF')}",
            )
            if self.db.has_tagged_gtids:
                self.run(f"SET gtid_next = 'AUTOMATIC{dice.maybe(':tagged', 0.3)}'")
        if dice.chance(0.2):
            self.run("FLUSH BINARY LOGS")

    def _spelled(self, table: Table) -> str:
        return self.dice.one("", f"{self.db.name}.", f"`{self.db.name}` . ") + self.quote(
            table.name
        )

    def alter(self, table: Table, clauses: Sequence[str]) -> None:
        dice = self.dice
        verb = dice.one("ALTER TABLE", "alter table", "/* DROP c1 */ ALTER -- it's\n\tTABLE")
        name = self._spelled(table)
        if self.db.is_mariadb:
            name = dice.maybe("IF EXISTS ", 0.2) + name + dice.maybe(" WAIT 30", 0.2)
        how = dice.maybe(
            dice.one("ALGORITHM=COPY, ", "LOCK = DEFAULT, ", "algorithm default, "), 0.3
        )
        self.run(f"{verb} {name} {how}" + dice.one(", ", ",\n", " /* , */ ,").join(clauses))

    def _place(self, table: Table) -> str:
        # No other clause of the statement can drop or rename these.
        anchor = self.quote(self.dice.choice([TAG, *(column.name for column in table.key)]))
        return self.dice.one("", " FIRST", f" AFTER {anchor}")

    def add(self, table: Table, column: Column) -> str:
        definition = f"{self.quote(column.name)} {_restated(column)}"
        if definition.endswith(column.type.sql):
            definition += self.dice.one("", " NULL", " DEFAULT NULL", " COMMENT 'NOT NULL, ''x'''")
        if self.dice.chance(0.15):
            return f"ADD ({definition})"
        return (
            f"{self.dice.one('ADD', 'ADD COLUMN', 'add column')} {definition}{self._place(table)}"
        )

    def drop(self, column: Column) -> str:
        name = column.name.swapcase() if column.name.isascii() else column.name
        return f"{self.dice.one('DROP', 'DROP COLUMN', '/*!50100 DROP */')} {self.quote(name)}"

    def _is_doubtful(self, table: Table, column: Column) -> bool:
        """Whether a statement that gives its whole definition leaves Tenon unsure of its values."""
        unsure = r"(TEXT|BLOB)\(|\d,\d+\) ZEROFILL|[?😀]"
        # A recoded column no longer has the character set that its definition names.
        return table in self._recoded or bool(re.search(unsure, column.type.sql))

    def rename(self, table: Table, column: Column, name: str) -> str:
        old, new = self.quote(column.name), self.quote(name)
        if column.options or self._is_doubtful(table, column) or self.dice.chance(0.5):
            return f"RENAME COLUMN {old} TO {new}"
        return f"{self.dice.one('CHANGE', 'CHANGE COLUMN')} {old} {new} {_restated(column)}"

    def retype(self, table: Table, column: Column, rewrite: bool) -> str:
        if self._is_doubtful(table, column):
            self.rewritten.add(table)
        verb = self.dice.one("MODIFY", "MODIFY COLUMN", f"CHANGE {self.quote(column.name)}")
        return f"{verb} {self.quote(column.name)} {_restated(column)}{self._place(table)}"

    def computed_column(self, table: Table) -> Column:
        options = self.dice.one(
            f"AS ({TAG} * 3)", f"GENERATED ALWAYS AS ({TAG} % 7) STORED", f"AS (-{TAG}) VIRTUAL"
        )
        if not table.partitioned and table not in self._numbered and self.dice.chance(0.3):
            self._numbered.add(table)
            options = "NOT NULL AUTO_INCREMENT UNIQUE"
        return Column(self.new_name(), "bigint", self.new_type("int unsigned"), options, True)

    def own_changes(self, copying: bool) -> list[Change]:
        return (
            [self._swap, self._recode] if copying else [self._reorder, self._tend, self._truncate]
        )

    def _reorder(self, table: Table) -> None:
        if columns := [column for column in table.payload if not column.options]:
            self.alter(table, [self.retype(table, self.dice.choice(columns), rewrite=False)])

    def _truncate(self, table: Table) -> None:
        self.run(f"{self.dice.one('TRUNCATE', 'truncate table')} {self._spelled(table)}")

    def _tend(self, table: Table) -> None:
        """Changes that leave the columns and rows alone."""
        name, index = self._spelled(table), f"i{self.dice.getrandbits(32)}"
        alter = f"ALTER TABLE {name}"
        choices = [
            [f"CREATE INDEX {index} ON {name} ({TAG})", f"DROP INDEX {index} ON {name}"],
            [f"{alter} ADD KEY {index} ({TAG} DESC), COMMENT = 'DROP {TAG}'"],
            [f"{alter} ADD CONSTRAINT {index} CHECK ({TAG} NOT IN (-1, -2))"],
            [f"{alter} ALTER {TAG} SET DEFAULT 0", f"{alter} ALTER COLUMN {TAG} DROP DEFAULT"],
            [f"{alter} ENGINE = InnoDB ROW_FORMAT = DYNAMIC", f"{alter} FORCE"],
            [f"OPTIMIZE TABLE {name}", f"ANALYZE TABLE {name}"],
        ]
        if table.partitioned:
            choices += [
                [f"{alter} ADD PARTITION PARTITIONS 2", f"{alter} COALESCE PARTITION 1"]
            ] * 3
        self.run(*self.dice.choice(choices))

    def _recode(self, table: Table) -> None:
        # Another collation could make two keys equal, and MySQL garbles labels that are not UTF-8.
        labels = [c.type.sql for c in table.columns if c.generator in ("enum", "set")]
        garbles = any(not sql.endswith("')") and "utf8" not in sql for sql in labels)
        if not garbles and all(column.type.tenon != "string" for column in table.key):
            self._recoded.add(table)
            self.alter(table, ["CONVERT TO CHARACTER SET utf8mb4"])

    def _swap(self, table: Table) -> None:
        """As gh-ost does. The shadow lacks some rows, which must leave the target."""
        names = self.names([column for column in table.columns if not column.computed])
        added = self.new_column(self.dice.choice(self.generators_for(table)))
        name = self._spelled(table)
        self.run(
            f"CREATE TABLE _gho LIKE {name}",
            f"ALTER TABLE _gho {self.add(table, added)}",
            f"INSERT IGNORE _gho ({names}) SELECT {names} FROM {name} WHERE {TAG} % 5 > 0",
            f"RENAME TABLE {name} TO _del, _gho TO {self._spelled(table)}",
            "DROP TABLE _del",
        )
        table.columns.append(added)
        self.swapped = True
