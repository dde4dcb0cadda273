"""Text in every character set arrives as the server itself converts it."""

from itertools import zip_longest

from support.database import MARIADB, MYSQL, Database, on
from support.lake import Lake
from support.mirror import assert_mirrors
from support.process import Tenon
from support.rows import by_id
from support.specs import step

UNICODE = "".join(map(chr, [*range(0xD800), *range(0xE000, 0x10000), 0x1F600, 0x20000, 0x10FFFF]))


def every_character(db: Database, name: str, longest: int) -> str:
    """SQL for each short sequence of bytes that the set allows, with a Unicode twin or not."""
    if name.startswith(("utf", "ucs")):
        return "''"
    sequences = ["SELECT b FROM byte"]
    pairs = "FROM byte x, byte y WHERE x.b >= X'80'"
    if longest > 1:
        sequences.append(f"SELECT CONCAT(x.b, y.b) {pairs}")
    if longest == 3:
        sequences.append(f"SELECT CONCAT(X'8F', x.b, y.b) {pairs}")
    text = f"CONVERT(b USING {name})"
    [(found,)] = db.query(
        f"""SELECT HEX(GROUP_CONCAT(b SEPARATOR '')) FROM ({" UNION ALL ".join(sequences)}) s
        WHERE CAST({text} AS BINARY) = b AND CHAR_LENGTH({text}) = 1"""
    )
    return f"X'{found}'"


@on(MYSQL, MARIADB)
def test_every_character_of_every_set_is_the_same_by_copy_log_and_query(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    db.run("SET sql_mode = '', group_concat_max_len = 1000000")
    db.query("SET @unicode = %s", [UNICODE])
    db.create("byte", "b BINARY(1)", *((bytes([number]),) for number in range(256)))
    sets = {row[0]: row[3] for row in db.query("SHOW CHARACTER SET") if row[0] != "binary"}
    assert len(sets) > 35
    columns = {}
    for name, longest in sets.items():
        columns[f"all_{name} MEDIUMTEXT CHARSET {name}"] = every_character(db, name, longest)
        columns[f"from_{name} MEDIUMTEXT CHARSET {name}"] = "@unicode" if longest > 1 else "''"
        columns[f"char_{name} CHAR(4) CHARSET {name}"] = "'a† '"
        columns[f"enum_{name} ENUM('a', 'b') CHARSET {name}"] = "'b'"
    db.create("sample", f"id INT PRIMARY KEY, {', '.join(columns)}")
    db.run(f"INSERT INTO sample VALUES (1, {', '.join(columns.values())})")

    itself = step(db.reference("SELECT * FROM sample"), table="q", on={"id": "id"}, select=["*"])
    spec = db.pipeline(lake.sink, db.table("sample", itself))
    tenon.once(spec)
    db.run(f"INSERT INTO sample VALUES (2, {', '.join(columns.values())})")
    tenon.once(spec)

    copied, logged = by_id(lake.records("sample"))
    wrong = {}
    for name in db.columns("sample")[1:]:
        [(expected,)] = db.query(f"SELECT CONVERT({name} USING utf8mb4) FROM sample WHERE id = 1")
        paths = {"copy": copied[name], "log": logged[name], "query": copied[f"q.{name}"]}
        for path, found in paths.items():
            if found != expected:
                differences = (pair for pair in zip_longest(found, expected) if len(set(pair)) > 1)
                wrong[f"{path} of {name}"] = next(differences)
    assert not wrong, wrong


@on(MYSQL, MARIADB)
def test_a_key_in_any_set_divides_a_copy_and_finds_its_row(
    tenon: Tenon, db: Database, lake: Lake
) -> None:
    keys = {"latin1": "aé€Z", "koi8r": "aЯюZ", "sjis": "a表ソZ", "gbk": "a縗日Z", "utf16": "a😀é日"}
    for name, letters in keys.items():
        rows = ((letter + "'", 0) for letter in letters)
        db.create(name, f"id VARCHAR(2) CHARSET {name} PRIMARY KEY, n INT", *rows)
    spec = db.pipeline(lake.sink, *map(db.table, keys), chunkRows=1)
    tenon.once(spec)
    for name, letters in keys.items():
        db.query(f"UPDATE {name} SET n = 1 WHERE id = %s", [letters[1] + "'"])
    tenon.once(spec)
    for name in keys:
        assert_mirrors(lake, db, name)
