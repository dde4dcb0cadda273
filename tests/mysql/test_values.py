"""A MySQL value is the same whether it comes by the first copy, the log or a reference query."""

from itertools import chain

import pytest

from support.database import MARIADB, MYSQL, NO_GTIDS, Database, on, quoted
from support.lake import Lake
from support.mirror import assert_mirrors
from support.process import FAILED, REFUSED, Tenon
from support.rows import by_id
from support.specs import step

from .columns import AS_SELECTED, FAMILIES, MARIADB_ONLY, MYSQL_ONLY


@pytest.mark.parametrize(
    ("db", "row_metadata"),
    [(MYSQL, "FULL"), (NO_GTIDS, "MINIMAL"), (MARIADB, "NO_LOG"), (MARIADB, "FULL")],
    indirect=["db"],
)
def test_the_copy_the_log_and_a_query_give_the_same_values(
    tenon: Tenon, db: Database, lake: Lake, row_metadata: str
) -> None:
    db.set_global("binlog_row_metadata", row_metadata)
    db.set_global("time_zone", "+05:30")
    db.run("SET time_zone = '+05:30', sql_mode = ''")
    every = chain(*FAMILIES.values(), MARIADB_ONLY if db.is_mariadb else MYSQL_ONLY)
    columns = {f"c{n}": column for n, column in enumerate(every)}
    height = max(len(column.values) for column in columns.values()) + 1
    definitions = ", ".join(f"{name} {column.mysql} NULL" for name, column in columns.items())
    db.create("sample", f"id INT PRIMARY KEY, {definitions}")
    for row in range(height):
        literals = ([*column.values, *["NULL"] * height][row] for column in columns.values())
        db.run(f"INSERT INTO sample VALUES ({row}, {', '.join(literals)})")

    itself = step(db.reference("SELECT * FROM sample"), table="q", on={"id": "id"}, select=["*"])
    spec = db.pipeline(lake.sink, db.table("sample", itself))
    tenon.once(spec)
    copied = by_id(lake.records("sample"))
    db.run("UPDATE sample SET id = id + 100")
    tenon.once(spec)
    logged = by_id(lake.records("sample"))
    assert [record["id"] for record in logged] == list(range(100, 100 + height))

    types = lake.types("sample")
    paths = {"copy": (copied, ""), "log": (logged, ""), "query": (copied, "q.")}
    wrong = []
    for name, column in columns.items():
        selected = db.query(f"SELECT {name} FROM sample ORDER BY id")
        stated = [*column.values.values(), *[None] * height]
        values = [s if v is AS_SELECTED else v for v, (s,) in zip(stated, selected, strict=False)]
        for path, (records, prefix) in paths.items():
            found = types[prefix + name], [record[prefix + name] for record in records]
            if found != (expected := (column.iceberg, values)):
                wrong.append(f"{path} of {column.mysql:.40}: {found!s:.400}, not {expected!s:.400}")
    assert not wrong, "\n".join(wrong)


@on(MYSQL, MARIADB)
def test_zero_dates_in_a_required_column_become_null_and_are_counted(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    db.run("SET sql_mode = ''")
    db.create("sample", "id INT PRIMARY KEY, due DATE NOT NULL")
    spec = db.pipeline(lake.sink, db.table("sample"))
    for first in (0, 2):
        db.insert("sample", (first, "0000-00-00"), (first + 1, "0000-00-00"))
        assert tenon.once(spec).number(r"(\d+) unfit values") == 2
    lake.assert_rows("sample", [(number, None) for number in range(4)])


def test_an_impossible_date_in_the_key_stops_the_run(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    db.create("sample", "due DATE PRIMARY KEY")
    spec = db.pipeline(lake.sink, db.table("sample"))
    tenon.once(spec)
    db.run("SET sql_mode = ''", "INSERT INTO sample VALUES ('0000-00-00')")
    assert "due" in tenon.once(spec, FAILED).errors
    assert lake.rows("sample") == []


@on(MYSQL, MARIADB)
def test_the_largest_unsigned_integer_works_as_a_key(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    top = 2**64 - 1
    db.create("depot", "id BIGINT UNSIGNED, zone TEXT", (top, "top"), (top - 1, "below"))
    db.create("parcel", "id BIGINT UNSIGNED PRIMARY KEY, n INT", (0, 0), (top - 1, 0), (top, 0))
    parcels = db.table("parcel", step(db.reference(), on={"id": "id"}))
    spec = db.pipeline(lake.sink, parcels, chunkRows=1)
    tenon.once(spec)
    db.run(f"UPDATE parcel SET n = 1 WHERE id = {top}")
    tenon.once(spec)
    lake.assert_rows("parcel", [(0, 0, None), (top - 1, 0, "below"), (top, 1, "top")])


@on(MYSQL, MARIADB)
def test_awkward_names_work_for_tables_keys_and_columns(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    names = ["order", "a b", "Ünï", "it's", 'say "hi"', "back`tick"]
    for name in names:
        columns = f"{quoted(name)} VARCHAR(9) PRIMARY KEY, {quoted(f'{name} 2')} INT"
        db.create(name, columns, ("'", 1), ("\\", 2), ("`", 3))
    tables = (db.table(name, target=f"t{number}") for number, name in enumerate(names))
    spec = db.pipeline(lake.sink, *tables, chunkRows=1)
    tenon.once(spec)
    for name in names:
        old, new = quoted(f"{name} 2"), quoted(f"{name} 3")
        db.run(f"ALTER TABLE {quoted(name)} RENAME COLUMN {old} TO {new}")
        db.run(f"DELETE FROM {quoted(name)} WHERE {new} = 2")
    tenon.once(spec)
    for number, name in enumerate(names):
        lake.assert_rows(f"t{number}", [("'", 1), ("`", 3)], name, f"{name} 3")


@on(MYSQL, MARIADB)
def test_generated_and_invisible_columns_have_their_values(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    db.create(
        "parcel",
        """id INT PRIMARY KEY, twice INT AS (id * 2) VIRTUAL, hidden INT DEFAULT 5 INVISIBLE,
        label VARCHAR(9), loud VARCHAR(9) AS (UPPER(label)) STORED""",
    )
    if not db.is_mariadb:
        # This adds a column to the log's rows that the catalog does not list.
        db.run("CREATE INDEX by_length ON parcel ((LENGTH(label)))")
    db.run("INSERT INTO parcel (id, label) VALUES (1, 'a'), (2, 'b')")
    spec = db.pipeline(lake.sink, db.table("parcel"))
    tenon.once(spec)
    db.run("UPDATE parcel SET id = 3, hidden = 6, label = 'c' WHERE id = 2")
    tenon.once(spec)
    lake.assert_rows("parcel", [(1, 2, 5, "a", "A"), (3, 6, 6, "c", "C")])


def test_a_key_that_the_server_generated_is_the_key_of_the_upsert(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    db.run("SET sql_generate_invisible_primary_key = ON")
    db.create("parcel", "label TEXT", ("a",), ("a",))
    spec = db.pipeline(lake.sink, db.table("parcel"))
    tenon.once(spec)
    db.run("UPDATE parcel SET label = 'b' LIMIT 1")
    tenon.once(spec)
    assert_mirrors(lake, db)


@on(MYSQL, MARIADB)
def test_labels_that_the_catalog_cannot_spell_come_from_the_log(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    db.create("sample", "id INT PRIMARY KEY, mood ENUM('😀', '?'), moods SET('😀', 'a')", (1, 1, 3))
    spec = db.pipeline(lake.sink, db.table("sample"))
    assert "binlog_row_metadata = FULL" in tenon.check(spec, status=REFUSED).errors
    db.set_global("binlog_row_metadata", "FULL")
    tenon.once(spec)
    db.insert("sample", (2, 1, 3), (3, 2, 2))
    tenon.once(spec)
    assert lake.rows("sample") == [(1, "😀", "😀,a"), (2, "😀", "😀,a"), (3, "?", "a")]


@on(MYSQL, MARIADB)
def test_values_wider_than_a_decimal_or_a_packet_arrive_whole(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    db.set_global("max_allowed_packet", 64 << 20)
    db.reconnect()
    prices = ["-" + "9" * 35 + "." + "1" * 30, "0." + "0" * 29 + "7"]
    db.create("sample", "id INT PRIMARY KEY, price DECIMAL(65, 30), body LONGTEXT")
    spec = db.pipeline(lake.sink, db.table("sample"))
    for first in (0, 2):
        db.run(f"INSERT INTO sample VALUES ({first}, {prices[0]}, REPEAT('ab', 9000000))")
        db.run(f"INSERT INTO sample VALUES ({first + 1}, {prices[1]}, '')")
        tenon.once(spec)
    found = [(price, body.count("ab")) for _, price, body in lake.rows("sample")]
    assert found == [(prices[0], 9_000_000), (prices[1], 0)] * 2
