"""Generators for MySQL's and MariaDB's numbers and times."""

from datetime import date
from decimal import Decimal

from .dice import Dice
from .model import Type

AS_TEXT = "CONCAT({0})"
DAY = 86_400_000_000
INTEGERS = {
    8: ("TINYINT", "INT1", "TINYINT(1)"),
    16: ("SMALLINT", "INT2"),
    24: ("MEDIUMINT", "INT3", "MIDDLEINT"),
    32: ("INT", "INTEGER", "INT4", "INT(5)"),
    64: ("BIGINT", "INT8"),
}
IMPOSSIBLE_DAYS = ("2031-07-00", "2031-00-09", "2031-02-30", "1900-02-29")
DAYS = ("0000-01-01", "0001-01-01", "0042-05-06", "1582-10-10", "1969-12-31", "2000-02-29")


def integer(dice: Dice, bits: int, signed: bool) -> Type:
    sql = dice.choice(INTEGERS[bits])
    sql += dice.maybe(" SIGNED", 0.2) if signed else dice.one(" UNSIGNED", " UNSIGNED", " ZEROFILL")
    low, high = (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) if signed else (0, 2**bits - 1)
    tenon = "int" if high < 2**31 else "long" if high < 2**63 else "decimal(20,0)"
    return Type(
        sql,
        tenon,
        [str(value) for value in (low, high, 0, high // 2 + 1, low // 2**bits)],
        lambda: str(dice.integer(low, high)),
        AS_TEXT,
        int,
        wider=(lambda: integer(dice, 64, True)) if tenon == "int" else None,
    )


def boolean(dice: Dice) -> Type:
    edges = ("TRUE", "FALSE", "2", "-128")
    return Type(dice.one("BOOL", "BOOLEAN"), "int", edges, lambda: dice.one("0", "1"), AS_TEXT, int)


def year(dice: Dice) -> Type:
    edges = ("0", "1901", "2155", "2000")
    return Type("YEAR", "int", edges, lambda: str(dice.randint(1901, 2155)), AS_TEXT, int)


def bit(dice: Dice, bits: int) -> Type:
    return Type(
        "BIT" if bits == 1 else f"BIT({bits})",
        "decimal(20,0)" if bits == 64 else "long",
        [f"b'{value:b}'" for value in (0, 1, 2**bits - 1, 2 ** (bits - 1))],
        lambda: f"b'{dice.getrandbits(bits):b}'",
        "CONCAT(CAST({0} AS UNSIGNED))",
        int,
    )


def _real(dice: Dice, sql: str, size: int, *edges: str) -> Type:
    return Type(
        sql,
        "float" if size == 4 else "double",
        ("0e0", "-0e0", "0.1e0", "16777217e0", "1.2345678e0", *edges),
        lambda: f"{dice.real(size):.17e}",
        # A FLOAT prints only six digits, and one with a scale prints rounded. A product does not.
        # CONCAT would cut it to 22 characters.
        "{0} * 1e0",
        lambda text: float(text).hex(),
        wider=(lambda: double(dice)) if size == 4 and "," not in sql else None,
    )


def single(dice: Dice) -> Type:
    sql = dice.one("FLOAT", "FLOAT4", "FLOAT(24)")
    return _real(dice, sql, 4, "-3.4028234e38", "1.17549435e-38", "1e-45")


def double(dice: Dice) -> Type:
    sql = dice.one("DOUBLE", "DOUBLE PRECISION", "REAL", "FLOAT8", "FLOAT(25)")
    return _real(dice, sql, 8, "-1.7976931348623157e308", "5e-324", "0.30000000000000004e0")


def scaled_real(dice: Dice) -> Type:
    name, size = dice.choice((("FLOAT", 4), ("DOUBLE", 8)))
    return _real(dice, f"{name}({dice.randint(10, 20)},{dice.randint(0, 6)})", size)


def decimal(dice: Dice, precision: int, scale: int | None = None, sign: str | None = None) -> Type:
    scale = dice.randint(0, min(precision, 30)) if scale is None else scale
    sign = dice.one("", "", "", " UNSIGNED", " ZEROFILL") if sign is None else sign
    top = f"0{'9' * (precision - scale)}.{'9' * scale}".rstrip(".")
    least = f"{Decimal(1).scaleb(-scale):f}"

    def wider() -> Type:
        return decimal(dice, dice.randint(precision + 1, 38), scale, sign)

    return Type(
        f"{dice.one('DECIMAL', 'NUMERIC', 'DEC', 'FIXED')}({precision},{scale}){sign}",
        f"decimal({precision},{scale})" if precision <= 38 else "string",
        ("0", top, least) if sign else ("0", top, least, f"-{top}", f"-{least}"),
        lambda: dice.decimal(precision, scale, signed=not sign),
        AS_TEXT,
        Decimal if precision <= 38 else str,
        wider=wider if precision < 38 else None,
    )


def _days(text: str) -> int | None:
    year, month, day = map(int, text.split("-"))
    try:
        # Python has no year 0, and the calendar repeats every 400 years.
        moved = date(2000 + year % 400, month, day) - date(1970, 1, 1)
    except ValueError:
        return None
    return moved.days + (year // 400 - 5) * 146_097


def _clock_micros(text: str) -> int:
    hours, minutes, seconds = map(Decimal, text.removeprefix("-").split(":"))
    micros = int((hours * 3600 + minutes * 60 + seconds) * 10**6)
    return -micros if text.startswith("-") else micros


def _micros(text: str) -> int | None:
    day, clock = text.split()
    days = _days(day)
    return None if days is None else days * DAY + _clock_micros(clock)


def _fractions(digits: int) -> tuple[str, str, str]:
    """The type's suffix, and its least and greatest fractions of a second."""
    return (f"({digits})", f".{1:0{digits}}", "." + "9" * digits) if digits else ("", "", "")


def day(dice: Dice) -> Type:
    return Type(
        "DATE",
        "date",
        [f"'{text}'" for text in (*DAYS, "1970-01-01", "9999-12-31")],
        lambda: f"'{dice.day(1, 9999)}'",
        AS_TEXT,
        _days,
        extremes=["'0000-00-00'"],
        unfit=[f"'{text}'" for text in IMPOSSIBLE_DAYS],
    )


def datetime(dice: Dice, digits: int) -> Type:
    suffix, least, most = _fractions(digits)
    return Type(
        f"DATETIME{suffix}",
        "timestamp",
        [f"'{text} 23:59:59{most}'" for text in (*DAYS, "9999-12-31")],
        lambda: f"'{dice.day(1, 9999)} {dice.clock(digits)}'",
        AS_TEXT,
        _micros,
        extremes=["'0000-00-00 00:00:00'"],
        unfit=[f"'{text} 00:00:00{least}'" for text in IMPOSSIBLE_DAYS],
        wider=(lambda: datetime(dice, dice.randint(digits + 1, 6))) if digits < 6 else None,
    )


def timestamp(dice: Dice, digits: int) -> Type:
    suffix, least, most = _fractions(digits)
    return Type(
        f"TIMESTAMP{suffix}",
        "timestamptz",
        (f"'1970-01-01 00:00:01{least}'", f"'2038-01-19 03:14:07{most}'"),
        lambda: f"'{dice.day(1971, 2037)} {dice.clock(digits)}'",
        "CONCAT(UNIX_TIMESTAMP({0}))",
        lambda text: int(Decimal(text) * 10**6) or None,
        # MariaDB holds the first second of 1970, except for its very start.
        extremes=("'0000-00-00 00:00:00'", f"'1970-01-01 00:00:00{most}'"),
        wider=(lambda: timestamp(dice, dice.randint(digits + 1, 6))) if digits < 6 else None,
    )


def time(dice: Dice, digits: int) -> Type:
    suffix, least, most = _fractions(digits)
    clocks = ("838:59:59", f"00:00:00{least}", f"00:00:01{least}", f"23:59:59{most}", "24:00:00")
    return Type(
        f"TIME{suffix}",
        "long",
        [f"'{sign}{clock}'" for clock in clocks for sign in ("", "-")],
        lambda: f"'{dice.maybe('-')}{dice.clock(digits, dice.choice((0, 23, 837)))}'",
        AS_TEXT,
        _clock_micros,
        wider=(lambda: time(dice, dice.randint(digits + 1, 6))) if digits < 6 else None,
    )


FLOATS = {"float": single, "double": double, "scaled float": scaled_real}
EXACT = {
    "small integer": lambda dice: integer(dice, dice.choice((8, 16)), dice.chance(0.5)),
    "mediumint": lambda dice: integer(dice, 24, dice.chance(0.5)),
    "int": lambda dice: integer(dice, 32, True),
    "int unsigned": lambda dice: integer(dice, 32, False),
    "bigint": lambda dice: integer(dice, 64, True),
    "bigint unsigned": lambda dice: integer(dice, 64, False),
    "boolean": boolean,
    "year": year,
    "bit": lambda dice: bit(dice, dice.choice((1, 8, 63, dice.randint(2, 62)))),
    "bit(64)": lambda dice: bit(dice, 64),
    "decimal": lambda dice: decimal(dice, dice.choice((38, *[dice.randint(1, 37)] * 3))),
    "long decimal": lambda dice: decimal(dice, dice.randint(39, 65)),
    "date": day,
    "datetime": lambda dice: datetime(dice, dice.randint(0, 6)),
    "timestamp": lambda dice: timestamp(dice, dice.randint(0, 6)),
    "time": lambda dice: time(dice, dice.randint(0, 6)),
}
