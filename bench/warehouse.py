"""Finds tables in a folder that holds a JDBC catalog on SQLite, as the embedded one is."""

import sqlite3
from contextlib import closing
from pathlib import Path

from pyiceberg.table import StaticTable

TABLES = "iceberg_tables"


def metadata_location(folder: Path, table: str) -> str | None:
    """None until the table exists. Cheap enough to be polled."""
    catalog = folder / "catalog.db"
    if not catalog.exists():
        return None
    with closing(sqlite3.connect(catalog)) as db:
        if not db.execute("SELECT 1 FROM sqlite_schema WHERE name = ?", [TABLES]).fetchall():
            return None
        query = (
            f"SELECT metadata_location FROM {TABLES} WHERE table_namespace = ? AND table_name = ?"
        )
        rows = db.execute(query, table.split(".")).fetchall()
    return str(rows[0][0]) if rows else None


def load(folder: Path, table: str) -> StaticTable:
    if location := metadata_location(folder, table):
        return StaticTable.from_metadata(location)
    raise FileNotFoundError(f"{folder} has no table {table}")
