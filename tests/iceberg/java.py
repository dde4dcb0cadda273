"""Reads and changes a lake's tables with Iceberg's own Java library."""

from collections.abc import Callable
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any
from uuid import UUID

from support.lake import Lake
from support.rows import Record, Row, ordered, pick
from testbed import IcebergEngine, RestCatalog

PARSERS: dict[str, Callable[[str], object]] = {
    "boolean": lambda text: text == "true",
    "int": int,
    "long": int,
    "float": float,
    "double": float,
    "decimal": Decimal,
    "date": date.fromisoformat,
    "time": time.fromisoformat,
    "timestamp": datetime.fromisoformat,
    "timestamptz": datetime.fromisoformat,
    "string": str,
    "uuid": UUID,
    "binary": bytes.fromhex,
}


def as_is(value: object) -> object:
    return value


def literal(value: object) -> object:
    """As Iceberg writes a single value in JSON."""
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, bytes):
        return value.hex()
    return str(value) if isinstance(value, UUID) else value


class Java:
    """`server` is the lake's REST catalog, if it has one. `where` maps columns to their values."""

    def __init__(self, engine: IcebergEngine, lake: Lake, server: RestCatalog | None) -> None:
        self._engine = engine
        self._lake = lake
        self._catalog = {"io-impl": "LocalFileIO"}
        if server is None:
            self._catalog |= {
                "type": "jdbc",
                "uri": f"jdbc:sqlite:{lake.sink['uri']}/catalog.db",
                "warehouse": lake.sink["uri"],
                "jdbc.init-catalog-tables": "false",
            }
            return
        self._catalog |= server.pyiceberg_properties
        self._catalog |= {"type": "rest", "rest-metrics-reporting-enabled": "false"}
        if server.s3:
            self._catalog["io-impl"] = "org.apache.iceberg.aws.s3.S3FileIO"
            self._catalog["client.region"] = server.s3.region

    def do(self, action: str, table: str = "parcel", **arguments: Any) -> Any:
        where = {name: literal(value) for name, value in arguments.pop("where", {}).items()}
        name = f"{self._lake.namespace}.{table}"
        return self._engine.call(self._catalog, name, action, where=where, **arguments)

    def append(self, *rows: Row, **arguments: Any) -> None:
        """Columns past the end of a row are null."""
        names = self._lake.table("parcel").schema().column_names
        self.do("append", rows=[dict(zip(names, row, strict=False)) for row in rows], **arguments)

    def records(self, table: str = "parcel", **arguments: Any) -> list[Record]:
        """Values of a type that Tenon lacks stay text, or lists and objects of that."""
        answer = self.do("read", table, **arguments)
        parsers = {name: PARSERS.get(kind.split("(")[0], as_is) for name, kind in answer["columns"]}
        return [
            {
                name: None if text is None else parse(text)
                for (name, parse), text in zip(parsers.items(), row, strict=True)
            }
            for row in answer["rows"]
        ]

    def rows(self, table: str = "parcel", *columns: str, **arguments: Any) -> list[Row]:
        records = self.records(table, **arguments)
        return ordered(pick(records, *columns) if columns else (tuple(r.values()) for r in records))

    def assert_all_read(self, expected: list[Row], *columns: str, table: str = "parcel") -> None:
        """Java, pyiceberg and DuckDB must find exactly these rows."""
        assert self.rows(table, *columns) == ordered(expected), "in Java"
        self._lake.assert_rows(table, expected, *columns)

    def partitions(self, table: str = "parcel") -> set[str]:
        """Those with rows, each of which must be where Java's transforms put it."""
        pairs = self.do("partitions", table)
        assert [stored for stored, _ in pairs] == [computed for _, computed in pairs]
        return {stored for stored, _ in pairs}
