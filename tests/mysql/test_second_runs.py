"""The server keeps one reader for each server id, and two runs of a spec have the same one."""

import signal

import pytest

from support.database import MARIADB, MYSQL, Database, on
from support.lake import Lake
from support.mirror import assert_mirrors, wait_for_mirror
from support.outage import RETRY
from support.process import FAILED, REFUSED, Tenon
from support.specs import Spec
from support.wait import wait_until

pytestmark = on(MYSQL, MARIADB)


@pytest.fixture
def spec(db: Database, lake: Lake) -> Spec:
    db.allow_append()
    db.create_parcels((1, 7))
    return db.pipeline(lake.sink, db.table("parcel"))


def test_a_run_into_another_warehouse_is_refused_while_the_first_follows_the_log(
    tenon: Tenon, db: Database, lake: Lake, spec: Spec
) -> None:
    scratch = Lake.embedded(tenon.folder / "scratch")
    trial = spec | {"sink": scratch.sink}
    tenon.once(spec)
    first = tenon.follow(spec)
    db.insert("parcel", (2, 7))
    wait_for_mirror(first, lake, db)
    reader = max(db.log_readers())

    errors = tenon.once(trial, REFUSED).errors
    assert "serverId" in errors
    [(host,)] = db.query("SELECT host FROM information_schema.processlist WHERE id = %s", reader)
    assert host in errors
    assert "serverId" in tenon.check(trial, status=REFUSED).errors
    tenon.check(spec)
    tenon.once(trial | {"source": spec["source"] | {"serverId": 77}})
    assert_mirrors(scratch, db)

    db.insert("parcel", (3, 7))
    wait_for_mirror(first, lake, db)
    assert reader in db.log_readers()
    assert RETRY not in first.stop().stderr
    wait_until(lambda: not db.log_readers(), "the server to miss its readers")
    tenon.once(trial)
    assert_mirrors(scratch, db)


def test_a_replacement_takes_over_from_a_frozen_run_which_then_does_no_harm(
    tenon: Tenon, db: Database, lake: Lake, spec: Spec
) -> None:
    spec["tables"][0]["writeMode"] = "append"
    tenon.once(spec)
    old = tenon.follow(spec)
    db.insert("parcel", (2, 7))
    old.wait_for(lambda: lake.rows("parcel", "id"), [(1,), (2,)])
    old.send(signal.SIGSTOP)
    db.insert("parcel", (3, 7))
    assert db.log_readers()

    new = tenon.follow(spec)
    new.wait_for(lambda: lake.rows("parcel", "id"), [(1,), (2,), (3,)])
    assert RETRY not in new.stderr
    old.send(signal.SIGCONT)
    assert "replaced" in old.finish(FAILED).errors
    db.insert("parcel", (4, 7))
    new.wait_for(lambda: lake.rows("parcel", "id"), db.rows("SELECT id FROM parcel"))
    new.stop()
