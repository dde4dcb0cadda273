"""The columns of `every_type` for which Debezium's defaults say less than the database does."""

import struct
from decimal import Decimal
from typing import NamedTuple


class Loss(NamedTuple):
    reason: str
    type: str | None
    """None if there is no such column."""
    values: list[object]
    logged: list[object] | None = None
    """The values from the log, if they are not those of the snapshot."""


def single(value: float) -> float:
    return float(struct.unpack("f", struct.pack("f", value))[0])


RING = struct.pack("<BIII10d", 1, 3, 1, 5, *(1, 1), *(1, 0), *(0, 0), *(0, 1), *(1, 1))
"""The corners of the box, as a polygon in WKB."""
BOX = {"wkb": RING, "srid": None, "extensions": [("type", "box")]}
GEOMETRY = "struct<wkb:binary,srid:int,extensions:map<string,string>>"

MYSQL = {
    "big_unsigned": Loss("wrapped around, and described as a signed long", "long", [7, -1]),
    "bit1": Loss("described as a boolean", "boolean", [True, False]),
    "year_zero": Loss("taken for a year of two digits", "int", [2000], [1900]),
    "float_digits": Loss(
        "the snapshot reads six digits", "float", [single(1.23457)], [single(1.2345678)]
    ),
}

POSTGRES = {
    "any_numeric": Loss("trailing zeros are dropped", "string", ["1.5", "-0.00001", "100000000"]),
    "any_numerics": Loss("trailing zeros are dropped", "list<string>", [["1.5", "-7"]]),
    "not_numeric": Loss("NaN and the infinities are sent as null", "string", []),
    "label": Loss("a `name` is sent as null from the log", "string", ["pg_class"], []),
    "padded": Loss("described as plain text, so padding stays", "string", [" é   ", "abcde"]),
    "calendar_span": Loss("months and days become microseconds", "string", ["PT10303H", "PT24H"]),
    "matrix": Loss("described as one dimension, with null rows", "list<int>", [[None, None], [1]]),
    "zoned_time": Loss("moved to UTC", "string", ["03:30:00+00", "09:00:00.25+00"]),
    "cash": Loss("a decimal with no currency or precision", "decimal(38,2)", [Decimal("-1234.50")]),
    "bit1": Loss("described as a boolean", "boolean", [True, False]),
    "bits": Loss("a number, without its length", "string", ["110", "10", ""]),
    "pairs": Loss("described as JSON", "string", ['{"a":"é","b":null}', "{}"]),
    "frame": Loss(
        "a geometry, which Tenon keeps as a struct unless it is a point", GEOMETRY, [BOX]
    ),
    "scan": Loss("a composite type is left out", None, []),
}
