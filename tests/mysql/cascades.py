"""The ways in which a foreign key changes a table's rows without a word of them in the log.

In each shape `$` is the captured table, `$_p` its parent, and `$_g` the parent's parent.
Semicolons end statements.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from support.database import Database

DELETE, NULLIFY, UPDATE = "ON DELETE CASCADE", "ON DELETE SET NULL", "ON UPDATE CASCADE"
BOTH = f"{DELETE} {UPDATE}"


@dataclass(frozen=True)
class Shape:
    tables: str
    first: str
    second: str
    """Comes when the first changes have landed."""


def child(action: str, key: str = "INT", values: str = "1, 2, 3, 4", column: str = "id") -> str:
    """Two rows for each value, and one without a parent."""
    links = ["NULL", *values.split(", ") * 2]
    return f"""CREATE TABLE $ (id INT PRIMARY KEY, p {key},
        FOREIGN KEY (p) REFERENCES $_p ({column}) {action});
    INSERT INTO $ VALUES {", ".join(f"({n}, {link})" for n, link in enumerate(links))}"""


def two_levels(action: str, key: str = "INT", values: str = "1, 2, 3, 4") -> str:
    return f"""CREATE TABLE $_p (id {key} PRIMARY KEY, note INT UNIQUE);
    INSERT INTO $_p (id) VALUES ({values.replace(", ", "), (")}); {child(action, key, values)}"""


def three_levels(action: str, upper: str = DELETE) -> str:
    return f"""CREATE TABLE $_g (id INT PRIMARY KEY); INSERT INTO $_g VALUES (11), (12), (13);
    CREATE TABLE $_p (id INT PRIMARY KEY, g INT, FOREIGN KEY (g) REFERENCES $_g (id) {upper});
    INSERT INTO $_p VALUES (1, 11), (2, 11), (3, 12), (4, 13); {child(action)}"""


def tree(action: str) -> str:
    return f"""CREATE TABLE $ (id INT PRIMARY KEY, p INT,
        FOREIGN KEY (p) REFERENCES $ (id) {action});
    INSERT INTO $ VALUES (1, NULL), (2, 1), (3, 2), (4, 3), (5, NULL), (6, 5), (7, 6), (8, 7)"""


def keyed_by(key: str, *values: str) -> Shape:
    first, second, _, new = values
    return Shape(
        two_levels(BOTH, key, ", ".join(values[:3])),
        f"DELETE FROM $_p WHERE id = {first}",
        f"UPDATE $_p SET id = {new} WHERE id = {second}",
    )


def delete(table: str, key: int) -> str:
    return f"DELETE FROM {table} WHERE id = {key}"


def rekey(table: str, old: int, new: int) -> str:
    return f"UPDATE {table} SET id = {new} WHERE id = {old}"


SHAPES = {
    "deleted": Shape(two_levels(DELETE), delete("$_p", 1), "DELETE FROM $_p"),
    "nulled": Shape(two_levels(NULLIFY), delete("$_p", 1), "DELETE FROM $_p"),
    "rekeyed": Shape(two_levels(UPDATE), rekey("$_p", 1, 9), "UPDATE $_p SET id = id + 100"),
    "nulled_by_update": Shape(
        two_levels("ON UPDATE SET NULL"), rekey("$_p", 1, 9), rekey("$_p", 2, 1)
    ),
    "keys_swapped_and_chained": Shape(
        two_levels(BOTH),
        f"BEGIN; {rekey('$_p', 1, 9)}; {rekey('$_p', 2, 1)}; {rekey('$_p', 9, 2)}; COMMIT",
        f"{rekey('$_p', 3, 7)}; {rekey('$_p', 7, 8)}; {delete('$_p', 8)}",
    ),
    "replaced": Shape(
        two_levels(BOTH),
        "REPLACE INTO $_p VALUES (1, 5)",
        "INSERT INTO $_p VALUES (2, 6) ON DUPLICATE KEY UPDATE id = 9",
    ),
    "replaced_by_its_only_key": Shape(
        f"CREATE TABLE $_p (id INT PRIMARY KEY, note INT); "
        f"INSERT INTO $_p (id) VALUES (1), (2), (3), (4); {child(DELETE)}",
        "REPLACE INTO $_p VALUES (1, 5)",
        "REPLACE INTO $_p VALUES (2, NULL)",
    ),
    "deleted_and_back": Shape(
        two_levels(DELETE),
        f"BEGIN; {delete('$_p', 1)}; INSERT INTO $_p VALUES (1, 0); "
        "INSERT INTO $ VALUES (1, 1), (20, 1); COMMIT",
        f"INSERT INTO $ VALUES (21, 2); {delete('$_p', 2)}; INSERT INTO $ VALUES (2, 3)",
    ),
    "moved_just_before": Shape(
        two_levels(DELETE),
        f"UPDATE $ SET p = 2 WHERE id = 1; UPDATE $ SET p = 1 WHERE id = 3; {delete('$_p', 1)}",
        f"BEGIN; INSERT INTO $ VALUES (20, 2); {delete('$_p', 2)}; COMMIT",
    ),
    "unchecked_or_undone": Shape(
        two_levels(DELETE),
        f"SET foreign_key_checks = 0; {delete('$_p', 1)}; SET foreign_key_checks = 1; "
        f"{delete('$_p', 2)}",
        f"BEGIN; {delete('$_p', 3)}; ROLLBACK; {delete('$_p', 4)}",
    ),
    "by_a_trigger": Shape(
        f"{two_levels(DELETE)}; CREATE TABLE $_erasure (id INT); CREATE TRIGGER $_erase "
        "AFTER INSERT ON $_erasure FOR EACH ROW DELETE FROM $_p WHERE id = NEW.id",
        "INSERT INTO $_erasure VALUES (1)",
        "INSERT INTO $_erasure VALUES (2), (3)",
    ),
    "three_levels": Shape(three_levels(DELETE), delete("$_g", 11), delete("$_g", 12)),
    "nulled_at_the_third": Shape(three_levels(NULLIFY), delete("$_g", 11), delete("$_g", 12)),
    "ends_at_the_second": Shape(
        three_levels(DELETE, NULLIFY), f"{delete('$_g', 11)}; {delete('$_p', 4)}", delete("$_p", 1)
    ),
    "middle_changed_between": Shape(
        three_levels(DELETE),
        delete("$_g", 13),
        "UPDATE $_p SET g = 12 WHERE id = 1; UPDATE $_p SET g = 11 WHERE id = 3; "
        f"INSERT INTO $_p VALUES (5, 12); INSERT INTO $ VALUES (20, 5); {delete('$_g', 12)}",
    ),
    "middle_rekeyed_between": Shape(
        three_levels(DELETE, BOTH),
        delete("$_g", 13),
        f"{rekey('$_g', 11, 19)}; {delete('$_g', 19)}",
    ),
    "four_levels": Shape(
        f"""{three_levels(DELETE)};
        CREATE TABLE $_top (id INT PRIMARY KEY); INSERT INTO $_top VALUES (21), (22), (23);
        ALTER TABLE $_g ADD top INT, ADD FOREIGN KEY (top) REFERENCES $_top (id) {DELETE};
        UPDATE $_g SET top = id + 10""",
        delete("$_top", 21),
        delete("$_top", 22),
    ),
    "rekeyed_through_levels": Shape(
        f"""CREATE TABLE $_g (id INT PRIMARY KEY); INSERT INTO $_g VALUES (1), (2), (3), (4);
        CREATE TABLE $_p (id INT PRIMARY KEY, FOREIGN KEY (id) REFERENCES $_g (id) {BOTH});
        INSERT INTO $_p SELECT id FROM $_g; {child(BOTH)}""",
        rekey("$_g", 1, 9),
        f"{rekey('$_g', 2, 1)}; {delete('$_g', 9)}",
    ),
    "own_parent": Shape(tree(DELETE), delete("$", 1), delete("$", 6)),
    "own_parent_nulled": Shape(tree(NULLIFY), delete("$", 1), delete("$", 6)),
    "below_a_tree": Shape(
        f"{tree(DELETE).replace('$', '$_p')}; {child(DELETE, values='1, 4, 5, 8')}",
        delete("$_p", 1),
        delete("$_p", 6),
    ),
    "two_keys": Shape(
        f"""{two_levels(BOTH)};
        ALTER TABLE $ ADD q INT, ADD FOREIGN KEY (q) REFERENCES $_p (id) {NULLIFY} {UPDATE};
        UPDATE $ SET q = 5 - p""",
        delete("$_p", 1),
        rekey("$_p", 2, 9),
    ),
    "composite": Shape(
        f"""CREATE TABLE $_p (b VARCHAR(9), a INT, PRIMARY KEY (a, b));
        INSERT INTO $_p VALUES ('x', 1), ('y', 1), ('x', 2), ('y', 2);
        CREATE TABLE $ (id INT PRIMARY KEY, a INT, b VARCHAR(9),
            FOREIGN KEY (a, b) REFERENCES $_p (a, b) {BOTH});
        INSERT INTO $ VALUES (1, 1, 'x'), (2, 1, 'y'), (3, 2, 'x'), (4, 2, 'y'), (5, 1, NULL)""",
        "DELETE FROM $_p WHERE (a, b) IN ((1, 'x'), (2, 'y'))",
        "UPDATE $_p SET b = 'z' WHERE a = 1",
    ),
    "inside_the_primary_key": Shape(
        f"""CREATE TABLE $_p (id INT PRIMARY KEY); INSERT INTO $_p VALUES (1), (2), (3);
        CREATE TABLE $ (id INT, p INT, PRIMARY KEY (p, id),
            FOREIGN KEY (p) REFERENCES $_p (id) {BOTH});
        INSERT INTO $ VALUES (1, 1), (2, 1), (1, 2), (3, 2), (1, 3)""",
        rekey("$_p", 1, 9),
        f"{rekey('$_p', 2, 1)}; {delete('$_p', 3)}",
    ),
    "to_a_unique_column": Shape(
        f"""CREATE TABLE $_p (id INT PRIMARY KEY, code INT UNIQUE);
        INSERT INTO $_p VALUES (1, 4), (2, 3), (3, 2), (4, 1); {child(BOTH, column="code")}""",
        delete("$_p", 1),
        "UPDATE $_p SET code = NULL WHERE id = 2; UPDATE $_p SET code = 9 WHERE id = 3",
    ),
    "spelled_otherwise": Shape(
        f"""{two_levels(BOTH, "VARCHAR(9) COLLATE utf8mb4_general_ci", "'ACME', 'JOSÉ', 'Oslo'")};
        INSERT INTO $ VALUES (20, 'acme'), (21, 'Acmé '), (22, 'jose'), (23, 'OSLO')""",
        "DELETE FROM $_p WHERE id = 'ACME'",
        "UPDATE $_p SET id = IF(id = 'Oslo', 'oslo', 'Pepe')",
    ),
    "latin1_key": keyed_by("CHAR(9) CHARSET latin1", r"'o''k \\ é'", "'€%'", "'a'", "'ü'"),
    "binary_key": keyed_by("BINARY(3)", "X'0027FF'", "X'5C0000'", "X'010203'", "X'FF0000'"),
    "unsigned_key": keyed_by("BIGINT UNSIGNED", *(str(2**64 - n) for n in (1, 2, 3, 4))),
    "date_key": keyed_by("DATE", *(f"'2031-03-0{n}'" for n in (1, 2, 3, 4))),
    "parent_altered": Shape(
        two_levels(BOTH),
        f"{delete('$_p', 1)}; ALTER TABLE $_p ADD extra INT DEFAULT 4 FIRST; {delete('$_p', 2)}",
        f"ALTER TABLE $_p DROP note, DROP extra; {rekey('$_p', 3, 9)}; "
        "ALTER TABLE $_p RENAME COLUMN id TO code; DELETE FROM $_p WHERE code = 4",
    ),
    "parent_renamed": Shape(
        two_levels(DELETE),
        f"{delete('$_p', 1)}; RENAME TABLE $_p TO $_q; {delete('$_q', 2)}",
        delete("$_q", 3),
    ),
}


def play(db: Database, stage: str, names: Iterable[str] = SHAPES) -> None:
    """Runs that field of each of these shapes."""
    for name in names:
        db.run(*getattr(SHAPES[name], stage).replace("$", name).split(";"))
