"""Brings the server's text and Tenon's values to one form, by the family of the server's type."""

import json
import re
import struct
import uuid
from contextlib import suppress
from datetime import date
from decimal import Decimal, InvalidOperation

import pyarrow

DAY = 86_400_000_000
ENDS = {"infinity": "9999-12-31 23:59:59.999999", "-infinity": "0001-01-01"}
MOMENT = re.compile(r"(\d+)-(\d\d)-(\d\d)(?: ([\d:.]+)(?:([+-])([\d:]+))?)?( BC)?")


class Moment(int):
    """Microseconds since 1970, since Python's own times have a smaller range."""

    def __repr__(self) -> str:
        days, rest = divmod(self, DAY)
        cycles, days = divmod(days + date(1970, 1, 1).toordinal() - 1, 146_097)
        day = date.fromordinal(days + 1)
        seconds, micros = divmod(rest, 10**6)
        clock = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.{micros:06}"
        return f"<{day.year + 400 * cycles:04}-{day:%m-%d} {clock}>"


class Instant(Moment):
    """One that Tenon gives with a zone."""


def micros(clock: str) -> int:
    """Of `9`, `09:30` or `-09:30:00.5`."""
    parts = zip(clock.lstrip("-").split(":"), (3600, 60, 1), strict=False)
    total = int(sum(Decimal(part) * unit for part, unit in parts) * 10**6)
    return -total if clock.startswith("-") else total


def _moment(text: str) -> Moment | str | None:
    """Zero dates and infinities become what the manual says."""
    if text.startswith("0000-00-00"):
        return None
    found = MOMENT.fullmatch(ENDS.get(text, text))
    if not found or "00" in (found[2], found[3]):
        return text
    cycles, year = divmod(1 - int(found[1]) if found[7] else int(found[1]), 400)
    day = date(2000 + year, int(found[2]), int(found[3]))
    days = (day - date(1970, 1, 1)).days + (cycles - 5) * 146_097
    offset = micros(found[5].strip("+") + found[6]) if found[5] else 0
    return Moment(days * DAY + micros(found[4] or "0") - offset)


def _number(value: str | int | Decimal) -> object:
    with suppress(InvalidOperation):
        return "NaN" if Decimal(value).is_nan() else Decimal(value)
    return value


def _real(family: str, value: float) -> object:
    if value != value:
        return "NaN"
    if family == "six digits":
        return float(f"{value:.6g}")
    return value


def _bag(text: str) -> object:
    """MySQL's `JSON_ARRAYAGG` has no order but that of its plan."""
    items = json.loads(text, parse_float=str)
    return tuple(sorted(map(repr, items))) if isinstance(items, list) else text


def from_server(family: str, text: str | bytes | None) -> object:
    if not isinstance(text, str):
        return text
    match family:
        case "number":
            return _number(text)
        case "single":
            return _real(family, struct.unpack("f", struct.pack("f", float(text)))[0])
        case "double" | "six digits":
            return _real(family, float(text))
        case "moment":
            return _moment(text)
        case "time":
            return micros(text)
        case "boolean":
            return text == "t"
        case "padded":
            return text.rstrip(" ")
        case "integers":
            return tuple(None if item == "NULL" else int(item) for item in text[1:-1].split(","))
        case "bag":
            return _bag(text)
        case "bytea":
            return bytes.fromhex(text[2:])
        case "uuid":
            return uuid.UUID(text).bytes
    return text


def from_tenon(family: str, value: object, offset: int) -> object:
    """`offset` is that of a server which prints its instants with no zone."""
    if isinstance(value, Instant):
        return Moment(value + offset)
    if isinstance(value, uuid.UUID):
        return value.bytes
    if isinstance(value, float):
        return _real(family, value)
    if family == "number" and isinstance(value, str):
        return _number(value)
    if family == "bag" and isinstance(value, str):
        return _bag(value)
    return tuple(value) if isinstance(value, list) else value


def plain(column: pyarrow.ChunkedArray) -> list[object]:
    type_ = column.type
    if pyarrow.types.is_date(type_):
        days = column.cast(pyarrow.int32()).to_pylist()
        return [None if day is None else Moment(day * DAY) for day in days]
    if pyarrow.types.is_temporal(type_):
        kind = int if pyarrow.types.is_time(type_) else Instant if type_.tz else Moment
        return [None if n is None else kind(n) for n in column.cast(pyarrow.int64()).to_pylist()]
    return list(column.to_pylist())
