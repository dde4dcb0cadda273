"""Real servers on loopback, for tests and benchmarks.

Each server is a context manager. Entering it installs the program if need be, and starts it on a
free port with a temporary data folder; leaving it stops the process and removes the folder.

    with Minio() as s3, RestCatalog(s3=s3, oauth=OAuth()) as catalog, MySql() as mysql:
        mysql.execute("CREATE DATABASE shop")

A server that this machine cannot get raises `Unavailable`, which says how to get it.
"""

from .azurite import Azurite
from .catalog import OAuth, RestCatalog
from .debezium import Debezium
from .engine import EngineError, IcebergEngine
from .gcs import Gcs
from .install import Unavailable, cache_dir
from .kafka import Kafka
from .mariadb import MariaDb
from .minio import Minio
from .mysql import MySql
from .postgres import Postgres
from .registry import Registry
from .server import Server, unwind_on_sigterm

__all__ = [
    "Azurite",
    "Debezium",
    "EngineError",
    "Gcs",
    "IcebergEngine",
    "Kafka",
    "MariaDb",
    "Minio",
    "MySql",
    "OAuth",
    "Postgres",
    "Registry",
    "RestCatalog",
    "Server",
    "Unavailable",
    "cache_dir",
    "unwind_on_sigterm",
]
