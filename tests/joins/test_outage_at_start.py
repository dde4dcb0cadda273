"""A server that is down at start is waited for: by a run without end, by the rest for a time."""

import pytest
import yaml

from support.database import Database
from support.lake import Lake
from support.outage import RETRY, down
from support.postgres import PgDatabase
from support.process import FAILED, WRONG_PASSWORD, Tenon
from support.specs import PARCEL_COLUMNS, Spec, from_files, step, table
from testbed import Postgres, RestCatalog
from testbed.ports import free_port

from .stores import POSTGRES, SERVERS, Site, on

JOINED = [(1, 7, "north")]
ONE_DEPOT = "SELECT 7 AS id, 'north' AS zone"


def from_a_file(tenon: Tenon, sink: Spec, reference: Spec | str) -> Spec:
    tenon.write("in/parcels.csv", "id,depot_id\n1,7\n")
    parcels = table("parcels.csv", "parcel", step(reference), columns=PARCEL_COLUMNS)
    return from_files(parcels, sink=sink)


@on(*SERVERS)
def test_a_run_waits_for_its_source_and_for_a_references_database(
    tenon: Tenon, site: Site, lake: Lake
) -> None:
    db = site.store
    assert isinstance(db, Database | PgDatabase)
    site.create_parcels("INT", 7)
    tenon.write("depots.csv", "id,zone\n7,north\n")
    other = Lake.embedded(tenon.folder / "other")
    filed = from_a_file(tenon, other.sink, db.reference(ONE_DEPOT))
    spec = site.pipeline(step("depots.csv"))
    with down(db.server, db.reconnect):
        of_source = tenon.start(spec)
        of_source.wait_for_log(RETRY, 2)
        of_reference = tenon.start(filed, "--wait", "5m")
        of_reference.wait_for_log(RETRY, 2)
    of_reference.finish()
    assert other.rows("parcel") == JOINED
    of_source.wait_for(lambda: lake.rows("parcel"), JOINED)
    of_source.stop()


def test_a_stream_waits_for_a_references_database_and_delivers_no_miss(
    tenon: Tenon, db: Database, lake: Lake, postgres: Postgres
) -> None:
    db.create_parcels((1, 7))
    depots = step({"uri": postgres.uri(), "query": ONE_DEPOT})
    with down(postgres):
        run = tenon.start(db.pipeline(lake.sink, db.table("parcel", depots)))
        run.wait_for_log(RETRY, 2)
    run.wait_for(lambda: lake.rows("parcel"), JOINED)
    run.stop()


@pytest.mark.parametrize("lake", ["open_catalog"], indirect=True)
def test_a_run_waits_for_its_catalog(
    tenon: Tenon, db: Database, lake: Lake, open_catalog: RestCatalog
) -> None:
    db.create_parcels((1, 7))
    with down(open_catalog):
        run = tenon.start(db.pipeline(lake.sink, db.table("parcel")))
        run.wait_for_log(RETRY, 2)
    run.wait_for(lambda: lake.rows("parcel"), [(1, 7)])
    run.stop()


@on(POSTGRES)
def test_every_command_gives_up_but_an_endless_run(tenon: Tenon, site: Site, lake: Lake) -> None:
    db = site.store
    assert isinstance(db, PgDatabase)
    site.create_depots("INT", (1, 7, "north"))
    site.create_parcels("INT", 7)
    spec = site.pipeline()
    filed = from_a_file(tenon, lake.sink, db.reference())
    with down(db.server, db.reconnect):
        endless = tenon.start(spec)
        endless.wait_for_log(RETRY)
        commands = [["check"], ["run", "--once"], ["verify"], ["preview"], ["resync", "parcel"]]
        runs = [tenon.command(name, spec, *options) for name, *options in commands]
        path = tenon.write("filed.yaml", yaml.safe_dump(filed))
        runs.append(tenon.spawn(tenon.binary, "run", path))
        for run in runs:
            assert f"{db.server.host}:{db.server.port}" in run.finish(FAILED).errors
            assert RETRY in run.stderr
        assert endless.status is None, endless.stderr
    endless.wait_for(lambda: lake.rows("parcel"), JOINED)
    endless.stop()


@pytest.fixture(params=["source", "reference", "sink"])
def unreachable(request: pytest.FixtureRequest, tenon: Tenon, lake: Lake) -> Spec:
    """A pipeline with one server, which is not there."""
    address = f"127.0.0.1:{free_port()}"
    tenon.write("depots.csv", "id,zone\n7,north\n")
    if request.param == "sink":
        return from_a_file(tenon, {"uri": f"http://{address}", "namespace": "lake"}, "depots.csv")
    if request.param == "reference":
        reference = {"uri": f"postgres://u:{WRONG_PASSWORD}@{address}/shop", "query": ONE_DEPOT}
        return from_a_file(tenon, lake.sink, reference)
    uri = f"mysql://u:{WRONG_PASSWORD}@{address}/shop"
    return from_files(table("parcel", "parcel"), sink=lake.sink, kind="mysql", uri=uri)


@pytest.mark.parametrize("command", ["check", "run"])
def test_wait_sets_how_long_a_server_is_tried(
    tenon: Tenon, unreachable: Spec, command: str
) -> None:
    for wait, is_retried in {"0s": False, "1s": True}.items():
        run = tenon.command(command, unreachable, "--wait", wait).finish(FAILED)
        assert "127.0.0.1" in run.errors
        assert (RETRY in run.stderr) == is_retried, run.stderr


def test_sigterm_ends_the_wait(tenon: Tenon, unreachable: Spec) -> None:
    run = tenon.start(unreachable, "--wait", "1h")
    run.wait_for_log(RETRY)
    run.stop()


@on(*SERVERS)
def test_a_refused_login_is_not_waited_out(tenon: Tenon, site: Site) -> None:
    db = site.store
    assert isinstance(db, Database | PgDatabase)
    site.create_parcels("INT")
    wrong = {"uri": db.uri.replace(db.server.password, WRONG_PASSWORD)}
    spec = site.pipeline(site.step(ONE_DEPOT))
    of_reference = site.pipeline(step(db.reference(ONE_DEPOT) | wrong))
    for refused in (spec | {"source": spec["source"] | wrong}, of_reference):
        assert RETRY not in tenon.run(refused, FAILED).stderr
