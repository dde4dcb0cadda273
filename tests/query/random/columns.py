"""Random column types, each with a way to draw its values."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from differential.dice import Dice

LABELS = ("new", "Paid", "sent", "a b", "10")
WORDS = (
    *("", " ", "a", "A", "a ", " a ", "ab", "AB", "abc", "aBc  ", "b", "abab", "a,b,,c", "a_c"),
    *("50%", "it's", "a\\b", "a\tb", "a\n", "x@y.org", "12", "-7", " 3 ", "1.50", "2.5", "1e2"),
    *("true", "2031-07-14", "2024-02-29 23:59:59.5", "new", "paid"),
)
LATIN = ("é", "É", "e", "José", "JOSE", "Straße", "strasse", "ß", "ss", "Æon", "ÿ", "µ", "a\xa0")
UNICODE = ("İi", "ıI", "ΟΔΟΣ", "ǅ", "Жук", "日本語", "e\u0301", "ﬁn")  # noqa: RUF001
ASTRAL = ("😀", "a😀b", "𐐀")
ALL_WORDS = WORDS + LATIN + UNICODE + ASTRAL
REPERTOIRES = {"ascii": WORDS, "latin1": WORDS + LATIN, "utf8mb3": WORDS + LATIN + UNICODE}
DAYS = (
    *("2024-02-29", "2023-02-28", "2024-01-31", "2024-12-30", "2021-01-03", "2000-01-01"),
    *("2024-03-10", "2024-03-31", "2024-10-27", "2024-11-03", "2031-07-14", "1999-12-31"),
)
FAR_DAYS = ("0099-03-01", "1000-01-01", "1582-10-10", "1969-12-31", "9999-12-31")
OFFSETS = ("+02:00", "-05:30", "Z")
CLOCKS = ("00:00:00", "23:59:59.999999", "12:00:00.5", "01:30:00", "02:30:00", "09:05:07.012")
NUMERALS = (
    *("0", "1", "12", "-7", "+5", " 3 ", "007", "1.50", "2.5", "-0.5", ".5", "5.", "1e2", "1E-2"),
    *("99999.995", "2147483648", "18446744073709551616", "", "12abc", "t", "no", "NaN", "1,5"),
)
HALVES = ("0", "1", "-1", "0.5", "-0.5", "1.5", "2.5", "-2.5", "0.05", "0.125", "2", "3", "0.1")

MYSQL_COLLATIONS = (
    *("utf8mb4_general_ci", "utf8mb4_unicode_ci", "utf8mb4_unicode_520_ci", "utf8mb4_bin"),
    *("utf8mb3_general_ci", "latin1_swedish_ci", "latin1_bin", "ascii_general_ci"),
    *("utf8mb4_turkish_ci", "utf16_general_ci"),
)
COLLATIONS = {
    "mysql": (*MYSQL_COLLATIONS, "utf8mb4_0900_as_cs", "utf8mb4_0900_as_ci", "utf8mb4_0900_bin"),
    "mariadb": (*MYSQL_COLLATIONS, "utf8mb4_uca1400_ai_ci", "utf8mb4_nopad_bin"),
    "postgres": ('"C"', '"POSIX"', "ucs_basic", '"en-x-icu"', '"tr-x-icu"'),
}


@dataclass(frozen=True)
class Type:
    kind: str
    """Which expressions take it."""
    sql: str
    draw: Callable[[], str]
    """A value, as text that the server reads."""


class Types:
    """`wild` is the share of values that are extreme."""

    def __init__(self, dialect: str, dice: Dice, wild: float) -> None:
        self._dialect = dialect
        self._is_postgres = dialect == "postgres"
        self._dice = dice
        self._wild = wild
        # MySQL's arithmetic gives zero dates just before the year 1.
        self._far_days = FAR_DAYS + ("0001-01-01",) * self._is_postgres
        self._usual_collation = dice.maybe(dice.choice(COLLATIONS[dialect]), 0.4)

    def of(self, kind: str) -> Type:
        sql, draw = getattr(self, f"_{kind}")()
        return Type("text" if kind == "note" else kind, sql, draw)

    def collation(self) -> str:
        """Mostly the same one, since the server refuses many mixtures."""
        unusual = self._dice.choice(("", *COLLATIONS[self._dialect]))
        name = unusual if self._dice.chance(0.25) else self._usual_collation
        return f" COLLATE {name}" if name else ""

    def _either(self, usual: Callable[[], object], extremes: Sequence[object]) -> Callable[[], str]:
        dice = self._dice
        return lambda: str(dice.choice(extremes) if dice.chance(self._wild) else usual())

    def _among(self, sql: str, values: Sequence[str]) -> tuple[str, Callable[[], str]]:
        return sql, partial(self._dice.choice, values)

    def _small(self) -> tuple[str, Callable[[], str]]:
        return self._among(self._dice.one("smallint", "int"), [str(n) for n in range(-3, 9)])

    def _int(self) -> tuple[str, Callable[[], str]]:
        dice = self._dice
        widths = [("smallint", 16), ("int", 32), ("int", 32), ("bigint", 64), ("bigint", 64)]
        sql, bits = dice.choice(widths + [("tinyint", 8), ("mediumint", 24)] * self._is_mysql)
        low, high = -(1 << bits - 1), (1 << bits - 1) - 1
        if self._is_mysql and dice.chance(0.35):
            sql, low, high = f"{sql} unsigned", 0, (1 << bits) - 1
        extremes = (low, high, high - 1, high // 2 + 1, dice.integer(low, high))
        return sql, self._either(lambda: dice.integer(max(low, -300), min(high, 3000)), extremes)

    def _dec(self) -> tuple[str, Callable[[], str]]:
        dice = self._dice
        if self._is_postgres and dice.chance(0.3):
            extremes = ("NaN", "Infinity", "-Infinity", "1e40", "1e-25", "0.000", "9" * 45)
            return "numeric", self._either(lambda: self._decimal(12, dice.randint(0, 6)), extremes)
        sizes = [(12, 2), (5, 2), (9, 0), (10, 4), (18, 6), (19, 9), (3, 3), (38, 10), (50, 20)]
        precision = dice.randint(1, 38)
        precision, scale = dice.choice([*sizes, (precision, dice.randint(0, min(precision, 30)))])
        most = f"{'9' * (precision - scale)}.{'9' * scale}"
        extremes = (most, f"-{most}", f"1e-{scale}", dice.decimal(precision, scale))
        usual = partial(self._decimal, min(precision, scale + 4), scale)
        return f"decimal({precision},{scale})", self._either(usual, extremes)

    def _decimal(self, precision: int, scale: int) -> str:
        if precision > scale and self._dice.chance(0.4):
            return self._dice.choice(HALVES)
        return self._dice.decimal(precision, scale)

    def _float(self) -> tuple[str, Callable[[], str]]:
        dice = self._dice
        single = "real" if self._is_postgres else "float"
        sql = dice.one(single, "double precision", "double precision")
        extremes = ["3e38", "-1e-30", "16777217", "2147483647.5", "9223372036854775808", "1e15"]
        extremes += ["1.7e308", "-1e200", "5e-324"] * (sql != single)
        extremes += ["NaN", "Infinity", "-Infinity", "-0"] * self._is_postgres
        return sql, self._either(lambda: self._decimal(7, dice.randint(0, 5)), extremes)

    def _text(self) -> tuple[str, Callable[[], str]]:
        dice = self._dice
        collation = self.collation()
        words = REPERTOIRES.get(collation.removeprefix(" COLLATE ").split("_")[0], ALL_WORDS)
        sql, limit = dice.choice([("varchar(30)", 30), ("text", 60), ("text", 60), ("char(6)", 6)])

        def draw() -> str:
            return "".join(dice.choices(words, k=dice.choice((1, 1, 1, 2, 3))))[:limit]

        return sql + collation, draw

    def _note(self) -> tuple[str, Callable[[], str]]:
        """At times so long that Postgres leaves it out of the log of an update."""
        dice = self._dice
        return "text", lambda: dice.randbytes(1500 if dice.chance(0.2) else 3).hex()

    def _numeral(self) -> tuple[str, Callable[[], str]]:
        return self._among("varchar(30)", NUMERALS)

    def _dated(self) -> tuple[str, Callable[[], str]]:
        dice = self._dice

        def draw() -> str:
            clock = dice.one(" ", "T") + dice.choice(CLOCKS) + dice.maybe(dice.choice(OFFSETS), 0.2)
            # MariaDB compares what it cannot read as a zero date.
            if self._dialect != "mariadb" and dice.chance(0.15):
                return dice.one("", "2023-02-29")
            return dice.choice(DAYS) + dice.maybe(clock, 0.6)

        return "varchar(40)", draw

    def _bool(self) -> tuple[str, Callable[[], str]]:
        return self._among("boolean", ["0", "1", "0", "1"] + ["2", "-1"] * self._is_mysql)

    def _enum(self) -> tuple[str, Callable[[], str]]:
        return self._among("stage" if self._is_postgres else f"enum{LABELS}", LABELS)

    def _day(self) -> str:
        return self._dice.choice(DAYS) if self._dice.chance(0.6) else self._dice.day(1971, 2037)

    def _date(self) -> tuple[str, Callable[[], str]]:
        return "date", self._either(self._day, self._far_days)

    def _moment(self, name: str, day: Callable[[], str]) -> tuple[str, Callable[[], str]]:
        dice = self._dice
        digits = dice.choice((0, 3, 6))

        def draw() -> str:
            clock = dice.choice(CLOCKS) if dice.chance(0.5) else dice.clock(6)
            return f"{day()} {clock[: 9 + digits].rstrip('.')}"

        return f"{name}({digits})", draw

    def _ts(self) -> tuple[str, Callable[[], str]]:
        name = "timestamp" if self._is_postgres else "datetime"
        return self._moment(name, self._either(self._day, self._far_days))

    def _tstz(self) -> tuple[str, Callable[[], str]]:
        if self._is_postgres:
            return self._moment("timestamptz", self._either(self._day, self._far_days))
        return self._moment("timestamp", self._either(self._day, ("1970-01-02", "2038-01-18")))

    def _json(self) -> tuple[str, Callable[[], str]]:
        dice = self._dice

        def draw() -> str:
            members = {"a": self._member(2), "b": [self._member(1), 2], "k y": self._member(0)}
            value = members if dice.chance(0.8) else self._member(2)
            return json.dumps(value, ensure_ascii=dice.chance(0.3), indent=dice.choice((None, 1)))

        return dice.one("json", "jsonb") if self._is_postgres else "json", draw

    def _member(self, depth: int) -> object:
        dice = self._dice
        if depth and dice.chance(0.4):
            inner = [self._member(depth - 1) for _ in range(dice.randrange(3))]
            return inner if dice.chance(0.4) else dict(zip(("a", "bb"), inner, strict=False))
        scalars = (None, True, False, 0, 12, -7, 1.5, 1e20, 2**63, 10.0)
        return dice.choice(scalars if dice.chance(0.5) else ALL_WORDS)

    def _bytes(self) -> tuple[str, Callable[[], str]]:
        return self._among("bytea" if self._is_postgres else "varbinary(20)", ("", "a", "é", "AB "))

    def _other(self) -> tuple[str, Callable[[], str]]:
        if self._is_postgres and self._dice.chance(0.6):
            return self._among("uuid", [digit * 32 for digit in "01af"])
        return self._among("time(6)", CLOCKS)

    @property
    def _is_mysql(self) -> bool:
        return not self._is_postgres
