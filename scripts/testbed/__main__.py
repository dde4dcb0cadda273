"""`python -m testbed` installs every server that this machine can get, and names the others."""

import sys

from . import (
    Azurite,
    Gcs,
    IcebergEngine,
    Kafka,
    MariaDb,
    Minio,
    MySql,
    Postgres,
    Registry,
    RestCatalog,
    Unavailable,
    debezium,
    envelopes,
    unwind_on_sigterm,
)
from .postgres import VERSIONS


def main() -> int:
    unwind_on_sigterm()
    missing = 0
    databases = MySql(), MariaDb(), *(Postgres(version=version) for version in VERSIONS)
    stores = Minio(), Azurite(), Gcs()
    for server in (*databases, *stores, RestCatalog(), IcebergEngine(), Kafka(), Registry()):
        try:
            with server:
                print(f"{type(server).__name__}: starts")
        except Unavailable as reason:
            print(reason)
            missing += 1
    for install in (debezium.install, envelopes.install):
        try:
            install()
        except Unavailable as reason:
            print(reason)
            missing += 1
    return 1 if missing else 0


sys.exit(main())
