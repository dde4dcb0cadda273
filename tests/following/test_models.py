"""Random writes, kills and restarts, against a replay of the transactions or the server's JOIN."""

import os
from collections.abc import Sequence

import pytest

from support.lake import Lake
from support.process import Tenon
from support.rows import Row, ordered, pick
from support.specs import JOIN_TYPES, ZONE, Spec, projects, step

from .network import (
    POSTGRES,
    REGION,
    Network,
    Source,
    disturb,
    enriched,
    followed,
    on,
    pipeline,
    region_step,
    start,
)

SEED = int(os.environ.get("TENON_SEED", "1"))
PARCEL = ("id", "depot_id", "version")
DEPOT = ("zone", "region_id")


def assert_history(network: Network, copied: Sequence[Row], logged: Sequence[Row]) -> None:
    """The copy is the join after some transaction, and the rest is each later one at its commit."""
    later: list[Row] = []
    copies: list[list[Row]] = []
    for transaction in reversed(network.log):
        if len(later) == len(logged):
            assert ordered(logged) == ordered(later)
            tables = transaction.after
            copies.append(
                ordered(("insert", *enriched(p, tables)) for p in tables["parcel"].values())
            )
        later += transaction.history()
    assert ordered(copied) in copies


def test_an_append_target_equals_a_replay_of_the_transactions(
    tenon: Tenon, source: Source, lake: Lake
) -> None:
    network = Network(source, SEED)
    steps = followed(select=list(DEPOT)), region_step({"follow": "region"})
    table = source.table("parcel", *steps, writeMode="append", metadata=[{"from": "commit_ts"}])
    spec = pipeline(source, lake.sink, table)
    disturb(tenon, spec, network, SEED)
    tenon.once(spec)

    records, columns = lake.records("parcel"), ("_op", *PARCEL, ZONE, REGION)
    copied = pick((record for record in records if record["_commit_ts"] is None), *columns)
    logged = pick((record for record in records if record["_commit_ts"] is not None), *columns)
    assert len(logged) > 300
    assert_history(network, copied, logged)
    lake.assert_rows("parcel__depot", source.rows("SELECT * FROM depot"))


def joins(depot: Spec, region: Spec) -> dict[str, tuple[list[Spec], str]]:
    """By the name of a target, its steps and the same as SQL."""
    match = "depot d ON d.id = p.depot_id"
    exists = "EXISTS (SELECT 1 FROM depot d WHERE d.id = p.depot_id)"
    queries = {
        "left": f"SELECT p.*, zone FROM parcel p LEFT JOIN {match}",
        "inner": f"SELECT p.*, zone FROM parcel p JOIN {match}",
        "left semi": f"SELECT * FROM parcel p WHERE {exists}",
        "left anti": f"SELECT * FROM parcel p WHERE NOT {exists}",
    }
    chained = {
        "left": "LEFT JOIN region r ON r.id = d.region_id",
        "inner": "JOIN region r ON r.id = d.region_id",
        "left anti": "WHERE NOT EXISTS (SELECT 1 FROM region r WHERE r.id = d.region_id)",
    }
    repair: Spec = {"onChange": "repair"} | ({} if "follow" in depot else {"refresh": "100ms"})
    found = {
        kind.replace(" ", "_"): ([step(depot, joinType=kind, **repair)], queries[kind])
        for kind in JOIN_TYPES
    }
    for kind, clause in chained.items():
        steps = [
            step(depot, select=list(DEPOT), **repair),
            region_step(region, joinType=kind, **repair),
        ]
        columns = "p.*, zone, region_id" + ", name" * projects(kind)
        query = f"SELECT {columns} FROM parcel p LEFT JOIN {match} {clause}"
        found[f"chained_{kind.replace(' ', '_')}"] = (steps, query)
    return found


def check_repairs(tenon: Tenon, source: Source, lake: Lake, depot: Spec, region: Spec) -> None:
    network, targets = Network(source, SEED), joins(depot, region)
    tables = [source.table("parcel", *steps, target=name) for name, (steps, _) in targets.items()]
    spec = pipeline(source, lake.sink, *tables)
    disturb(tenon, spec, network, SEED)

    # The first round is mostly mended by the comparison at the start, and the others key by key.
    run = start(tenon, spec)
    for _ in range(3):
        network.transact(60)
        for name, (_, query) in targets.items():
            run.wait_for(lambda name=name: lake.rows(name), source.rows(query))
    run.stop()
    for name, (_, query) in targets.items():
        lake.assert_rows(name, source.rows(query))


def test_a_repaired_target_equals_the_servers_join(
    tenon: Tenon, source: Source, lake: Lake
) -> None:
    check_repairs(tenon, source, lake, {"follow": "depot"}, {"follow": "region"})


@on("mysql", POSTGRES)
@pytest.mark.parametrize("lake", ["open_catalog"], indirect=True)
def test_so_does_one_whose_references_are_queries(tenon: Tenon, source: Source, lake: Lake) -> None:
    depot, region = (source.reference(f"SELECT * FROM {name}") for name in ("depot", "region"))
    check_repairs(tenon, source, lake, depot, region)
