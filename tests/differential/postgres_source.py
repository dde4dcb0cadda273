"""How Postgres spells each change."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

from support.postgres import PgDatabase, quoted

from . import postgres_strings, postgres_types
from .dice import Dice
from .model import TAG, Column, Table
from .source import Change, Source

# Each setting as the oracle has it, and as a database might, where Tenon must override it.
SETTINGS = {
    "TimeZone": ("UTC", "America/St_Johns"),
    "DateStyle": ("ISO, MDY", "German, DMY"),
    "IntervalStyle": ("iso_8601", "sql_standard"),
    "extra_float_digits": ("1", "-5"),
    "bytea_output": ("hex", "escape"),
    "standard_conforming_strings": ("on", "off"),
}


class PostgresSource(Source):
    db: PgDatabase
    generators = postgres_strings.ALL
    narrow = (*postgres_types.EXACT, *postgres_types.FLOATS)
    keys = tuple(postgres_strings.KEYS)
    convertible = tuple(generators)
    printed = postgres_types.AS_PRINTED

    def __init__(self, db: PgDatabase, dice: Dice, journal: Path) -> None:
        super().__init__(db, dice, journal)
        for setting, (plain, odd) in SETTINGS.items():
            self.run(f"SET {setting} = '{plain}'")
            if dice.chance(0.6):
                self.run(f"ALTER DATABASE {db.name} SET {setting} = '{odd}'")
        self._schema = dice.one("public", "Odd schema")
        self.run(f"CREATE SCHEMA IF NOT EXISTS {quoted(self._schema)}")
        self._alterations: Counter[Table] = Counter()
        self._files: dict[Table, object] = {}

    def create_tables(self) -> None:
        super().create_tables()
        self.db.allow_publishing()
        for table in self.tables:
            self.settle(table)

    def reference_query(self, table: Table) -> str:
        """A query keeps the database's time zone, which would show in ranges and composites."""
        return f"SELECT t.* FROM set_config('TimeZone', 'UTC', false) zone, {self.path(table)} t"

    def settle(self, table: Table) -> bool:
        # The log has no statements. After several, or one and a rewrite of the table, the catalog
        # may not show what became of the values.
        names = [self.path(table), *self._partitions(table)]
        files = self.db.query("SELECT pg_relation_filenode(unnest(%s::regclass[]))", [names])
        doubts = self._alterations.pop(table, 0) + (files != self._files.get(table))
        self._files[table] = files
        return super().settle(table) or doubts > 1

    def _partitions(self, table: Table) -> list[str]:
        return [f"{table.target}_{number}" for number in range(2 * table.partitioned)]

    def quote(self, name: str) -> str:
        return quoted(name)

    def path(self, table: Table) -> str:
        return f"{quoted(self._schema)}.{quoted(table.name)}"

    def in_spec(self, table: Table) -> str:
        return f"{self._schema}.{table.name}"

    def rendered(self, column: Column) -> str:
        # IS NULL is also true of a composite value whose fields are all null.
        name = quoted(column.name)
        return f"CASE num_nulls({name}) WHEN 0 THEN {column.type.render.format(name)} END"

    def create(self, table: Table) -> None:
        name, key = self.path(table), self.names(table.key)
        columns = f"{', '.join(map(self.definition, table.columns))}, PRIMARY KEY ({key})"
        partitioning = f" PARTITION BY HASH ({key})" * table.partitioned
        self.run(f"CREATE TABLE {name} ({columns}){partitioning}")
        for number, part in enumerate(self._partitions(table)):
            bounds = f"FOR VALUES WITH (MODULUS 2, REMAINDER {number})"
            self.run(f"CREATE TABLE {part} PARTITION OF {name} {bounds}")
        self._set_identity(table, self.dice.one("DEFAULT", "DEFAULT", "FULL"))

    def _set_identity(self, table: Table, identity: str) -> None:
        parts = (self.path(table), *self._partitions(table))
        self.run(*(f"ALTER TABLE {part} REPLICA IDENTITY {identity}" for part in parts))

    @property
    def _logs_stored_columns(self) -> bool:
        return self.db.connection.info.server_version >= 18_0000

    def add_unlogged_column(self, table: Table) -> str:
        name = self.new_name()
        storage = "VIRTUAL" if self._logs_stored_columns else "STORED"
        # Postgres would refuse the updates of a table whose identity has a virtual column.
        self._set_identity(table, "DEFAULT")
        self.alter(table, [f"ADD {quoted(name)} bigint GENERATED ALWAYS AS (-{TAG}) {storage}"])
        return name

    def insert(self, table: Table, columns: Sequence[Column], rows: str, replace: bool) -> None:
        values = ", ".join(f"{quoted(c.name)} = excluded.{quoted(c.name)}" for c in columns)
        action = f"({self.names(table.key)}) DO UPDATE SET {values}" if replace else "DO NOTHING"
        into = f"{self.path(table)} ({self.names(columns)})"
        self.run(f"INSERT INTO {into} VALUES {rows} ON CONFLICT {action}")

    def move(self, table: Table, tag: int, key: Sequence[str]) -> None:
        name, pairs = self.path(table), f"({self.names(table.key)}) = ROW({', '.join(key)})"
        taken = f"SELECT FROM {name} WHERE {TAG} <> {tag} AND ROW{pairs}"
        self.run(f"UPDATE {name} SET {pairs} WHERE {TAG} = {tag} AND NOT EXISTS ({taken})")

    def vary_log(self) -> None:
        setting = "SELECT enumvals FROM pg_settings WHERE name = 'default_toast_compression'"
        [(methods,)] = self.db.query(setting)
        self.run(
            f"SET wal_compression = {self.dice.one('on', 'off')}",
            f"SET default_toast_compression = {self.dice.one(*methods)}",
        )
        if self.dice.chance(0.2):
            self.run("SELECT pg_logical_emit_message(true, 'other', 'not a row')")

    def alter(self, table: Table, clauses: Sequence[str]) -> None:
        verb = f"ALTER TABLE {self.dice.maybe('IF EXISTS ', 0.2)}{self.path(table)}"
        self._alterations[table] += len(clauses)
        statements = []
        # A rename must be a statement by itself.
        for alone, group in groupby(clauses, lambda clause: clause.startswith("RENAME")):
            statements += [
                f"{verb} {clause}" for clause in (group if alone else [", ".join(group)])
            ]
        self.run(*(["BEGIN", *statements, "COMMIT"] if self.dice.chance(0.3) else statements))

    def add(self, table: Table, column: Column) -> str:
        return f"{self.dice.one('ADD', 'ADD COLUMN')} {self.definition(column)}"

    def drop(self, column: Column) -> str:
        return f"{self.dice.one('DROP', 'DROP COLUMN')} {quoted(column.name)}"

    def rename(self, table: Table, column: Column, name: str) -> str:
        return f"RENAME {self.dice.maybe('COLUMN ')}{quoted(column.name)} TO {quoted(name)}"

    def retype(self, table: Table, column: Column, rewrite: bool) -> str:
        using = f" USING CASE WHEN {TAG} % 3 > 0 THEN {column.type.draw()} END" if rewrite else ""
        verb = self.dice.one("TYPE", "SET DATA TYPE")
        return f"ALTER {quoted(column.name)} {verb} {column.type.sql}{using}"

    def computed_column(self, table: Table) -> Column:
        choices = [] if table.partitioned else ["GENERATED BY DEFAULT AS IDENTITY"]
        if self._logs_stored_columns:
            choices.append(f"GENERATED ALWAYS AS ({TAG} * 3) STORED")
        options = self.dice.one("DEFAULT txid_current() + floor(random())", *choices)
        return Column(self.new_name(), "bigint", self.new_type("bigint"), options, True)

    def own_changes(self, copying: bool) -> list[Change]:
        return [] if copying else [self._tend, self._truncate]

    def _truncate(self, table: Table) -> None:
        tables = dict.fromkeys((table, self.dice.choice([table, *self.tables])))
        self.run(f"TRUNCATE {', '.join(map(self.path, tables))}")

    def _tend(self, table: Table) -> None:
        """Changes that leave the columns and rows alone."""
        name = self.path(table)
        alter = f"ALTER TABLE {name}"
        self._alterations[table] += 1
        choices = [
            [f"CREATE INDEX ON {name} ({TAG})", f"COMMENT ON COLUMN {name}.{TAG} IS 'the tag'"],
            [f"{alter} ADD CHECK ({TAG} >= 0)", f"{alter} ALTER {TAG} SET STATISTICS 10"],
            [f"{alter} ALTER {TAG} SET DEFAULT 0", f"{alter} ALTER {TAG} DROP DEFAULT"],
            [f"VACUUM (FULL, ANALYZE) {name}"],
        ]
        self.run(*self.dice.choice(choices))
