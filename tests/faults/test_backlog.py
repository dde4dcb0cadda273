"""A catalog that answers slowly makes commits larger, and does not hold back the stream."""

import random
import time
from collections.abc import Callable

from support.database import Database
from support.faulty_catalog import Answer, FaultyCatalog
from support.lake import Lake
from support.process import Tenon
from testbed import RestCatalog

from .audit import TARGETS
from .bank import COLUMNS, Bank

BACKLOG = 60


def slower_than_the_commit_interval(apply: Callable[[], Answer]) -> Answer:
    time.sleep(0.15)
    return apply()


def test_targets_with_slow_commits_take_many_transactions_in_each(
    tenon: Tenon, db: Database, oauth_catalog: RestCatalog
) -> None:
    lake, bank = Lake.rest(oauth_catalog), Bank(db, random.Random(1))
    with FaultyCatalog(oauth_catalog) as relay:
        sink = lake.sink | {"uri": relay.uri, "maintenance": False}
        spec = db.pipeline(sink, *(db.table("account", target=name) for name in TARGETS))
        tenon.once(spec)
        for _ in range(BACKLOG):
            bank.transact()
        relay.faults += [slower_than_the_commit_interval] * BACKLOG
        tenon.once(spec)
    for name in TARGETS:
        assert len(lake.snapshots(name)) < BACKLOG / 3
        assert lake.rows(name, *COLUMNS) == db.rows("SELECT * FROM account")
