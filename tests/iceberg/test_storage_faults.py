"""A full disk or a failing S3 commits nothing in part, and the rows arrive afterwards."""

import random
import re
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import pytest
import yaml

from support.database import Database
from support.lake import Lake
from support.process import FAILED, WRONG_PASSWORD, Tenon
from support.rows import Row
from testbed import Minio

from . import storage
from .faulty_store import FaultyStore
from .feed import Feed, parcels
from .marks import on_catalog
from .stream import Stream

KIB = 1024


def bulky(ids: range) -> list[Row]:
    """About 1 KiB a row, however it is compressed."""
    noise = random.Random(1)
    return [(key, noise.randbytes(KIB).hex(), 1) for key in ids]


@pytest.fixture
def small_disk(tenon: Tenon) -> Iterator[Path]:
    """The embedded catalog's folder, with room for 2 MiB."""
    folder = tenon.folder / "warehouse"
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", folder]
    if subprocess.run(mount, capture_output=True, check=False).returncode != 0:
        pytest.skip("mounting a tmpfs needs root")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def test_a_full_disk_stops_the_run_at_any_step_and_the_next_resumes(
    tenon: Tenon, feed: Feed, lake: Lake, small_disk: Path
) -> None:
    feed.sink["maintenance"] = False
    feed.commit(*parcels(range(20)))
    before = feed.rows
    feed.write(*bulky(range(2)), delete=[5])
    filler = small_disk / "filler"

    # Each round leaves room for one more page, so each write of the commit fails in turn.
    for failures in range(100):
        with filler.open("wb", buffering=0) as file:
            with suppress(OSError):
                while True:
                    file.write(bytes(4 * KIB))
            file.truncate(file.tell() - failures * 4 * KIB)
        run = tenon.run(feed.spec, (0, FAILED))
        filler.unlink()
        if run.status == 0:
            break
        assert "No space left" in run.errors or "disk is full" in run.errors
        assert re.search(r"help: free .* nothing .*is lost", run.errors)
        assert lake.rows("parcel") == before
    assert failures >= 4
    lake.assert_rows("parcel", feed.rows)
    storage.assert_whole(lake)


def test_a_file_that_cannot_be_finished_is_not_committed(
    tenon: Tenon, feed: Feed, lake: Lake
) -> None:
    feed.commit(*parcels(range(20)))
    before = feed.rows
    feed.write(*bulky(range(10, 600)))
    spec = tenon.write("pipeline.yaml", yaml.safe_dump(feed.spec))
    limited = 'trap "" XFSZ; ulimit -f 256; exec "$@"'
    run = tenon.spawn("bash", "-c", limited, "bash", tenon.binary, "run", spec).finish(FAILED)
    assert "File too large" in run.errors
    assert lake.rows("parcel") == before
    tenon.run(feed.spec)
    lake.assert_rows("parcel", feed.rows)


@on_catalog("strict_catalog")
def test_a_run_outlasts_an_s3_that_answers_503(stream: Stream, lake: Lake, s3: Minio) -> None:
    with FaultyStore(s3) as store:
        stream.sink["properties"] = s3.properties | {"s3.endpoint": store.endpoint}
        stream.start()
        before = stream.rows
        # The manifest list is the last file of a commit.
        store.is_down = lambda request: request.method == "PUT" and "snap-" in request.path
        stream.apply("UPDATE parcel SET weight = 1 WHERE id = 1", "DELETE FROM parcel WHERE id = 2")
        stream.run.wait_for_log("warning")
        assert store.refused
        assert lake.rows("parcel") == before
        store.is_down = lambda _: False
        stream.settle()
        stream.run.stop()
    storage.assert_whole(lake)


@on_catalog("oauth_catalog")
def test_a_run_outlasts_an_outage_of_s3(db: Database, stream: Stream, s3: Minio) -> None:
    stream.start()
    s3.stop()
    try:
        warnings = stream.run.stderr.count("warning")
        db.run("UPDATE parcel SET weight = 1")
        stream.run.wait_for_log("warning", warnings + 1)
    finally:
        s3.start()
    stream.settle()
    stream.run.stop()


@on_catalog("strict_catalog")
def test_keys_that_s3_refuses_stop_the_run(feed: Feed, s3: Minio) -> None:
    feed.sink["properties"] = s3.properties | {"s3.secret-access-key": WRONG_PASSWORD}
    assert "trying again" not in feed.commit(*parcels([1]), status=FAILED).stderr
