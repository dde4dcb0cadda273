"""The life of a table, which is the same on every store: upserts, a compaction and expiry."""

import base64
import hashlib
import random
from collections.abc import Callable

from iceberg.feed import Feed, parcels
from iceberg.storage import assert_whole
from iceberg.stream import Stream
from support.lake import Lake
from support.process import Tenon
from support.rows import Row

AT_ONCE = {"keepSnapshots": 1, "deleteAfter": "0s"}
MIB = 1024 * 1024
LARGEST_SINGLE_UPLOAD = 8 * MIB


def existing(lake: Lake, paths: set[str]) -> set[str]:
    io = lake.table("parcel").io
    return {path for path in paths if io.new_input(path).exists()}


def upsert_compact_and_expire(tenon: Tenon, feed: Feed, lake: Lake) -> None:
    """Two runs, which log all that they can. The first file is uploaded in parts."""

    def commit(*rows: Row, delete: range = range(0)) -> None:
        feed.write(*rows, delete=delete)
        run = tenon.start(feed.spec, "--log-level=debug").finish()
        assert "warning" not in run.stderr
        assert _digests(lake.rows("parcel")) == _digests(feed.rows)

    feed.sink["maintenance"] = AT_ONCE | {"orphansAfter": "3d"}
    noise = random.Random(1)
    commit(*((key, base64.b64encode(noise.randbytes(MIB // 2)).decode(), 0) for key in range(20)))
    assert max(f.file_size_in_bytes for f in lake.live_files("parcel")) > LARGEST_SINGLE_UPLOAD
    first = lake.needed_paths("parcel")

    commit(*parcels([0, 20], 1), delete=range(2, 19))
    assert lake.operations("parcel") == ["replace"]
    assert existing(lake, first) == set()
    assert_whole(lake)


def outlast_credentials(
    stream: Stream, lake: Lake, latest: Callable[[], Callable[[], bool]]
) -> None:
    """One run. `latest` gives the test of whether the newest credentials are refused by now."""
    stream.sink["maintenance"] = AT_ONCE
    stream.start()
    first, readers = lake.needed_paths("parcel"), stream.readers()
    stream.run.wait_until(latest(), "the credentials to be refused")

    stream.change("UPDATE parcel SET weight = 1 WHERE id = 1", "DELETE FROM parcel WHERE id > 9")
    stream.run.wait_for(lambda: lake.operations("parcel")[-1], "replace")
    stream.change("UPDATE parcel SET weight = 2 WHERE id = 2")
    stream.run.wait_for(lambda: existing(lake, first), set())
    assert stream.readers() == readers, "the source was read again"
    stream.run.stop()
    assert_whole(lake)


def _digests(rows: list[Row]) -> list[tuple[int, str]]:
    """Short enough for a failure to show."""
    return [(row[0], hashlib.sha256(repr(row).encode()).hexdigest()) for row in rows]
