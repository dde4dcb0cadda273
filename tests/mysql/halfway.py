"""A table that is large enough for its copy to be held halfway."""

from collections.abc import Callable

from support.database import Database
from support.lake import Lake
from support.process import Run, Tenon
from support.specs import Spec
from support.valve import Valve

ROWS = 2000
PADDING = 1000
"""Bytes in each row, so that rows outweigh all else that the server sends."""


def padded_parcels(db: Database) -> None:
    rows = ((number, 0, "x" * PADDING) for number in range(ROWS))
    db.create("parcel", "id INT PRIMARY KEY, version INT, padding TEXT", *rows)
    # A run looks at the newest log's first events, which would spend a valve's budget.
    db.run("FLUSH BINARY LOGS")


def through(valve: Valve, db: Database, lake: Lake, *tables: Spec) -> Spec:
    return db.pipeline(lake.sink, *tables, uri=valve.route(db.uri), chunkRows=50)


def held_halfway(tenon: Tenon, valve: Valve, spec: Spec) -> Run:
    run = tenon.start(spec)
    run.wait_until(valve.is_holding, "half of the copy")
    return run


def kill_once(run: Run, valve: Valve, committed: Callable[[], bool]) -> None:
    """Kills a held run when it has committed enough.

    A run commits only between ranges, and may be held inside one. So up to half as many bytes
    again are let through, a few at a time.
    """
    portions = [valve.budget / 20] * 10

    def has_committed() -> bool:
        if portions and valve.is_holding():
            valve.open(portions.pop())
        return committed()

    run.wait_for(has_committed, True)
    run.kill()
