"""Messages as Kafka Connect's JSON converter and Debezium write them."""

import hashlib
import json
from base64 import b64encode
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Any, NamedTuple
from uuid import UUID

from support.process import Tenon
from support.rows import Record, read_file
from support.specs import Spec

Change = tuple[Record, Record | None]
"""A message's key and value."""

SET_ASIDE = {"deadLetter": {"uri": "rejected.jsonl"}}


def dead_letters(tenon: Tenon) -> list[Record]:
    path = tenon.folder / SET_ASIDE["deadLetter"]["uri"]
    return read_file(path) if path.exists() else []


def set_aside(tenon: Tenon) -> list[str]:
    """The places of the dead letters."""
    return sorted(letter["position"] for letter in dead_letters(tenon))


def kind(name: str, logical: str | None = None, **more: object) -> Record:
    named = {"name": logical, "version": 1} if logical else {}
    return {"type": name, "optional": True, **named, **more}


def struct(fields: dict[str, Record], logical: str | None = None) -> Record:
    members = [schema | {"field": name} for name, schema in fields.items()]
    return kind("struct", logical, fields=members)


def decimal(precision: int, scale: int) -> Record:
    parameters = {"scale": str(scale), "connect.decimal.precision": str(precision)}
    return kind("bytes", "org.apache.kafka.connect.data.Decimal", parameters=parameters)


def unscaled(number: int) -> str:
    return b64encode(number.to_bytes(number.bit_length() // 8 + 1, signed=True)).decode()


def wrapped(schema: Record, payload: object) -> Record:
    return {"schema": schema, "payload": payload}


INT, LONG, TEXT, BYTES = kind("int32"), kind("int64"), kind("string"), kind("bytes")
DAYS = kind("int32", "io.debezium.time.Date")
MICROS = kind("int64", "io.debezium.time.MicroTimestamp")
UUID_TEXT = kind("string", "io.debezium.data.Uuid")


@dataclass(frozen=True)
class Captured:
    """A table that Debezium captures. Unless it is `described`, messages have no `schema`."""

    fields: dict[str, Record]
    key: tuple[str, ...] = ("id",)
    db: str = "shop"
    schema: str = "public"
    table: str = "parcel"
    described: bool = True

    def altered(self, **fields: Record) -> "Captured":
        return replace(self, fields=self.fields | fields)

    def key_of(self, row: Record) -> Record:
        key = {name: row[name] for name in self.key}
        schema = struct({name: self.fields[name] for name in self.key}, self._name("Key"))
        return wrapped(schema | {"optional": False}, key) if self.described else key

    def envelope(self, op: str, before: Record | None, after: Record | None) -> Record:
        origin = {"db": self.db, "schema": self.schema, "table": self.table}
        source = {"connector": "postgresql", "name": "cdc", "ts_ms": 1930381200000} | origin
        payload = {"before": before, "after": after, "source": source, "op": op}
        payload["ts_ms"] = 1930381200456
        row = struct(self.fields, self._name("Value"))
        about = {name: LONG if name == "ts_ms" else TEXT for name in source}
        parts = {
            "before": row,
            "after": row,
            "source": struct(about, "io.debezium.connector.postgresql.Source"),
            "op": TEXT | {"optional": False},
            "ts_ms": LONG,
        }
        schema = struct(parts, self._name("Envelope")) | {"optional": False}
        return wrapped(schema, payload) if self.described else payload

    def insert(self, op: str = "c", /, **row: object) -> Change:
        return self.key_of(row), self.envelope(op, None, row)

    def update(self, before: Record | None = None, /, **row: object) -> Change:
        return self.key_of(row), self.envelope("u", before, row)

    def delete(self, **row: object) -> Change:
        return self.key_of(row), self.envelope("d", row, None)

    def tombstone(self, **row: object) -> Change:
        return self.key_of(row), None

    def plain(self, **row: object) -> Change:
        """With no envelope, as from another connector, or flattened."""
        schema = struct(self.fields, self._name("Value")) | {"optional": False}
        return self.key_of(row), wrapped(schema, row) if self.described else row

    def _name(self, part: str) -> str:
        return f"cdc.{self.schema}.{self.table}.{part}"


PARCELS = Captured({"id": LONG, "depot_id": LONG})
DEPOTS = Captured({"id": LONG, "zone": TEXT}, table="depot")


class Sample(NamedTuple):
    schema: Any
    written: Any
    type: str
    value: Any


DAY, DAY_COUNT = date(2031, 3, 4), 22342
MOMENT, MOMENT_MICROS = datetime(2031, 3, 4, 9, 0, 30, 123456), 1930381230123456
WHOLE_MILLIS = MOMENT.replace(microsecond=123000)
SOME_UUID = UUID("5b1c7a0e-8f43-4d6a-9c21-0e7d3a64b9f2")

SAMPLES = {
    "id": Sample(LONG, 2**53 + 1, "long", 2**53 + 1),
    "small": Sample(kind("int16"), -7, "int", -7),
    "flag": Sample(kind("boolean"), True, "boolean", True),
    "single": Sample(kind("float"), 1.5, "float", 1.5),
    "ratio": Sample(kind("double"), 0.25, "double", 0.25),
    "note": Sample(TEXT, "B88=", "string", "B88="),
    "photo": Sample(BYTES, "AP8=", "binary", b"\x00\xff"),
    "price": Sample(decimal(12, 2), "B88=", "decimal(12,2)", Decimal("19.99")),
    # Its base64 looks like a number.
    "refund": Sample(decimal(12, 2), "1234", "decimal(12,2)", Decimal("-26588.24")),
    "wide": Sample(decimal(50, 2), unscaled(10**45 + 1), "string", f"{10**43}.01"),
    "loose": Sample(
        struct({"scale": INT, "value": BYTES}, "io.debezium.data.VariableScaleDecimal"),
        {"scale": 3, "value": unscaled(-12345)},
        "string",
        "-12.345",
    ),
    "due": Sample(DAYS, DAY_COUNT, "date", DAY),
    "born": Sample(
        kind("int32", "org.apache.kafka.connect.data.Date"), -1, "date", date(1969, 12, 31)
    ),
    "opens": Sample(
        kind("int64", "io.debezium.time.MicroTime"), 32430123456, "time", MOMENT.time()
    ),
    "closes": Sample(kind("int32", "io.debezium.time.Time"), 61200000, "time", time(17)),
    "packed": Sample(
        kind("int64", "io.debezium.time.Timestamp"),
        MOMENT_MICROS // 1000,
        "timestamp",
        WHOLE_MILLIS,
    ),
    "sent": Sample(MICROS, MOMENT_MICROS, "timestamp", MOMENT),
    "scanned": Sample(
        kind("int64", "io.debezium.time.NanoTimestamp"), MOMENT_MICROS * 1000, "timestamp", MOMENT
    ),
    "paid": Sample(
        kind("string", "io.debezium.time.ZonedTimestamp"),
        "2031-03-04T09:00:30.123456Z",
        "timestamptz",
        MOMENT.replace(tzinfo=UTC),
    ),
    "token": Sample(UUID_TEXT, str(SOME_UUID), "uuid", SOME_UUID),
    "extra": Sample(kind("string", "io.debezium.data.Json"), '{"a": 1}', "string", '{"a": 1}'),
    "stops": Sample(kind("array", items=INT), [1, None], "list<int>", [1, None]),
    "fees": Sample(
        kind("array", items=decimal(5, 2)), ["B88="], "list<decimal(5,2)>", [Decimal("19.99")]
    ),
}
TYPED = Captured({name: sample.schema for name, sample in SAMPLES.items()})
WRITTEN = {name: sample.written for name, sample in SAMPLES.items()}
TYPES = {name: sample.type for name, sample in SAMPLES.items()}
VALUES = {name: sample.value for name, sample in SAMPLES.items()}
AS_JSON = {
    "price": Decimal("19.99"),
    "refund": Decimal("-26588.24"),
    "due": "2031-03-04",
    "sent": "2031-03-04T09:00:30.123456",
    "note": "B88=",
    "photo": "AP8=",
    "fees": [Decimal("19.99")],
}
"""Some of `VALUES`, in JSON output."""

AGREEING: Spec = {
    "price": "decimal(20,4)",
    "refund": "decimal(12,2)",
    "due": "date",
    "born": {"type": "date", "format": "epochDays"},
    "packed": "timestamp",
    "sent": {"type": "timestamp", "format": "epochMicros"},
    "count": {"type": "long", "from": "sent"},
}
AGREED = tuple(VALUES.get(name, MOMENT_MICROS) for name in AGREEING)
CONTRADICTING: dict[str, Spec] = {
    "text for a decimal": {"price": "string"},
    "bytes for a decimal": {"refund": "binary"},
    "text for days": {"due": "string"},
    "text for microseconds": {"sent": "string"},
    "another unit": {"packed": {"type": "timestamp", "format": "epochMicros"}},
    "another unit of a date": {"born": {"type": "date", "format": "epochMillis"}},
    "a date for a timestamp": {"scanned": "date"},
}

UNAVAILABLE = "__debezium_unavailable_value"
_IN_BASE64 = b64encode(UNAVAILABLE.encode()).decode()
_AS_UUID = UUID(bytes=hashlib.md5(UNAVAILABLE.encode()).digest(), version=3)
_AS_MAP = {UNAVAILABLE: UNAVAILABLE}
TOASTED: dict[str, tuple[Record, object, object]] = {
    "body": (TEXT, "long", UNAVAILABLE),
    "photo": (BYTES, "AP8=", _IN_BASE64),
    "words": (kind("array", items=TEXT), ["a", "b"], [UNAVAILABLE]),
    "numbers": (kind("array", items=INT), [1, 2], list(UNAVAILABLE.encode())),
    "longs": (kind("array", items=LONG), [3], list(UNAVAILABLE.encode())),
    "days": (kind("array", items=DAYS), [DAY_COUNT], list(UNAVAILABLE.encode())),
    "photos": (kind("array", items=BYTES), ["AP8="], [_IN_BASE64]),
    "tokens": (kind("array", items=UUID_TEXT), [str(SOME_UUID)], [str(_AS_UUID)]),
    "hstore": (
        kind("string", "io.debezium.data.Json"),
        '{"a":"b"}',
        json.dumps(_AS_MAP, separators=(",", ":")),
    ),
    "mapped": (kind("map", keys=TEXT, values=TEXT), {"a": "b"}, _AS_MAP),
}
"""A column's schema, a value, and what stands for a large value that an update left alone."""
LARGE = PARCELS.altered(**{name: schema for name, (schema, _, _) in TOASTED.items()})
WHOLE = {name: value for name, (_, value, _) in TOASTED.items()}
LEFT_OUT = {name: placeholder for name, (_, _, placeholder) in TOASTED.items()}
