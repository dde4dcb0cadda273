"""Random changes to a source's columns, of the kinds that Tenon follows."""

from .model import Column, Table
from .source import Source


class SchemaChanges:
    """Each step changes the model, and gives the clauses that do so on the server."""

    def __init__(self, source: Source) -> None:
        self._source, self._dice = source, source.dice
        self._busy: set[Column] = set()

    def change(self, copying: bool) -> None:
        """With `copying`, a change after which Tenon may copy the table again."""
        source, dice = self._source, self._dice
        table = dice.choice(source.tables)
        if copying:
            source.rewritten.add(table)
        if (own := source.own_changes(copying)) and dice.chance(0.3):
            dice.choice(own)(table)
            return
        quiet = (self._add, self._add, self._drop, self._rename, self._widen, self._widen)
        loud = (self._add_filled, self._add_computed, self._rewrite)
        steps = [dice.choice(loud if copying else (*quiet, self._reuse_name, self._trade_names))]
        if steps[0] in quiet or copying:
            steps += dice.choices(quiet, k=dice.randrange(3))
        self._busy.clear()
        if clauses := [clause for step in steps for clause in step(table)]:
            source.alter(table, clauses)

    def _take(self, columns: list[Column]) -> list[Column]:
        """One of them that the statement has not touched yet, if there is one."""
        free = [column for column in columns if column not in self._busy]
        taken = self._dice.sample(free, min(1, len(free)))
        self._busy.update(taken)
        return taken

    def _append(self, table: Table, column: Column) -> list[str]:
        table.columns.append(column)
        self._busy.add(column)
        return [self._source.add(table, column)]

    def _new_column(self, table: Table) -> Column:
        return self._source.new_column(self._dice.choice(self._source.generators_for(table)))

    def _add(self, table: Table) -> list[str]:
        return self._append(table, self._new_column(table))

    def _add_filled(self, table: Table) -> list[str]:
        source = self._source
        # The server stores any value drawn for these as it is, which a default requires.
        column = source.new_column(
            self._dice.choice([g for g in source.narrow if g in source.keys])
        )
        column.options = f"{self._dice.maybe('NOT NULL ')}DEFAULT {column.type.draw()}"
        return self._append(table, column)

    def _add_computed(self, table: Table) -> list[str]:
        return self._append(table, self._source.computed_column(table))

    def _drop(self, table: Table) -> list[str]:
        columns = self._take(table.payload)
        for column in columns:
            table.columns.remove(column)
        return [self._source.drop(column) for column in columns]

    def _renamed(self, table: Table, column: Column, name: str) -> str:
        clause = self._source.rename(table, column, name)
        column.name = name
        return clause

    def _rename(self, table: Table) -> list[str]:
        return [self._renamed(table, c, self._source.new_name()) for c in self._take(table.payload)]

    def _reuse_name(self, table: Table) -> list[str]:
        """The new column must not show the values of the one that had its name."""
        # MySQL would move the index of a numbered column to the new one.
        before = {column.name for column in table.writable}
        clauses = self._dice.choice((self._drop, self._rename))(table)
        for name in before - {column.name for column in table.payload}:
            column = self._new_column(table)
            column.name = name
            clauses += self._append(table, column)
        return clauses

    def _trade_names(self, table: Table) -> list[str]:
        if len(table.payload) > 1:
            one, other = self._dice.sample(table.payload, 2)
            for column, name in (
                (one, self._source.new_name()),
                (other, one.name),
                (one, other.name),
            ):
                self._source.alter(table, [self._renamed(table, column, name)])
        return []

    def _widen(self, table: Table) -> list[str]:
        columns = self._take([c for c in table.payload if c.type.wider and not c.options])
        for column in columns:
            assert column.type.wider
            # A generated column may get more digits from a double.
            if column.type.tenon == "float" and set(table.payload) - set(table.writable):
                self._source.rewritten.add(table)
            column.type = column.type.wider()
            self._source.run(*column.type.setup)
        return [self._source.retype(table, column, rewrite=False) for column in columns]

    def _rewrite(self, table: Table) -> list[str]:
        """To any type with the same Tenon type."""
        source = self._source
        generators = [name for name in source.generators_for(table) if name in source.convertible]
        columns = [c for c in table.payload if c.generator in generators and not c.options]
        for column in self._take(columns):
            for name in self._dice.sample(generators, len(generators)):
                type_ = source.generators[name](self._dice)
                if type_.tenon == column.type.tenon:
                    source.run(*type_.setup)
                    column.generator, column.type = name, type_
                    return [source.retype(table, column, rewrite=True)]
        return []
