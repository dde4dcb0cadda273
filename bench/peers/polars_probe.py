"""The join alone in Polars. Arguments: ENGINE REFERENCE EVENTS, the last two Arrow IPC files."""

import json
import sys
import time
from pathlib import Path
from typing import Any

import polars as pl


def join(events: pl.DataFrame, reference: pl.DataFrame, engine: Any) -> pl.DataFrame:
    rows = events.lazy().join(
        reference.lazy(), left_on="customer_id", right_on="id", how="left", maintain_order="none"
    )
    return rows.collect(engine=engine)


def main(engine: str, *paths: str) -> None:
    # A mapped file would be paged in on the clock.
    reference, events = (pl.read_ipc(Path(path).read_bytes()).rechunk() for path in paths)
    # The first query of a process starts the engine's threads.
    join(events.head(), reference.head(), engine)
    start = time.perf_counter()
    rows = join(events, reference, engine)
    seconds = time.perf_counter() - start
    names = rows["name"]
    answer = {
        "seconds": seconds,
        "rows": rows.height,
        "hits": names.count(),
        "name_bytes": names.str.len_bytes().cast(pl.Int64).sum(),
    }
    print(json.dumps(answer))


if __name__ == "__main__":
    main(*sys.argv[1:])
