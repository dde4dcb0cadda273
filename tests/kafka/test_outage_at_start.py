"""A broker that is down at start is waited for, whichever part it plays."""

import yaml

from support.outage import RETRY, down
from support.process import Tenon
from support.rows import jsonl, parse_jsonl
from support.specs import from_files, table

from .cluster import Cluster


def test_a_source_a_reference_and_a_sink_are_waited_for(tenon: Tenon, kafka: Cluster) -> None:
    kafka.stream.send("7", {"id": 1})
    kafka.table.send("7", {"zone": "north"})
    tenon.write("in/parcels.jsonl", jsonl({"depot_id": 7}))
    copies = kafka.topic("copies").create()
    specs = {
        "source": kafka.joining(),
        "reference": from_files(table("parcels.jsonl", "-", kafka.joiner(on={"depot_id": "$key"}))),
        "sink": from_files(table("parcels.jsonl", copies.name), sink=kafka.sink),
    }
    with down(kafka.server):
        runs = {}
        for part, spec in specs.items():
            named = spec | {"pipeline": f"{kafka.name}-{part}"}
            path = tenon.write(f"{part}.yaml", yaml.safe_dump(named))
            patience = [] if part == "source" else ["--wait", "5m"]
            runs[part] = tenon.spawn(tenon.binary, "run", path, *patience)
        for run in runs.values():
            run.wait_for_log(RETRY)
    assert parse_jsonl(runs["reference"].finish().stdout) == [{"depot_id": 7, "zone": "north"}]
    runs["sink"].finish()
    assert copies.values() == [{"depot_id": 7}]
    runs["source"].wait_for(kafka.output.values, [{"id": 1}])
    runs["source"].stop()
