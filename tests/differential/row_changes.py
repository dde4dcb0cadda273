"""Random writes to a source's tables."""

from collections.abc import Sequence

from .model import TAG, Column, Table
from .source import Source


class RowChanges:
    def __init__(self, source: Source) -> None:
        self._source, self._dice = source, source.dice
        self._tags: dict[Table, list[int]] = {table: [0] for table in source.tables}
        self._last_tag = 0

    def fill(self, table: Table) -> None:
        """Inserts every edge of every column."""
        edges = {c: [*c.type.edges, *c.type.extremes] for c in table.writable}
        for row in range(max(map(len, edges.values()), default=0)):
            values = {column: values[row] for column, values in edges.items() if row < len(values)}
            self._insert(table, [values | {column: column.type.draw() for column in table.key}])
        for column in table.key:
            self._insert(table, [{column: edge} for edge in column.type.edges])

    def fill_unfit(self, table: Table, unfit: dict[Column, Sequence[str]]) -> None:
        """Inserts each of these values, and then updates and deletes some of their rows."""
        first = self._last_tag + 1
        for column, values in unfit.items():
            for value in values:
                self._insert(table, [{column: value} | {c: c.type.draw() for c in table.key}])
        path = self._source.path(table)
        some = f"{TAG} BETWEEN {first} AND {self._last_tag} AND {TAG} % 5"
        self._source.run(
            f"DELETE FROM {path} WHERE {some} = 0",
            f"UPDATE {path} SET {TAG} = {TAG} + 1000000 WHERE {some} = 1",
        )

    def write(self) -> None:
        """One statement, or one transaction."""
        if self._dice.chance(0.3):
            self._source.vary_log()
        if self._dice.chance(0.3):
            self._transaction()
        else:
            self._statement()

    def _transaction(self) -> None:
        dice, run = self._dice, self._source.run
        run("BEGIN")
        savepoints = 0
        for _ in range(dice.randint(2, 6)):
            if dice.chance(0.3):
                run(f"SAVEPOINT s{savepoints}")
                savepoints += 1
            self._statement()
            if savepoints and dice.chance(0.4):
                savepoints = dice.randrange(savepoints)
                run(f"{dice.one('ROLLBACK TO', 'ROLLBACK TO', 'RELEASE')} SAVEPOINT s{savepoints}")
        run("ROLLBACK" if dice.chance(0.2) else "COMMIT")

    def _statement(self) -> None:
        changes = (self._add, self._replace, self._update, self._edit, self._move, self._delete)
        [change] = self._dice.choices(changes, (3, 1, 3, 2, 2, 1))
        change(self._dice.choice(self._source.tables))

    def _value(self, column: Column) -> str:
        type_ = column.type
        if "NOT NULL" not in column.options and self._dice.chance(0.15):
            return "NULL"
        if self._dice.chance(0.15):
            return self._dice.choice([*type_.edges, *type_.extremes])
        return type_.draw()

    def _key(self, table: Table) -> list[str]:
        """Often one that a row has had, so that keys pass from row to row."""
        if table.used_keys and self._dice.chance(0.4):
            return self._dice.choice(table.used_keys)
        return [column.type.draw() for column in table.key]

    def _some_rows(self, table: Table) -> str:
        if self._dice.chance(0.5):
            return f"{TAG} = {self._dice.choice(self._tags[table])}"
        return f"{TAG} % 6 = {self._dice.randrange(6)}"

    def _insert(
        self, table: Table, rows: Sequence[dict[Column, str]], replace: bool = False
    ) -> None:
        """Draws the values that a row lacks."""
        [tag] = (column for column in table.columns if column.name == TAG)
        tuples = []
        for row in rows:
            self._last_tag += 1
            self._tags[table].append(self._last_tag)
            key = [row.get(*pair) for pair in zip(table.key, self._key(table), strict=True)]
            table.used_keys.append(key)
            values = (row.get(column) or self._value(column) for column in table.writable)
            tuples.append(f"({', '.join([str(self._last_tag), *key, *values])})")
        self._source.insert(table, [tag, *table.key, *table.writable], ", ".join(tuples), replace)

    def _add(self, table: Table) -> None:
        self._insert(table, [{}] * self._dice.randint(1, 4))

    def _replace(self, table: Table) -> None:
        self._insert(table, [{}], replace=True)

    def _set(self, table: Table, values: dict[Column, str]) -> None:
        source = self._source
        if pairs := ", ".join(f"{source.quote(c.name)} = {value}" for c, value in values.items()):
            source.run(f"UPDATE {source.path(table)} SET {pairs} WHERE {self._some_rows(table)}")

    def _update(self, table: Table) -> None:
        self._set(table, {c: self._value(c) for c in table.writable if self._dice.chance(0.25)})

    def _edit(self, _: Table) -> None:
        """Few tables have a document, so this goes to all that do."""
        quote = self._source.quote
        for table in self._source.tables:
            self._set(table, {c: c.type.edit(quote(c.name)) for c in table.writable if c.type.edit})

    def _move(self, table: Table) -> None:
        self._source.move(table, self._dice.choice(self._tags[table]), self._key(table))

    def _delete(self, table: Table) -> None:
        self._source.run(f"DELETE FROM {self._source.path(table)} WHERE {self._some_rows(table)}")
