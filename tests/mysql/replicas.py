"""A second server, which replicates a test's database."""

from collections.abc import Iterator
from contextlib import contextmanager

from conftest import new_server, serving
from support.database import Database


def log_updates(db: Database) -> str:
    """The setting that has a replica log what it applies."""
    return "log_slave_updates" if db.is_mariadb else "log_replica_updates"


@contextmanager
def replica_of(db: Database, logs_updates: bool = True) -> Iterator[Database]:
    """It has caught up."""
    setting = f"--{log_updates(db)}={'ON' if logs_updates else 'OFF'}"
    with serving(new_server(db.flavour, "--server-id=2", setting)) as server:
        server.replicate(db.server)
        server.catch_up(db.server)
        with db.at(server) as replica:
            yield replica


@contextmanager
def lagging(replica: Database, primary: Database) -> Iterator[None]:
    replica.server.catch_up(primary.server)
    replica.run("STOP REPLICA SQL_THREAD")
    yield
    replica.run("START REPLICA SQL_THREAD")
    replica.server.catch_up(primary.server)
