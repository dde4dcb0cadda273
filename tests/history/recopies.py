"""Changes of `parcel(id, depot_id, note)` after which Tenon copies it again by itself."""

from collections.abc import Callable

from following.network import Source
from mysql.halfway import PADDING, ROWS
from support.database import Database
from support.rows import Row

PARCELS = (1, 7, "first"), (2, 8, "second"), (3, 9, "third")
ZONES = {1: "north", 2: "south", 3: None}
"""What the first depots give to them."""
HALFWAY = ROWS * PADDING / 2
"""The budget of a valve that holds a copy of `create_padded`."""

Cause = Callable[[Source], None]


def create_parcels(source: Source, rows: tuple[Row, ...] = PARCELS) -> None:
    source.create("parcel", f"id INT PRIMARY KEY, depot_id INT, note VARCHAR({PADDING})", *rows)


def create_padded(source: Source) -> dict[int, str | None]:
    """Returns what the first depots give to its rows."""
    create_parcels(source, tuple((n, 7 + n % 2, "x" * PADDING) for n in range(ROWS)))
    if isinstance(source, Database):
        # A run looks at the newest log's first events, which would spend a valve's budget.
        source.run("FLUSH BINARY LOGS")
    return {n: ZONES[1 + n % 2] for n in range(ROWS)}


def add_column(source: Source) -> None:
    source.run("ALTER TABLE parcel ADD gift INT NOT NULL DEFAULT 3")


def rewrite_values(source: Source) -> None:
    if isinstance(source, Database):
        source.run("SET sql_mode = ''", "ALTER TABLE parcel MODIFY note VARCHAR(2)")
    else:
        source.run("ALTER TABLE parcel ALTER note TYPE varchar(2) USING left(note, 2)")


def widen_keys(source: Source) -> None:
    if isinstance(source, Database):
        source.run("ALTER TABLE parcel MODIFY id BIGINT, MODIFY depot_id BIGINT")
    else:
        source.run("ALTER TABLE parcel ALTER id TYPE bigint, ALTER depot_id TYPE bigint")
    add_column(source)


def swap(source: Source, *changes: str) -> None:
    """As gh-ost does. `changes` are made to its table, `ghost`, before that takes the name."""
    source.run(
        "CREATE TABLE ghost LIKE parcel",
        "ALTER TABLE ghost ADD gift INT NOT NULL DEFAULT 3 AFTER id",
        "INSERT INTO ghost (id, depot_id, note) SELECT * FROM parcel",
        *changes,
        "RENAME TABLE parcel TO retired, ghost TO parcel",
    )
