"""Random nested types and their values. `TENON_SEED` picks others.

A value is *raw* as pyarrow takes it, and *plain* as a reader should find it. A map is a list of
pairs in both.
"""

import json
import math
import os
import struct
from base64 import b64decode
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from random import Random
from typing import Any, NamedTuple
from uuid import UUID

import pyarrow as pa

from iceberg.java import PARSERS
from support.rows import Record, by_id

SEED = int(os.environ.get("TENON_SEED", "1"))
DEPTH = 4
EPOCH = datetime(1970, 1, 1)
PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9}
PLAIN_NAMES = ("a", "b", "Zone", "id", "element", "list", "array", "key", "value", "key_value")
ODD_NAMES = (*PLAIN_NAMES, "odd name", "2nd", "fée", "x.y", "a,b: <c>", 'say "hi"', "😀", "it's")


class Leaf(NamedTuple):
    arrow: pa.DataType
    declared: str
    draw: Callable[[], Any]
    plain: Callable[[Any], Any] = lambda raw: raw


@dataclass
class List:
    element: "Shape"
    wrap: Callable[[pa.DataType], pa.DataType] = pa.list_


@dataclass
class Map:
    key: "Shape"
    value: "Shape"


Shape = Leaf | List | Map | dict[str, "Shape"]
Columns = dict[str, Shape]
Reader = Callable[[Leaf, Any], Any]


def single(number: float) -> float:
    return float(struct.unpack("f", struct.pack("f", number))[0])


def declared(shape: Shape) -> str:
    """As `columns` spells it."""
    match shape:
        case List():
            return f"list<{declared(shape.element)}>"
        case Map():
            return f"map<{declared(shape.key)}, {declared(shape.value)}>"
        case dict():
            members = (f"{_quoted(name)}: {declared(member)}" for name, member in shape.items())
            return f"struct<{', '.join(members)}>"
    return shape.declared


def _quoted(name: str) -> str:
    return name if name in PLAIN_NAMES else '"' + name.replace('"', '""') + '"'


def _arrow(shape: Shape, stored: bool) -> pa.DataType:
    match shape:
        case List():
            return shape.wrap(_arrow(shape.element, stored))
        case Map():
            return pa.map_(_arrow(shape.key, stored), _arrow(shape.value, stored))
        case dict():
            return pa.struct({name: _arrow(member, stored) for name, member in shape.items()})
    return getattr(shape.arrow, "storage_type", shape.arrow) if stored else shape.arrow


def to_arrow(columns: Columns, rows: list[Record]) -> pa.Table:
    # pyarrow takes no Python values for a UUID that is inside another type.
    stored, typed = (pa.schema(_arrow(columns, as_stored)) for as_stored in (True, False))
    return pa.Table.from_pylist(rows, stored).cast(typed)


def convert(shape: Shape, value: Any, read: Reader) -> Any:
    """Has `read` convert each leaf. A map may be an object, or Avro's records of key and value."""
    if value is None:
        return None
    match shape:
        case List():
            return [convert(shape.element, element, read) for element in value]
        case Map():
            return [
                (convert(shape.key, key, read), convert(shape.value, each, read))
                for key, each in _pairs(shape, value)
            ]
        case dict():
            assert list(value) == list(shape)
            return {name: convert(member, value[name], read) for name, member in shape.items()}
    return read(shape, value)


def _pairs(shape: Map, value: Any) -> Iterable[tuple[Any, Any]]:
    if not isinstance(value, dict):
        return ((e["key"], e["value"]) if isinstance(e, dict) else e for e in value)
    if isinstance(shape.key, Leaf):
        return value.items()
    return ((json.loads(name, parse_float=Decimal), each) for name, each in value.items())


def from_raw(leaf: Leaf, raw: Any) -> Any:
    return leaf.plain(raw)


def from_python(leaf: Leaf, value: Any) -> Any:
    return UUID(bytes=value) if leaf.declared == "uuid" and isinstance(value, bytes) else value


def from_java(leaf: Leaf, text: str) -> Any:
    return PARSERS[leaf.declared.split("(")[0]](text)


def from_json(leaf: Leaf, value: Any) -> Any:
    """A map's key is text, whatever its type."""
    match leaf.declared:
        case "binary":
            return b64decode(value)
        case "float":
            return single(float(value))
        case "boolean" if isinstance(value, bool):
            return value
    return from_java(leaf, value)


def assert_same(columns: Columns, found: list[Record], read: Reader, rows: list[Record]) -> None:
    """`rows` are raw. Compares cell by cell, so that a failure names one type."""
    assert sorted(int(record["id"]) for record in found) == sorted(row["id"] for row in rows)
    for record, row in zip(by_id(found), by_id(rows), strict=True):
        for name, shape in columns.items():
            value, expected = (
                convert(shape, record[name], read),
                convert(shape, row[name], from_raw),
            )
            assert value == expected, f"seed {SEED}, {name}: {declared(shape)}: {value} {expected}"


class Shapes:
    def __init__(self, seed: int = SEED, names: tuple[str, ...] = ODD_NAMES) -> None:
        self.chance = Random(seed)
        self._names = names

    def columns(self, count: int) -> Columns:
        nested = {f"c{n}": self._nested(self.chance.randint(1, DEPTH)) for n in range(count)}
        return {"id": Leaf(pa.int64(), "long", int)} | nested

    def rows(self, columns: Columns, ids: Iterable[int]) -> list[Record]:
        return [
            {name: self._draw(shape) for name, shape in columns.items()} | {"id": n} for n in ids
        ]

    def _draw(self, shape: Shape, nullable: bool = True) -> Any:
        if nullable and self.chance.random() < 0.2:
            return None
        count = self.chance.randrange(4)
        match shape:
            case List():
                return [self._draw(shape.element) for _ in range(count)]
            case Map():
                drawn = (self._draw(shape.key, nullable=False) for _ in range(count))
                keys = {repr(convert(shape.key, key, from_raw)): key for key in drawn}
                return [(key, self._draw(shape.value)) for key in keys.values()]
            case dict():
                return {name: self._draw(member) for name, member in shape.items()}
        return shape.draw()

    def _any(self, depth: int) -> Shape:
        return self._nested(depth) if depth and self.chance.random() < 0.6 else self._leaf()

    def _nested(self, depth: int) -> Shape:
        chance = self.chance
        match chance.randrange(3):
            case 0:
                return List(self._any(depth - 1), chance.choice([pa.list_, pa.large_list]))
            case 1:
                text = Leaf(pa.string(), "string", self._text)
                key = chance.choice([text, self._leaf(), self._any(min(depth - 1, 1))])
                return Map(key, self._any(depth - 1))
        names = chance.sample(self._names, chance.randint(1, 3))
        return {name: self._any(depth - 1) for name in names}

    def _leaf(self) -> Leaf:
        chance = self.chance
        leaves = [
            Leaf(pa.bool_(), "boolean", lambda: chance.random() < 0.5),
            Leaf(pa.float16(), "float", lambda: chance.randint(-64, 64) / 8),
            Leaf(pa.float32(), "float", lambda: single(self._real())),
            Leaf(pa.float64(), "double", self._real),
            Leaf(chance.choice([pa.string(), pa.large_string()]), "string", self._text),
            Leaf(pa.binary(), "binary", lambda: chance.randbytes(chance.choice([0, 2, 20]))),
            Leaf(pa.binary(3), "binary", lambda: chance.randbytes(3)),
            Leaf(pa.uuid(), "uuid", lambda: chance.randbytes(16), lambda raw: UUID(bytes=raw)),
            Leaf(pa.date32(), "date", lambda: date.fromordinal(chance.randint(1, 3_000_000))),
            self._clock(),
            *(make() for make in (self._whole, self._whole, self._decimal, self._moment) * 2),
        ]
        return chance.choice(leaves)

    def _text(self) -> str:
        return "".join(self.chance.choices('a7 é"\\\n\0😀', k=self.chance.choice([0, 1, 3, 20])))

    def _real(self) -> float:
        ordinary = math.ldexp(self.chance.uniform(-1, 1), self.chance.randint(-120, 120))
        return self.chance.choice([ordinary, ordinary, ordinary, 0.0, math.inf, -math.inf])

    def _between(self, low: int, high: int) -> int:
        return self.chance.choice([low, high, self.chance.randint(low, high)])

    def _whole(self) -> Leaf:
        bits, signed = self.chance.choice([8, 16, 32, 64]), self.chance.random() < 0.5
        low = -(2 ** (bits - 1)) if signed else 0
        high = low + 2**bits - 1
        kind = "int" if high < 2**31 else "long" if high < 2**63 else "decimal(20,0)"
        arrow = pa.type_for_alias(f"{'int' if signed else 'uint'}{bits}")
        return Leaf(arrow, kind, lambda: self._between(low, high))

    def _decimal(self) -> Leaf:
        digits = self.chance.choice([1, 9, 10, 18, 19, 38])
        scale = self.chance.randint(0, digits)

        def draw() -> Decimal:
            return Decimal(f"{self._between(1 - 10**digits, 10**digits - 1)}e-{scale}")

        return Leaf(pa.decimal128(digits, scale), f"decimal({digits},{scale})", draw)

    def _clock(self) -> Leaf:
        unit, ticks = self.chance.choice(list(PER_SECOND.items()))

        def plain(raw: int) -> time:
            return (EPOCH + timedelta(microseconds=raw * 10**6 // ticks)).time()

        arrow = pa.time32(unit) if unit == "ms" else pa.time64(unit)
        return Leaf(arrow, "time", lambda: self._between(0, 86_400 * ticks - 1), plain)

    def _moment(self) -> Leaf:
        unit, ticks = self.chance.choice(list(PER_SECOND.items()))
        zone = self.chance.choice([None, "UTC", "Asia/Kolkata"])
        start, limit = EPOCH.replace(tzinfo=UTC if zone else None), 9 * 10**9 * ticks
        return Leaf(
            pa.timestamp(unit, zone),
            "timestamptz" if zone else "timestamp",
            lambda: self.chance.randint(-limit, limit),
            lambda raw: start + timedelta(microseconds=raw * 10**6 // ticks),
        )
