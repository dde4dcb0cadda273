"""Whatever fails and whenever, no row is lost, doubled or stale, and no reader sees a part."""

import random
from collections import Counter
from contextlib import ExitStack

import pytest

from support.database import Database
from support.lake import Lake
from support.postgres import PgDatabase
from support.process import Tenon
from support.specs import ZONE, Spec, step

from .audit import APPENDED, TARGETS, UPSERTED, Auditor
from .background import repeating
from .bank import Bank
from .disk import small_disk
from .plan import Round, rounds
from .proxies import DatabaseProxy, HttpProxy, Proxy
from .storm import Storm
from .supervisor import Supervisor

BUSY = {"targetFileSize": "32Ki", "maintenance": {"keepSnapshots": 5, "deleteAfter": "2s"}}


def pipeline(db: Database | PgDatabase, lake: Lake, proxies: dict[str, Proxy], plan: Round) -> Spec:
    uri = proxies["database"].route(db.uri)
    depot = step(db.reference() | {"uri": uri})
    upserted = db.table("account", depot, target=UPSERTED)
    appended = db.table("account", depot, target=APPENDED, writeMode="append")
    if plan.is_partitioned:
        upserted["partitionBy"], appended["partitionBy"] = [ZONE], ["bucket(2, id)"]
    sink = lake.sink | BUSY | {"formatVersion": plan.format_version}
    if "catalog" in proxies:
        sink["uri"] = proxies["catalog"].route(sink["uri"])
    return db.pipeline(sink, upserted, appended, uri=uri, chunkRows=50)


@pytest.mark.soak
@pytest.mark.parametrize("plan", rounds(), ids=str)
def test_targets_equal_the_source_through_random_faults(
    request: pytest.FixtureRequest, tenon: Tenon, tally: dict[str, Counter[str]], plan: Round
) -> None:
    with ExitStack() as stack:
        if plan.source == "mysql":
            db = request.getfixturevalue("db")
            db.allow_append()
        else:
            db = stack.enter_context(PgDatabase(request.getfixturevalue("postgres")))
        proxies: dict[str, Proxy] = {"database": stack.enter_context(DatabaseProxy(db.server))}
        if plan.catalog == "rest":
            catalog = request.getfixturevalue("oauth_catalog")
            proxies["S3"] = stack.enter_context(HttpProxy(catalog.s3))
            proxies["catalog"] = stack.enter_context(HttpProxy(catalog, proxies["S3"]))
            disk, lake = None, Lake.rest(catalog)
        else:
            disk = stack.enter_context(small_disk(tenon.folder / "disk"))
            lake = Lake.embedded(disk.folder / "warehouse")
        stack.callback(tenon.close)

        bank = Bank(db, random.Random(f"bank {plan}"))
        auditor = Auditor(lake, bank)
        supervisor = Supervisor(tenon, pipeline(db, lake, proxies, plan))
        with repeating(auditor.read, pause=0.2, rest=1) as reader:
            with repeating(bank.transact, pause=0.03) as writer:
                chance = random.Random(f"storm {plan}")
                storm = Storm(chance, supervisor, auditor, proxies, disk, [reader, writer])
                storm.rage(plan.faults)
            storm.wait_until_caught_up()
            supervisor.run.stop()
        auditor.check_the_end()

    assert all(auditor.checked[name] > 0 for name in TARGETS)
    for heading, counts in {
        "faults that hit": storm.hits,
        "exits that were allowed": supervisor.exits,
        "snapshots checked meanwhile": auditor.checked,
        "compactions seen": Counter({f"format {plan.format_version}": len(auditor.compactions)}),
    }.items():
        tally.setdefault(heading, Counter()).update(counts)
