"""Ties a recorded database position to today's server, which has another log.

The test builds the tables again, and asks the server where its log ends. That replaces the
recorded coordinates, and in Postgres the numbers that the server gave to the table. All else stays
as it was recorded. Each recording checks that, on its own server, the replacement changes nothing.
"""

from following.network import Source
from support.database import Database
from support.postgres import PgDatabase

from .recording import Position, Rebase

ORIGIN = """
SELECT attrelid::int8, listing.oid::int8, a.xmin::text::int8, relfilenode::int8
FROM pg_attribute a
JOIN pg_class c ON c.oid = attrelid
JOIN pg_publication_rel listing ON prrelid = attrelid
WHERE attrelid = %s::regclass AND attname = %s
"""


def keep_the_log(source: Source) -> None:
    """In Postgres that takes a slot. It stays behind the position, as it does after a crash."""
    if isinstance(source, PgDatabase):
        source.query("SELECT pg_create_logical_replication_slot(%s, 'pgoutput')", [source.slot])


def assert_at_the_end_of_the_log(source: Source, position: Position) -> None:
    rebased = at_the_end_of_the_log(source)(position)
    if isinstance(source, PgDatabase):
        # Its log also grows without a write.
        lsn = position["log"]["postgresLsn"]
        [(recorded,)] = source.query("SELECT %s::pg_lsn - '0/0'", [lsn])
        assert source.slots[source.slot] <= recorded <= source.lsn
        rebased["log"]["postgresLsn"] = lsn
    assert rebased == position


def at_the_end_of_the_log(source: Source) -> Rebase:
    return _in_postgres(source) if isinstance(source, PgDatabase) else _in_mysql(source)


def _in_mysql(db: Database) -> Rebase:
    [(server,)] = db.query("SELECT @@server_id" if db.is_mariadb else "SELECT @@server_uuid")
    file, offset, *_ = db.query("SHOW BINARY LOGS")[-1]
    now = {
        "mysqlGtids": db.gtids,
        "mariadbGtids": db.gtids,
        "mysqlFile": {"server": server, "file": file, "offset": offset},
    }

    def rebase(position: Position) -> Position:
        if "log" not in position:
            return position
        [(kind, recorded)] = position["log"].items()
        return position | {
            "log": {kind: recorded | now[kind] if kind == "mysqlFile" else now[kind]}
        }

    return rebase


def _in_postgres(pg: PgDatabase) -> Rebase:
    [(lsn,)] = pg.query("SELECT pg_current_wal_lsn()::text")

    def with_origin(table: str, column: Position) -> Position:
        [(oid, listing, version, storage)] = pg.query(ORIGIN, [table, column["name"]])
        numbers = {"table": [oid, listing], "version": version, "storage": storage}
        return column | {"origin": column["origin"] | numbers}

    def rebase(position: Position) -> Position:
        if "log" not in position:
            return position
        schema = [with_origin(position["table"], column) for column in position["schema"]]
        return position | {"log": position["log"] | {"postgresLsn": lsn}, "schema": schema}

    return rebase
