"""Asks the database, on a connection of its own with the settings that any client gets."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import psycopg
import pyarrow
import pymysql
from pymysql.constants import FIELD_TYPE

from differential.dice import Dice
from support.postgres import PgDatabase
from support.rows import Record

from . import values
from .forms import TO_DECIMAL
from .queries import Query
from .tables import Source

POSTGRES_FAMILIES = {
    **dict.fromkeys((20, 21, 23, 1700), "number"),
    **dict.fromkeys((1082, 1114, 1184), "moment"),
    **{16: "boolean", 17: "bytea", 700: "single", 701: "double"},
    **{1042: "padded", 1083: "time", 2950: "uuid"},
    **dict.fromkeys((1005, 1007, 1016), "integers"),
}
MYSQL_FAMILIES = {
    getattr(FIELD_TYPE, name): family
    for family, names in {
        "number": "TINY SHORT INT24 LONG LONGLONG NEWDECIMAL YEAR",
        "moment": "DATE DATETIME TIMESTAMP",
        "time": "TIME",
        "double": "DOUBLE",
        "six digits": "FLOAT",
    }.items()
    for name in names.split()
}
POSTGRES_ZONES = ("UTC", "America/New_York", "Europe/Dublin", "Asia/Kolkata")
MYSQL_ZONES = ("+00:00", "+05:30", "-08:00")
MYSQL_ROW_ERRORS = (1690, 3140, 3141, 3146)
"""Out of range, and bad JSON."""


class Rejected(Exception):
    """The server does not take the query at all."""


class Failed(Exception):
    """It fails on some row."""


@dataclass
class Answer:
    families: dict[str, str] = field(default_factory=dict)
    rows: dict[int, Record] = field(default_factory=dict)
    failures: dict[int, str] = field(default_factory=dict)


class Oracle:
    """Gives the server a random time zone, too."""

    def __init__(self, source: Source, dice: Dice) -> None:
        self._offset = 0
        if isinstance(source, PgDatabase):
            self.zone = dice.choice(POSTGRES_ZONES)
            source.run(f"ALTER DATABASE {source.name} SET timezone = '{self.zone}'")
            self._connection = source.server.connect(source.name)
            self._connection.execute("SET intervalstyle = iso_8601; SET jit = off")
        else:
            self.zone = dice.choice(MYSQL_ZONES)
            self._offset = values.micros(self.zone.lstrip("+"))
            source.set_global("time_zone", self.zone)
            self._connection = source.server.connect(source.name)
            self._connection.decoders = {}
            # MariaDB's cache gives one answer for all texts that a collation takes as equal.
            self._ask("SET /*M! optimizer_switch = 'subquery_cache=off', */ @unused = 0")

    def close(self) -> None:
        self._connection.close()

    def vet(self, query: Query) -> None:
        """A constant that fails is the query's fault, and no row's."""
        try:
            self._ask(f"EXPLAIN {query.sql}")
        except Failed as error:
            raise Rejected(str(error)) from error

    def answer(self, query: Query, keys: Sequence[int] | None = None) -> Answer:
        """For these rows of the stream, or all. If the query fails, asks for each row by itself."""
        answer = Answer()
        try:
            self._add(answer, query, query.sql if keys is None else query.for_keys(keys))
        except Failed:
            for key in query.stream.rows if keys is None else keys:
                try:
                    self._add(answer, query, query.for_keys([key]))
                except Failed as error:
                    answer.failures[key] = str(error)
        return answer

    def depends_on_plan(self, query: Query) -> bool:
        """Whether the order of evaluation may decide which rows fail, or a NaN does."""
        try:
            for probe in query.probes:
                _, rows = self._ask(probe)
                if TO_DECIMAL in probe and ["NaN"] in rows:
                    return True
        except (Failed, Rejected):
            return True
        return False

    def comparable(self, table: pyarrow.Table, families: dict[str, str]) -> list[Record]:
        """Tenon's rows, in the form of the server's."""
        columns = {
            name: [values.from_tenon(families.get(name, ""), v, self._offset) for v in plain]
            for name, plain in zip(table.column_names, map(values.plain, table), strict=True)
        }
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def _add(self, answer: Answer, query: Query, sql: str) -> None:
        families, rows = self._ask(sql)
        if len(dict(families)) < len(families):
            raise Rejected("two columns have one name")
        answer.families = dict(families)
        for row in rows:
            pairs = zip(families, row, strict=True)
            record = {name: values.from_server(family, text) for (name, family), text in pairs}
            assert record[query.key] not in answer.rows, f"a join multiplies rows:\n{sql}"
            answer.rows[int(record[query.key])] = record

    def _ask(self, sql: str) -> tuple[list[tuple[str, str]], Sequence[Sequence[str | None]]]:
        """The columns' names and families, and the rows as text."""
        try:
            with self._connection.cursor() as cursor:
                cursor.execute(sql)
                if isinstance(cursor, psycopg.Cursor):
                    known, rows = POSTGRES_FAMILIES, _texts(cursor.pgresult)
                else:
                    bags = {FIELD_TYPE.JSON: "bag"} if "JSON_ARRAYAGG" in sql else {}
                    known, rows = MYSQL_FAMILIES | bags, cursor.fetchall()
                return [
                    (each[0], known.get(each[1], "")) for each in cursor.description or ()
                ], rows
        except psycopg.Error as error:
            if not error.sqlstate:
                raise
            kind = Failed if error.sqlstate.startswith("22") else Rejected
            raise kind(error.diag.message_primary) from error
        except pymysql.Error as error:
            if not self._connection.open:
                raise
            raise (Failed if error.args[0] in MYSQL_ROW_ERRORS else Rejected)(error) from error
        except UnicodeDecodeError as error:
            raise Rejected("the server's answer is not UTF-8") from error


def _texts(result: psycopg.pq.abc.PGresult) -> list[list[str | None]]:
    rows = ([result.get_value(r, c) for c in range(result.nfields)] for r in range(result.ntuples))
    return [[None if cell is None else cell.decode() for cell in row] for row in rows]
