"""Records the logs that the parsers' mutation tests start from: `python scripts/log_samples.py`."""

from pathlib import Path

from testbed import MariaDb, MySql, Postgres, unwind_on_sigterm

CONNECTORS = Path(__file__).parent.parent / "crates/connectors"
BINLOGS = CONNECTORS / "mysql/src/binlog/samples"
PGOUTPUT = CONNECTORS / "postgres/src/log/sample.bin"

ROW = """(1, -5, 1.5, 1e40, 2.5, '2031-03-04', '-10:00:00.25', '2031-03-04 09:00:00.5', NOW(), 2033,
    b'101', 'b', 'x,y', 'é', 'é', REPEAT('ab', 20), X'C0DE', POINT(1, 2),
    JSON_OBJECT('a', JSON_ARRAY(1, 2.5, 'long enough to be changed in place', NULL),
    'b c', JSON_OBJECT('d', DATE '2031-03-04', 'e', 70000)))"""
CHANGES = [
    f"INSERT INTO t VALUES {ROW}",
    """UPDATE t SET j = JSON_REMOVE(JSON_SET(j, '$.a[2]', 'x', '$."b c".e', 1), '$.a[0]')""",
    "UPDATE t SET id = 2",
    "ALTER TABLE t ADD q SET('a''b') NOT NULL AFTER id, CHANGE m n BIGINT, DROP y",
    "DELETE FROM t",
    "CREATE TABLE s LIKE t",
    "RENAME TABLE t TO old, s TO t",
    "TRUNCATE t",
]
POSTGRES_CHANGES = r"""
CREATE TABLE t (id int PRIMARY KEY, n numeric(9,2), at timestamptz, b bytea, a text[], u uuid);
ALTER TABLE t REPLICA IDENTITY FULL;
CREATE PUBLICATION p FOR TABLE t;
SELECT FROM pg_create_logical_replication_slot('s', 'pgoutput');
INSERT INTO t VALUES (1, 1.5, '0044-03-15 12:00:00.5+00 BC', '\xc0de', '{a,"b \"c",NULL}',
    gen_random_uuid());
UPDATE t SET id = 2, n = 'NaN';
ALTER TABLE t ADD q date, DROP b;
DELETE FROM t;
TRUNCATE t;
SELECT encode(int4send(length(data)) || data, 'hex') FROM pg_logical_slot_get_binary_changes(
    's', NULL, NULL, 'proto_version', '1', 'publication_names', 'p');
"""


def record_binlog(server: MySql, name: str, *settings: str) -> None:
    with server, server.connect() as connection, connection.cursor() as cursor:
        table = (BINLOGS / "table.sql").read_text()
        # Without checksums, damage reaches the decoders.
        start = ["CREATE DATABASE d", "USE d", f"CREATE TABLE t {table}", *settings]
        for statement in [*start, "SET GLOBAL binlog_checksum = NONE", *CHANGES]:
            cursor.execute(statement)
        cursor.execute("SHOW BINARY LOGS")
        log = server.folder / "data" / cursor.fetchall()[-1][0]
        (BINLOGS / name).write_bytes(log.read_bytes()[4:])


def main() -> None:
    unwind_on_sigterm()
    record_binlog(MySql(), "mysql.bin", "SET binlog_row_value_options = PARTIAL_JSON")
    record_binlog(MySql(), "mysql-compressed.bin", "SET binlog_transaction_compression = ON")
    record_binlog(MariaDb(), "mariadb.bin")
    compression = "SET GLOBAL log_bin_compress = ON, GLOBAL log_bin_compress_min_len = 10"
    record_binlog(MariaDb(), "mariadb-compressed.bin", compression)
    with Postgres() as postgres:
        PGOUTPUT.write_bytes(bytes.fromhex(postgres.execute(POSTGRES_CHANGES)))


if __name__ == "__main__":
    main()
