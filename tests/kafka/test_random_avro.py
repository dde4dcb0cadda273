"""Random schemas and values come out as fastavro reads them. `TENON_SEED` picks others."""

import io
import math
import os
import struct
from base64 import b64decode
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from itertools import count
from random import Random
from typing import Any, NamedTuple
from uuid import UUID

import fastavro

from support.lake import Lake
from support.process import Tenon
from support.rows import by_id

from .cluster import Cluster, side_by_side
from .serde import Serde, logical, record

SEED = int(os.environ.get("TENON_SEED", "1"))
FIELDS, ROWS, DEPTH = 80, 40, 3


class Kind(NamedTuple):
    schema: Any
    draw: Callable[[], Any]
    parse: Callable[[Any], Any]
    """From the JSON that Tenon writes for it."""


def single(number: float) -> float:
    return float(struct.unpack("f", struct.pack("f", number))[0])


class Kinds:
    def __init__(self, seed: int) -> None:
        self.chance = Random(seed)
        self._names = (f"T{number}" for number in count())

    def whole(self, bits: int) -> int:
        """Of any length, and often at an end of the range."""
        limit = 2 ** self.chance.choice([bits - 1, self.chance.randrange(bits)])
        return self.chance.choice([-limit, limit - 1, self.chance.randrange(-limit, limit)])

    def real(self) -> float:
        ordinary = math.ldexp(self.chance.uniform(-1, 1), self.chance.randint(-120, 120))
        return self.chance.choice([ordinary, ordinary, 0.0, math.inf, -math.inf])

    def text(self) -> str:
        return "".join(self.chance.choices('a7 é"\\\n\0€😀', k=self.chance.choice([0, 3, 70])))

    def moment(self, unit: int = 1) -> datetime:
        micros = self.chance.randrange(-(10**16), 10**17) // unit * unit
        return datetime(1970, 1, 1) + timedelta(microseconds=micros)

    def decimal(self) -> Kind:
        precision = self.chance.randint(1, 38)
        scale = self.chance.randint(0, precision)
        schema = logical("bytes", "decimal", precision=precision, scale=scale)
        if self.chance.random() < 0.5:
            schema |= {"type": "fixed", "name": next(self._names), "size": precision // 2 + 1}

        def draw() -> Decimal:
            limit = 10 ** self.chance.randint(1, precision)
            return Decimal(f"{self.chance.randrange(1 - limit, limit)}e-{scale}")

        return Kind(schema, draw, Decimal)

    def temporal(self) -> Kind:
        name, unit = self.chance.choice([("millis", 1000), ("micros", 1)])
        clock = logical("int" if unit > 1 else "long", f"time-{name}")
        local, zoned = (logical("long", f"{start}timestamp-{name}") for start in ("local-", ""))
        kinds = [
            Kind(logical("int", "date"), lambda: self.moment().date(), date.fromisoformat),
            Kind(clock, lambda: self.moment(unit).time(), time.fromisoformat),
            Kind(local, lambda: self.moment(unit), datetime.fromisoformat),
            Kind(zoned, lambda: self.moment(unit).replace(tzinfo=UTC), datetime.fromisoformat),
        ]
        return self.chance.choice(kinds)

    def scalar(self) -> Kind:
        chance, name = self.chance, next(self._names)
        symbols = [f"S{number}" for number in range(chance.choice([1, 100]))]
        enum = {"type": "enum", "name": name, "symbols": symbols}
        kinds = [
            Kind("boolean", lambda: chance.random() < 0.5, bool),
            Kind("int", lambda: self.whole(32), int),
            Kind("long", lambda: self.whole(64), int),
            Kind("float", lambda: single(self.real()), lambda text: single(float(text))),
            Kind("double", self.real, float),
            Kind("string", self.text, str),
            Kind("bytes", lambda: chance.randbytes(chance.choice([0, 2, 70])), b64decode),
            Kind(
                {"type": "fixed", "name": name, "size": 3}, lambda: chance.randbytes(3), b64decode
            ),
            Kind(enum, lambda: chance.choice(symbols), str),
            Kind(logical("string", "uuid"), lambda: UUID(bytes=chance.randbytes(16)), UUID),
            *(self.decimal() for _ in range(2)),
            *(self.temporal() for _ in range(4)),
        ]
        return chance.choice(kinds)

    def any(self, depth: int) -> Kind:
        """Half of them may be null."""
        chance = self.chance
        nested = [self.array, self.map, self.record] if depth and chance.random() < 0.4 else []
        kind = chance.choice(nested)(depth - 1) if nested else self.scalar()
        if chance.random() < 0.5:
            return kind
        return kind._replace(
            schema=chance.sample(["null", kind.schema], 2),
            draw=lambda: None if chance.random() < 0.3 else kind.draw(),
            parse=lambda value: None if value is None else kind.parse(value),
        )

    def array(self, depth: int) -> Kind:
        item = self.any(depth)
        return Kind(
            {"type": "array", "items": item.schema},
            lambda: [item.draw() for _ in range(self.chance.randrange(4))],
            lambda items: list(map(item.parse, items)),
        )

    def map(self, depth: int) -> Kind:
        item = self.any(depth)
        return Kind(
            {"type": "map", "values": item.schema},
            lambda: {self.text(): item.draw() for _ in range(self.chance.randrange(4))},
            lambda members: {name: item.parse(value) for name, value in members.items()},
        )

    def record(self, depth: int) -> Kind:
        return self.holding({f"f{n}": self.any(depth) for n in range(self.chance.randint(1, 4))})

    def holding(self, fields: dict[str, Kind]) -> Kind:
        return Kind(
            record(next(self._names), **{name: kind.schema for name, kind in fields.items()}),
            lambda: {name: kind.draw() for name, kind in fields.items()},
            lambda members: {name: fields[name].parse(value) for name, value in members.items()},
        )


def test_random_records_reach_iceberg_avro_and_json_as_they_were_written(
    tenon: Tenon, kafka: Cluster, lake: Lake, serde: Serde
) -> None:
    kinds = Kinds(SEED)
    fields = {"id": Kind("long", int, int)} | {f"f{n}": kinds.any(DEPTH) for n in range(FIELDS)}
    kind = kinds.holding(fields)
    serde.fill(kafka.stream, kind.schema, (kind.draw() | {"id": n} for n in range(ROWS)))
    bodies = (io.BytesIO((message.value or b"")[5:]) for message in kafka.stream.read())
    schema = fastavro.parse_schema(kind.schema)
    expected = [fastavro.schemaless_reader(body, schema) for body in bodies]

    avro, documents = (kafka.topic(name).create() for name in ("avro", "json"))
    sinks = {
        kafka.name: lake.sink,
        avro.name: kafka.sink | serde.options(),
        documents.name: kafka.sink,
    }
    specs = (
        kafka.pipeline(kafka.route(target=name), sink=sink, **serde.options()) | {"pipeline": name}
        for name, sink in sinks.items()
    )
    side_by_side(tenon, *specs)
    landed = lake.appended(kafka.name)
    found = {
        "Iceberg": by_id(landed.to_pylist(maps_as_pydicts="strict")),
        "Avro": serde.read(avro),
        "JSON": list(map(kind.parse, documents.values())),
    }
    for to, rows in found.items():
        for row, written in zip(rows, expected, strict=True):
            assert row == written, f"in {to}, with the seed {SEED}"
