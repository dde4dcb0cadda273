"""Draws typed expressions from the grammar."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from differential.dice import Dice

from .columns import ALL_WORDS, CLOCKS, DAYS, HALVES, LABELS
from .forms import GROUPS, grammar

KINDS = (
    *("small", "int", "dec", "float", "text", "bool", "enum"),
    *("date", "ts", "tstz", "json", "bytes", "other", "numeral", "dated"),
)
HOLE = re.compile(r"\$([A-Za-z]+)")
LARGE = ("255", "32767", "2147483647", "2147483648", "-2147483648", "9223372036854775807")


@dataclass(frozen=True)
class Expression:
    kind: str
    sql: str
    form: str = ""
    parts: tuple["Expression", ...] = ()
    column: tuple[str, str] | None = None
    """If it is one: its table's alias, and its name."""

    def walk(self) -> Iterator["Expression"]:
        yield self
        for part in self.parts:
            yield from part.walk()

    @property
    def aliases(self) -> set[str]:
        return {node.column[0] for node in self.walk() if node.column}


def quote(dialect: str, text: str) -> str:
    escaped = text if dialect == "postgres" else text.replace("\\", "\\\\")
    return "'" + escaped.replace("'", "''") + "'"


def _is_bracketed(form: str) -> bool:
    depth = 0
    for at, character in enumerate(form):
        depth += (character == "(") - (character == ")")
        if depth == 0:
            return 0 < at == len(form) - 1
    return False


class Writer:
    """Writes expressions over some columns."""

    def __init__(self, dialect: str, dice: Dice, columns: Sequence[Expression]) -> None:
        self._dialect = dialect
        self._dice = dice
        self._columns = columns
        self._grammar = grammar(dialect)

    def draw(self, kind: str, depth: int) -> Expression:
        """Of a kind or a group of kinds. A depth of 0 gives a column or a literal."""
        dice = self._dice
        kind = dice.choice(GROUPS.get(kind, (kind,)))
        forms = self._grammar.get(kind)
        if depth <= 0 or kind == "small":
            return self._leaf(kind)
        if kind in GROUPS["T"] and (not forms or dice.chance(0.18)):
            form = dice.choice(self._grammar["choice"])
            # MySQL's `NULLIF` makes text of a date.
            if (self._dialect, form[:6]) != ("mysql", "NULLIF") or kind not in GROUPS["when"]:
                return self._fill(kind, form, kind, depth)
        if not forms:
            return self._leaf(kind)
        if not any(column.kind == "json" for column in self._columns):
            forms = [form for form in forms if "$document" not in form]
        return self._fill(kind, dice.choice(forms), dice.choice(GROUPS["T"]), depth)

    def _fill(self, kind: str, form: str, same: str, depth: int) -> Expression:
        dice = self._dice
        parts: list[Expression] = []

        def fill(hole: re.Match[str]) -> str:
            name = same if hole[1] == "T" else hole[1]
            if name == "word":
                return quote(self._dialect, dice.choice(ALL_WORDS))
            if name == "day":
                return f"'{dice.choice(DAYS)}{dice.maybe(' ' + dice.choice(CLOCKS), 0.3)}'"
            if name == "document":
                parts.append(self._leaf("json"))
            elif name in KINDS or name in GROUPS:
                parts.append(self.draw(name, dice.randrange(depth)))
            else:
                return HOLE.sub(fill, dice.choice(self._grammar[name]))
            return self._operand(parts[-1], form)

        sql = HOLE.sub(fill, form.replace("$not ", dice.maybe("NOT ", 0.3)))
        return Expression(kind, sql, form, tuple(parts))

    def _operand(self, part: Expression, form: str) -> str:
        """Without its brackets it may bind otherwise, which tests the rules of precedence."""
        bare = 0.3 if _is_bracketed(form) else 0.7
        return part.sql[1:-1] if _is_bracketed(part.form) and self._dice.chance(bare) else part.sql

    def _leaf(self, kind: str) -> Expression:
        dice = self._dice
        kinds = (kind, "small") if kind == "int" else (kind,)
        columns = [column for column in self._columns if column.kind in kinds]
        literal = {"small": 0.6, "json": 0, "other": 0, "bytes": 0}.get(kind, 0.2)
        if columns and not dice.chance(literal):
            return dice.choice(columns)
        return Expression(kind, "NULL" if dice.chance(0.04) else self._literal(kind))

    def _literal(self, kind: str) -> str:
        dice = self._dice
        match kind:
            case "small":
                return str(dice.randint(-2, 7))
            case "int":
                return (
                    dice.choice(LARGE) if dice.chance(0.1) else dice.one("0", "1", "7", "100", "-3")
                )
            case "dec":
                return dice.one(*HALVES, "1.10", "100.0", "0.001", dice.decimal(12, 4))
            case "float":
                return dice.one("1e0", "2.5e0", "1e-3", "1.5e10") + self._cast("float8")
            case "text":
                return quote(self._dialect, dice.choice(ALL_WORDS))
            case "numeral":
                return dice.one("'1'", "' 0 '")
            case "dated":
                return f"'{dice.choice(DAYS)}'"
            case "bool":
                return dice.one("TRUE", "FALSE")
            case "enum":
                return f"'{dice.choice(LABELS)}'"
            case "date":
                return f"DATE '{dice.choice(DAYS)}'"
            case "ts" | "tstz":
                zoned = kind == "tstz" and self._dialect == "postgres"
                return f"TIMESTAMP{'TZ' * zoned} '{dice.choice(DAYS)} {dice.choice(CLOCKS)}'"
            case "json":
                return """'{"a": 1, "b": ["x"]}'""" + self._cast("jsonb")
            case _:
                return "NULL"

    def _cast(self, name: str) -> str:
        return f"::{name}" * (self._dialect == "postgres")
