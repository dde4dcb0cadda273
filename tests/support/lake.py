"""Reads Iceberg tables with pyiceberg and DuckDB, which share no code with Tenon."""

import importlib.resources
import re
import uuid
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet
from pyiceberg.catalog import Catalog, rest, sql
from pyiceberg.exceptions import NoSuchTableError
from pyiceberg.manifest import DataFile, DataFileContent
from pyiceberg.table import Table
from pyiceberg.table.snapshots import Snapshot
from sqlalchemy.exc import OperationalError

from support.rows import Record, Row, ordered, pick
from support.specs import OFTEN, Spec
from testbed import Minio, RestCatalog

POSITION = "tenon.position"
COLUMNS_DIGEST = "tenon.position.columns"
COLUMN_LISTS = "tenon.columns."
"""With the digest from a snapshot's summary, names the property that has its position's columns."""


class Lake:
    """One namespace of a catalog. `sink` is the section of a spec that writes to it."""

    def __init__(
        self, sink: Spec, namespace: str, connect: Callable[[], Catalog], s3: Minio | None = None
    ) -> None:
        self.sink: Spec = sink | {"namespace": namespace, "commitInterval": OFTEN}
        self.namespace = namespace
        self.catalog = cache(connect)
        self._s3 = s3

    @classmethod
    def embedded(cls, folder: Path, namespace: str = "lake") -> "Lake":
        def connect() -> Catalog:
            if not (folder / "catalog.db").exists():
                raise NoSuchTableError(f"{folder} has no catalog")
            # Creating the catalog's tables is Tenon's job.
            return _sql_catalog(folder, init_catalog_tables="false")

        return cls({"type": "iceberg", "uri": str(folder)}, namespace, connect)

    @classmethod
    def rest(cls, server: RestCatalog, namespace: str | None = None) -> "Lake":
        def connect() -> Catalog:
            return rest.RestCatalog("rest", **server.pyiceberg_properties)

        return cls(server.sink, namespace or f"lake_{uuid.uuid4().hex[:8]}", connect, server.s3)

    def table(self, name: str) -> Table:
        try:
            return self.catalog().load_table((self.namespace, name))
        except OperationalError as error:
            if "no such table" in str(error):
                raise NoSuchTableError("the catalog is being created") from error
            raise

    def create(self, name: str, schema: pa.Schema, properties: Mapping[str, str] = {}) -> None:
        """As another engine would before Tenon's first run, with the embedded catalog itself."""
        if Path(self.sink["uri"]).is_absolute():
            Path(self.sink["uri"]).mkdir(exist_ok=True)
            _sql_catalog(Path(self.sink["uri"])).close()
        self.catalog().create_namespace_if_not_exists(self.namespace)
        self.catalog().create_table((self.namespace, name), schema, properties=dict(properties))

    def has(self, name: str) -> bool:
        try:
            self.table(name)
        except NoSuchTableError:
            return False
        return True

    def set_properties(self, name: str, properties: Mapping[str, object]) -> None:
        with self.table(name).transaction() as change:
            change.set_properties({key: str(value) for key, value in properties.items()})

    def types(self, name: str) -> dict[str, str]:
        fields = self.table(name).schema().fields
        numbered = re.compile(r"\d+: (.+?): optional ")
        types = {field.name: numbered.sub(r"\1:", str(field.field_type)) for field in fields}
        return {name: text.replace(" ", "") for name, text in types.items()}

    def records(self, name: str, snapshot_id: int | None = None) -> list[Record]:
        return list(self.table(name).scan(snapshot_id=snapshot_id).to_arrow().to_pylist())

    def appended(self, name: str) -> pa.Table:
        """What the data files hold. pyiceberg reads a null list of structs as an empty one."""
        paths = [file.file_path.removeprefix("file://") for file in self.live_files(name)]
        return pyarrow.parquet.read_table(paths)

    def rows(self, name: str, *columns: str) -> list[Row]:
        """The named columns, or all of them."""
        records = self.records(name)
        return ordered(pick(records, *columns) if columns else (tuple(r.values()) for r in records))

    def duckdb_rows(self, name: str, *columns: str, where: str = "true") -> list[Row]:
        selection = ", ".join('"' + column.replace('"', '""') + '"' for column in columns) or "*"
        query = f"SELECT {selection} FROM iceberg_scan(?) WHERE {where}"
        location = self.table(name).metadata_location
        return ordered(_duckdb(self._s3).execute(query, [location]).fetchall())

    def assert_rows(self, name: str, expected: list[Row], *columns: str) -> None:
        """Both readers must find exactly these rows."""
        assert self.rows(name, *columns) == ordered(expected), "in pyiceberg"
        assert self.duckdb_rows(name, *columns) == ordered(expected), "in DuckDB"

    def snapshots(self, name: str) -> list[Snapshot]:
        """Oldest first. The metadata may list them in any order."""
        return sorted(self.table(name).snapshots(), key=lambda s: s.sequence_number or 0)

    def files(self, name: str) -> list[DataFile]:
        """The data and delete files of every snapshot."""
        table = self.table(name)
        manifests = {m.manifest_path: m for s in table.snapshots() for m in s.manifests(table.io)}
        return [e.data_file for m in manifests.values() for e in m.fetch_manifest_entry(table.io)]

    def live_files(self, name: str, *contents: DataFileContent) -> list[DataFile]:
        """The files of the current snapshot: those with these contents, or all."""
        table = self.table(name)
        snapshot = table.current_snapshot()
        manifests = snapshot.manifests(table.io) if snapshot else []
        files = (e.data_file for m in manifests for e in m.fetch_manifest_entry(table.io))
        return [file for file in files if not contents or file.content in contents]

    def needed_paths(self, name: str) -> set[str]:
        """The manifest lists, manifests, data files and delete files of every snapshot."""
        table = self.table(name)
        return (
            {snapshot.manifest_list for snapshot in table.snapshots()}
            | {m.manifest_path for s in table.snapshots() for m in s.manifests(table.io)}
            | {file.file_path for file in self.files(name)}
        )

    def operations(self, name: str) -> list[str]:
        """What each snapshot did, oldest first."""
        return [s.summary.operation.value for s in self.snapshots(name) if s.summary]

    def head(self, name: str) -> int:
        """The id of the current snapshot."""
        snapshot = self.table(name).current_snapshot()
        assert snapshot, f"{name} has no snapshot"
        return snapshot.snapshot_id


def _sql_catalog(folder: Path, **properties: str) -> sql.SqlCatalog:
    uri = f"sqlite:///{folder}/catalog.db"
    return sql.SqlCatalog("tenon", uri=uri, warehouse=f"file://{folder}", **properties)


@cache
def _duckdb(s3: Minio | None) -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1})
    for name in ("avro", "httpfs", "iceberg"):
        package = Path(str(importlib.resources.files(f"duckdb_extension_{name}")))
        connection.load_extension(str(next(package.rglob(f"{name}.duckdb_extension"))))
    if s3:
        connection.execute(
            f"""CREATE SECRET (TYPE s3, ENDPOINT '{s3.host}:{s3.port}', REGION '{s3.region}',
            KEY_ID '{s3.access_key}', SECRET '{s3.secret_key}', URL_STYLE 'path', USE_SSL false)"""
        )
    return connection
