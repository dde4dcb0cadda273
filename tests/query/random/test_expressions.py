"""Many expressions over one table, into files. A failure names the smallest wrong part."""

from collections.abc import Sequence

import pyarrow.parquet
import pytest

from support.sizes import sized
from support.specs import TO_FILES

from .compare import differences
from .expressions import Expression, Writer
from .forms import TO_DECIMAL
from .queries import selecting
from .tables import Table
from .trial import Trial

SHOWN = 3
Wrong = dict[Expression, list[tuple[int, str]]]


def evaluate(trial: Trial, table: Table, expressions: Sequence[Expression], stage: str) -> Wrong:
    """Each has a query of its own, since a row on which one fails is lost to the others."""
    named = {f"{stage}{number}": each for number, each in enumerate(expressions)}
    queries = {name: selecting(table, each) for name, each in named.items()}
    answers = {name: answer for name, query in queries.items() if (answer := trial.ask(query))}
    queries = {name: queries[name] for name in answers}
    if trial.tables.dialect == "postgres":
        trial.source_keys = {"slotName": f"tenon_{trial.tables.source.name}_{stage}"}
    queries, refusals = trial.accepted(queries, TO_FILES, ".parquet")
    if stage == "whole":
        trial.tally["rejected by the server"] += len(named) - len(answers)
        trial.count(len(queries), refusals)
    trial.tenon.once(trial.spec(queries, TO_FILES, ".parquet"))

    wrong = {}
    for name in queries:
        parts = (trial.tenon.folder / "out").glob(f"{name}-*.parquet")
        tables = [pyarrow.parquet.ParquetFile(part).read().drop_columns("_op") for part in parts]
        families = answers[name].families
        found = [row for each in tables for row in trial.oracle.comparable(each, families)]
        rows = list(differences(answers[name], found, "k"))
        if rows:
            excused = failing_in_part(trial, table, named[name])
            trial.tally["rows on which only a part fails"] += sum(key in excused for key, _ in rows)
            rows = [(key, difference) for key, difference in rows if key not in excused]
        if rows:
            wrong[named[name]] = rows
    return wrong


def failing_in_part(trial: Trial, table: Table, whole: Expression) -> set[int]:
    """SQL leaves it open which operands are evaluated."""
    keys: set[int] = set()
    for part in whole.walk():
        if answer := part.parts and trial.ask(selecting(table, part)):
            keys |= answer.failures.keys() if part is not whole else set()
            if TO_DECIMAL in part.form:
                keys |= {key for key, row in answer.rows.items() if row["v"] == "NaN"}
    return keys


def describe(trial: Trial, table: Table, wrong: Expression, rows: list[tuple[int, str]]) -> str:
    names = sorted({node.sql for node in wrong.walk() if node.column})
    types = ", ".join(f"{name} {table.types[name].sql}" for name in names)
    lines = [f"{wrong.sql}  -- {len(rows)} rows; {wrong.form}", f"  with {types}"]
    parts = {part.sql: trial.ask(selecting(table, part)) for part in wrong.parts if part.parts}
    for key, difference in rows[:SHOWN]:
        inputs = [f"{name} = {table.rows[key][name]}" for name in names]
        for sql, answer in parts.items():
            if answer and key in answer.rows:
                inputs.append(f"{sql} = {answer.rows[key]['v']!r}")
        lines.append(f"  {', '.join(inputs)}\n    {difference}")
    return "\n".join(lines)


@pytest.mark.soak
def test_an_expression_gives_what_the_server_gives(trial: Trial) -> None:
    dice, table = trial.dice, trial.tables.create_samples(40)
    columns = [Expression(t.kind, name, column=("", name)) for name, t in table.types.items()]
    writer = Writer(trial.tables.dialect, dice, columns)
    kinds = dice.choices(("any", "bool", "whatever"), (8, 2, 1), k=sized(60, 300))
    drawn = [writer.draw(kind, dice.choice((1, 1, 2, 2, 3, 4))) for kind in kinds]

    if wrong := evaluate(trial, table, drawn, "whole"):
        parts = dict.fromkeys(part for whole in wrong for part in whole.walk() if part.parts)
        wrong |= evaluate(trial, table, list(parts), "part")
    for expression, rows in wrong.items():
        if not any(part in wrong for part in list(expression.walk())[1:]):
            trial.faults.append(describe(trial, table, expression, rows))
    trial.conclude()
