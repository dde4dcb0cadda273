"""However a statement is spelled, Tenon ends up with the columns that the server has.

Each entry changes a table `$t (id, a, b)` of its own. Semicolons end statements, and an entry that
starts with `+` is the clauses of an `ALTER TABLE`.
"""

from support.database import MARIADB, NO_GTIDS, Database, on, quoted
from support.lake import Lake
from support.process import Tenon
from support.rows import by_id

EVERYWHERE = [
    "alter\ttable\n`$db` . `$t`\r\nadd column(c int,d int)",
    "USE mysql; ALTER TABLE $db.$t ADD c INT",
    "/* DROP TABLE $t */ ALTER /* a */ TABLE $t -- DROP a\n ADD c INT # , DROP b\n FIRST",
    "/*!50100 ALTER TABLE $t ADD c INT */ /*!50100 , ADD d INT */ /*!99999 , DROP a */",
    'SET sql_mode = ANSI_QUOTES; ALTER TABLE "$t" ADD "c ""d" INT AFTER "id"',
    r"SET sql_mode = NO_BACKSLASH_ESCAPES; ALTER TABLE $t ADD c INT COMMENT '\', DROP a",
    "SET sql_mode = REAL_AS_FLOAT; ALTER TABLE $t ADD c REAL",
    r"""+ADD c VARCHAR(20) DEFAULT 'it''s, \' DROP a' COMMENT "), DROP b" AFTER a""",
    "+ADD `add` INT, ADD `first` INT AFTER `add`, ADD `a``b` INT, ADD comment INT, ADD 1st INT",
    "+ADD COLUMN été INT, ADD after INT AFTER id, ADD $x INT",
    "+DROP COLUMN A, CHANGE COLUMN B c VARCHAR(20) AFTER ID",
    "+CHANGE a A INT",
    "+CHANGE a b INT, CHANGE b a VARCHAR(20)",
    "+ADD c INT FIRST, ADD d INT AFTER c, MODIFY COLUMN b VARCHAR(20) AFTER d",
    "+CHANGE a c INT, ADD d INT AFTER c",
    "+ADD c INTEGER(3) UNSIGNED ZEROFILL, ADD d INT8, ADD e MIDDLEINT, ADD f BOOL, ADD g INT1",
    "+ADD c NUMERIC, ADD d DEC(7), ADD e FIXED(7, 2), ADD f DOUBLE PRECISION, ADD g FLOAT(30)",
    "+ADD c REAL, ADD d FLOAT(7, 2), ADD e FLOAT4, ADD f FLOAT8, ADD g SERIAL",
    "+ADD c NATIONAL VARCHAR(9), ADD d NCHAR(9), ADD e CHARACTER VARYING(9), ADD f CHAR(2) BINARY",
    "+ADD c LONG VARCHAR, ADD d LONG VARBINARY, ADD e TEXT(70), ADD f BLOB(70000), ADD g LONG",
    "+ADD c CHAR(3) BYTE, ADD d CHAR(3) ASCII, ADD e CHAR(3) UNICODE, ADD f TEXT CHARSET binary",
    "+ADD c VARCHAR(200) COLLATE latin1_bin, ADD d VARCHAR(200) CHARACTER SET 'utf8'",
    "+DEFAULT CHARSET = latin1; ALTER TABLE $t ADD c VARCHAR(200)",
    "+ADD c VARCHAR(200), CHARACTER SET utf16",
    "+CONVERT TO CHARACTER SET utf16 COLLATE utf16_bin",
    "+ADD c TEXT CHARSET latin1; ALTER TABLE $t CONVERT TO CHARACTER SET utf8mb4",
    r"""+ADD c ENUM('x ', "y,", 'z\'', 'A', 'é', 'v', 'w', 'u', 't', 's'), ADD d JSON""",
    "+ADD c INT DEFAULT (1 + (2)) CHECK (c IN (c, 2)), ADD d INT DEFAULT -1 INVISIBLE",
    "+ADD c INT GENERATED ALWAYS AS (IF(a > 1, a, 0)) STORED COMMENT 'x' AFTER id",
    "+ADD c DATETIME(3) DEFAULT CURRENT_TIMESTAMP(3) ON UPDATE CURRENT_TIMESTAMP(3)",
    "+ADD c INT UNIQUE KEY, ADD KEY k (b(3) DESC, a) USING BTREE, ADD FULLTEXT (b)",
    "+ADD c INT, ALGORITHM = COPY, LOCK = SHARED, AUTO_INCREMENT = 5 STATS_PERSISTENT = 1",
    "+ADD c INT AFTER id, ALGORITHM INSTANT",
    "+ADD INDEX k (a); ALTER TABLE $t RENAME INDEX k TO a; ALTER TABLE $t DROP KEY a",
    "+ADD CONSTRAINT f$t FOREIGN KEY (a) REFERENCES parent (id); "
    "ALTER TABLE $t DROP FOREIGN KEY f$t",
    "+ALTER COLUMN a SET DEFAULT 1, ALTER b DROP DEFAULT, FORCE",
    "+DISABLE KEYS; ALTER TABLE $t ENABLE KEYS; ALTER TABLE $t ORDER BY a, b; OPTIMIZE TABLE $t",
    "+ADD c INT PARTITION BY HASH (id) PARTITIONS 3; ALTER TABLE $t COALESCE PARTITION 1; "
    "ALTER TABLE $t REMOVE PARTITIONING",
    "CREATE UNIQUE INDEX k ON $t (a); DROP INDEX k ON $t; CREATE TABLE IF NOT EXISTS $t (z INT)",
    "CREATE TEMPORARY TABLE $t (z INT); ALTER TABLE $t ADD y INT; DROP TABLE $t",
    "CREATE PROCEDURE p$t() ALTER TABLE $t ADD c INT; CALL p$t()",
    "PREPARE s FROM 'ALTER TABLE $t DROP a'; EXECUTE s",
]
IN_MYSQL = [
    "+ALTER COLUMN a SET INVISIBLE",
    "+ADD INDEX k ((a + 1)); ALTER TABLE $t ADD c INT; ALTER TABLE $t ALTER INDEX k INVISIBLE",
    "+ADD c INT COLUMN_FORMAT FIXED STORAGE DISK, ADD CONSTRAINT k$t CHECK (a > 0) NOT ENFORCED",
    "+ADD c VARCHAR(9) DEFAULT _latin1 'x' COLLATE utf8mb4_0900_as_cs, ADD d BLOB DEFAULT (0x1F)",
]
IN_MARIADB = [
    "ALTER ONLINE TABLE IF EXISTS $t WAIT 5 ADD c INT",
    "+NOWAIT ADD COLUMN IF NOT EXISTS a TEXT, ADD IF NOT EXISTS c INT, DROP IF EXISTS z",
    "+CHANGE IF EXISTS z y INT, MODIFY IF EXISTS a BIGINT, DROP INDEX IF EXISTS k",
    "+ADD c INT AS (a + 1) PERSISTENT, ADD d VARCHAR(200) COMPRESSED = zlib",
    "SET STATEMENT lock_wait_timeout = 5 FOR ALTER TABLE $t DROP a",
    "ALTER TABLE $t ADD c INT /*M!100100 , DROP a */ /*M!999999 , DROP b */",
]
WRITABLE = "COALESCE(generation_expression, '') = '' AND data_type <> 'datetime'"


def insert(db: Database, table: str, key: int) -> None:
    """A row with another number in each column, so that columns cannot be mistaken."""
    columns = [name for name in db.columns(table, WRITABLE) if name != "id"]
    values = "".join(f", {quoted(name)} = '{key + n}'" for n, name in enumerate(columns))
    db.run(f"INSERT INTO {table} SET id = {key}{values}")


@on(NO_GTIDS, MARIADB)
def test_every_spelling_is_followed(tenon: Tenon, db: Database, lake: Lake) -> None:
    spellings = EVERYWHERE + (IN_MARIADB if db.is_mariadb else IN_MYSQL)
    tables = {f"t{number}": spelling for number, spelling in enumerate(spellings)}
    db.create("parent", "id INT PRIMARY KEY", (1,))
    for table in tables:
        db.create(table, "id INT PRIMARY KEY, a INT, b VARCHAR(20)", (1, 1, "é"))
    spec = db.pipeline(lake.sink, *map(db.table, tables))
    tenon.once(spec)
    for table, spelling in tables.items():
        script = f"ALTER TABLE $t {spelling[1:]}" if spelling[0] == "+" else spelling
        db.run(*script.replace("$db", db.name).replace("$t", table).split("; "))
        db.reconnect()
        insert(db, table, 2)
    tenon.once(spec)
    # These rows come by the log even where the change caused a copy.
    for table in tables:
        insert(db, table, 5)
    tenon.once(spec)
    for table, spelling in tables.items():
        assert by_id(lake.records(table)) == by_id(db.records(table)), spelling


@on(NO_GTIDS, MARIADB)
def test_a_statement_is_read_in_the_character_set_of_its_session(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    db.create_parcels()
    spec = db.pipeline(lake.sink, db.table("parcel"))
    tenon.once(spec)
    for name, column in (("latin1", "été"), ("sjis", "表示")):
        with db.server.connect(db.name) as connection, connection.cursor() as cursor:
            connection.set_character_set(name)
            cursor.execute(f"ALTER TABLE parcel ADD `{column}` ENUM('{column}')")
    db.insert("parcel", (1, 7, 1, 1))
    tenon.once(spec)
    lake.assert_rows("parcel", [("été", "表示")], "été", "表示")
