"""A JSON update that is logged as a difference lands as the whole document."""

import json

from support.database import Database
from support.lake import Lake
from support.process import Tenon

DOCUMENT = json.dumps(
    {
        "n": 1,
        "text": "x" * 300,
        "deep": {"list": [1, "two", {"three": [3, 3.5, None]}], "name": "long enough to reuse"},
        'a "b".c': {"é": "accent", "": "empty", "7": "digit", "a\\b\n": "escapes"},
    }
)
UPDATES = [
    "JSON_SET({}, '$.n', 2)",
    "JSON_SET({}, '$.deep.list[2].three[0]', true)",
    "JSON_SET({}, '$.deep.name', 'é\"', '$.n', NULL)",
    "JSON_SET({}, '$.text', JSON_OBJECT('price', 1.10, 'day', DATE '2031-03-04'))",
    "JSON_SET({}, '$.text', 2.50)",
    "JSON_SET({}, '$.text', JSON_ARRAY(1e21, 18446744073709551615))",
    "JSON_SET({}, '$.deep.list[last]', 0)",
    "JSON_SET({}, '$.n[0]', 5)",
    "JSON_SET({}, '$.absent', 'added')",
    "JSON_REPLACE({}, '$.deep.list[1]', '2', '$.absent', 0)",
    r"""JSON_REPLACE({}, '$."a \\"b\\".c"."é"', 1, '$."a \\"b\\".c".""', 2)""",
    r"""JSON_REPLACE({}, '$."a \\"b\\".c"."7"', 3, '$."a \\"b\\".c"."a\\\\b\\n"', 4)""",
    "JSON_REMOVE({}, '$.deep.name')",
    "JSON_REMOVE({}, '$.deep.list[0]', '$.deep.list[0]')",
    "JSON_REMOVE({}, '$.deep.list[2].three[last]', '$.absent')",
    "JSON_SET(JSON_REMOVE({}, '$.deep.name'), '$.deep.name', 'back')",
    "JSON_SET(JSON_REMOVE({}, '$.n'), '$.m', 1)",
    "JSON_SET(JSON_REMOVE({}, '$.deep.list[0]'), '$.deep.list[9]', 4)",
    "JSON_REPLACE({}, '$.absent', 0)",
    "NULL",
]


def test_each_partial_update_lands_as_select_shows_it(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    db.set_global("binlog_row_value_options", "PARTIAL_JSON")
    db.reconnect()
    large = DOCUMENT.replace("x" * 300, "x" * 70_000)
    rows = ((number, DOCUMENT, DOCUMENT, 0, large) for number in range(len(UPDATES)))
    db.create("parcel", "id INT PRIMARY KEY, kept JSON, small JSON, n INT, large JSON", *rows)
    spec = db.pipeline(lake.sink, db.table("parcel"))
    tenon.once(spec)
    for number, update in enumerate(UPDATES):
        changes = ", ".join(f"{name} = {update.format(name)}" for name in ("small", "large"))
        db.run(f"UPDATE parcel SET n = 1, {changes} WHERE id = {number}")
    assert "Update_rows_partial" in db.logged_events()
    tenon.once(spec)
    found, selected = lake.rows("parcel"), db.rows("SELECT * FROM parcel")
    assert [sql for sql, a, b in zip(UPDATES, found, selected, strict=True) if a != b] == []


def test_partial_updates_of_many_rows_build_on_each_other_beside_a_filtered_column(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    db.allow_append()
    rows = [(1, DOCUMENT, DOCUMENT), (2, None, DOCUMENT), (3, DOCUMENT, None)]
    db.create("parcel", "id INT PRIMARY KEY, ignored JSON, body JSON", *rows)
    table = db.table("parcel", writeMode="append", columnFilter=["id", "body"])
    spec = db.pipeline(lake.sink, table)
    tenon.once(spec)
    expected = db.rows("SELECT id, body FROM parcel")
    db.run("SET binlog_row_value_options = PARTIAL_JSON, binlog_transaction_compression = ON")
    db.run("BEGIN")
    for number, update in enumerate((UPDATES[0], UPDATES[1], UPDATES[12])):
        ignored = f"JSON_SET(ignored, '$.n', {number + 2})"
        db.run(f"UPDATE parcel SET ignored = {ignored}, body = {update.format('body')}")
        expected += db.rows("SELECT id, body FROM parcel")
    db.run("COMMIT")
    tenon.once(spec)
    lake.assert_rows("parcel", expected, "id", "body")
