"""Generators for Postgres's numbers, times and other simple types."""

import struct
import uuid
from collections.abc import Callable, Sequence
from dataclasses import replace
from decimal import Decimal

from .dice import Dice
from .model import Type

AS_PRINTED = "format('%s', {0})"
"""Calls the type's output function, as SELECT does. A cast to text does not always."""
DAY = 86_400_000_000
DAYS_TO_2000 = 10_957
DAYS = ("4713-01-01", "0001-12-31", "0005-02-29")
INFINITIES = ("infinity", "-infinity")
FIRST_DAY = -719_162
LAST_DAY = 2_932_896
"""The infinities become 0001-01-01 and 9999-12-31, here in days since 1970."""


def literal(text: str) -> str:
    return "'" + text.replace("\0", "").replace("'", "''") + "'"


def scalar(
    sql: str,
    tenon: str,
    edges: Sequence[object],
    draw: Callable[[], object],
    parse: Callable[[str], object] = str,
    render: str = AS_PRINTED,
    extremes: Sequence[object] = (),
    unfit: Sequence[object] = (),
) -> Type:
    """Takes values as the text that the type's input function reads."""

    def cast(value: object) -> str:
        return f"{literal(str(value))}::{sql}"

    type_ = Type(sql, tenon, [*map(cast, edges)], lambda: cast(draw()), render, parse)
    return replace(type_, extremes=[*map(cast, extremes)], unfit=[*map(cast, unfit)])


def _sent(function: str) -> str:
    return f"encode({function}({{0}}), 'hex')"


def _signed(digits: str) -> int:
    return int.from_bytes(bytes.fromhex(digits), signed=True)


def boolean(dice: Dice) -> Type:
    return scalar("boolean", "boolean", "tf", lambda: dice.one("t", "f"), lambda text: text == "t")


def integer(dice: Dice, sql: str, bits: int) -> Type:
    low, high = -(2 ** (bits - 1)), 2 ** (bits - 1) - 1
    tenon = "long" if bits == 64 else "int"
    type_ = scalar(sql, tenon, (low, high, 0, -1), lambda: dice.integer(low, high), int)
    return replace(type_, wider=(lambda: integer(dice, "int8", 64)) if bits < 64 else None)


def oid(dice: Dice) -> Type:
    return scalar("oid", "long", (0, 2**31, 2**32 - 1), lambda: dice.getrandbits(32), int)


def real(dice: Dice, size: int) -> Type:
    limits = ("-3.4028235e38", "1e-45") if size == 4 else ("1.7976931348623157e308", "5e-324")
    type_ = scalar(
        dice.one("real", "float(24)") if size == 4 else dice.one("double precision", "float8"),
        "float" if size == 4 else "double",
        ("NaN", *INFINITIES, "-0", "0.30000000000000004", "16777217", "7.038531e-26", *limits),
        lambda: dice.real(size),
        lambda digits: struct.unpack(">f" if size == 4 else ">d", bytes.fromhex(digits))[0].hex(),
        _sent(f"float{size}send"),
    )
    return replace(type_, wider=(lambda: real(dice, 8)) if size == 4 else None)


def numeric(dice: Dice, precision: int, scale: int) -> Type:
    def scaled(digits: str) -> str:
        return f"{digits}e{-scale}"

    def wider() -> Type:
        return numeric(dice, dice.randint(precision + 1, 38), scale)

    exact = 0 <= scale <= precision <= 38
    type_ = scalar(
        f"{dice.one('numeric', 'decimal')}({precision},{scale})",
        f"decimal({precision},{scale})" if exact else "string",
        [scaled(digits) for digits in ("0", "1", "-1", "9" * precision, "-" + "9" * precision)],
        lambda: scaled(dice.decimal(precision, 0)),
        (lambda text: None if text == "NaN" else Decimal(text)) if exact else str,
        extremes=[] if exact else ["NaN"],
        unfit=["NaN"] if exact else [],
    )
    return replace(type_, wider=wider if exact and precision < 38 else None)


def _any_day(dice: Dice, clock: str = "") -> str:
    if dice.chance(0.1):
        return f"{dice.day(1, 4000)[:8]}11{clock} BC"
    return dice.day(*dice.choice(((1, 9999), (1850, 2050), (10_000, 290_000)))) + clock


def day(dice: Dice) -> Type:
    def parse(digits: str) -> int:
        infinities = {"7fffffff": LAST_DAY, "80000000": FIRST_DAY}
        return infinities.get(digits, _signed(digits) + DAYS_TO_2000)

    edges = [*(f"{text} BC" for text in DAYS), "0001-01-01", "1969-12-31", "5874897-12-31"]
    return scalar(
        "date", "date", edges, lambda: _any_day(dice), parse, _sent("date_send"), INFINITIES
    )


def timestamp(dice: Dice, tenon: str, digits: int) -> Type:
    def parse(sent: str) -> int | None:
        infinities = {2**63 - 1: (LAST_DAY + 1) * DAY - 1, -(2**63): FIRST_DAY * DAY}
        micros = infinities.get(_signed(sent), _signed(sent) + DAYS_TO_2000 * DAY)
        return micros if micros < 2**63 else None

    zone = "+00" if tenon == "timestamptz" else ""
    # The last that 64 bits of microseconds since 1970 hold is 04:00:54.775807 on that day.
    moments = ("1969-12-31 23:59:59.999999", "1883-11-18 12:00:00", "294247-01-10 04:00:54")
    beyond = ("294247-01-10 04:00:55", "294276-12-31 23:59:59")
    type_ = scalar(
        f"{tenon}({digits})" if digits < 6 else tenon,
        tenon,
        [*(f"{text} 00:00:00.000001{zone} BC" for text in DAYS), *(m + zone for m in moments)],
        lambda: _any_day(dice, f" {dice.clock(6)}{zone}"),
        parse,
        _sent(f"{tenon}_send"),
        INFINITIES,
        [moment + zone for moment in beyond],
    )
    return replace(
        type_, wider=(lambda: timestamp(dice, tenon, digits + 1)) if digits < 6 else None
    )


def time(dice: Dice, digits: int) -> Type:
    return scalar(
        f"time({digits})",
        "time",
        ("00:00:00", "00:00:00.000001", f"23:59:59.{'9' * digits}0"),
        lambda: dice.clock(digits),
        lambda sent: None if _signed(sent) == DAY else _signed(sent),
        _sent("time_send"),
        unfit=["24:00:00"],
    )


def identifier(dice: Dice) -> Type:
    edges = ("0" * 32, "f" * 32, "8" + "0" * 31)
    return scalar("uuid", "uuid", edges, lambda: dice.randbytes(16).hex(), uuid.UUID)


def interval(dice: Dice) -> Type:
    def draw() -> str:
        units = dice.sample(("months", "days", "minutes", "microseconds"), dice.randint(1, 4))
        return " ".join(f"{dice.integer(-(10**8), 10**8):+} {unit}" for unit in units)

    sql = dice.one("interval", "interval(3)", "interval year to month", "interval day to second(1)")
    edges = ("0", "P1Y2M3DT4H", "-0.000001 seconds", "178000000 years", "+1 month -1 day")
    return scalar(sql, "string", edges, draw)


EXACT = {
    "boolean": boolean,
    "smallint": lambda dice: integer(dice, "smallint", 16),
    "integer": lambda dice: integer(dice, "integer", 32),
    "bigint": lambda dice: integer(dice, "bigint", 64),
    "oid": oid,
    "date": day,
    "timestamp": lambda dice: timestamp(dice, "timestamp", min(6, dice.randint(0, 9))),
    "timestamptz": lambda dice: timestamp(dice, "timestamptz", min(6, dice.randint(0, 9))),
    "time": lambda dice: time(dice, dice.randint(0, 6)),
    "uuid": identifier,
    "interval": interval,
}
FLOATS = {"real": lambda dice: real(dice, 4), "double precision": lambda dice: real(dice, 8)}
NUMERICS = {
    "numeric": lambda dice: numeric(dice, digits := dice.randint(1, 38), dice.randint(0, digits)),
    "long numeric": lambda dice: numeric(dice, dice.randint(39, 90), dice.randint(0, 39)),
    "negative scale": lambda dice: numeric(dice, dice.randint(1, 20), -dice.randint(1, 9)),
    "scale above precision": lambda dice: numeric(dice, dice.randint(1, 9), dice.randint(10, 45)),
    "unconstrained numeric": lambda dice: scalar(
        "numeric",
        "string",
        ("0.000", "NaN", *INFINITIES, "1e200", "-1e-200", "1.10", "10000"),
        lambda: dice.decimal(60, dice.randint(0, 50)),
    ),
}
