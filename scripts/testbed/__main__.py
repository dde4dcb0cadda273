"""`python -m testbed` installs every server that this machine can get, and names the others."""

import sys

from . import (
    IcebergEngine,
    Kafka,
    MariaDb,
    Minio,
    MySql,
    Postgres,
    RestCatalog,
    Unavailable,
    unwind_on_sigterm,
)


def main() -> int:
    unwind_on_sigterm()
    missing = 0
    servers = MySql(), MariaDb(), Postgres(), Minio(), RestCatalog(), IcebergEngine(), Kafka()
    for server in servers:
        try:
            with server:
                print(f"{type(server).__name__}: starts")
        except Unavailable as reason:
            print(reason)
            missing += 1
    return 1 if missing else 0


sys.exit(main())
