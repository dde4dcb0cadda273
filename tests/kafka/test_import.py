"""`tenon import enricher` prints a spec that runs as it is, or names what it cannot translate."""

import json
import re

import pytest
import yaml

from support.process import BAD_SPEC, Run, Tenon
from support.rows import Record
from support.specs import Spec

from .cluster import Cluster, Topic, numbered

PACKAGE = "io.wizzie.ks.enricher.enrichment.join.impl"
CONFIG = {"application.id": "app", "bootstrap.servers": "127.0.0.1:9092"}
JOIN = "SELECT * FROM STREAM a JOIN SELECT * FROM TABLE b USING j INSERT INTO STREAM c"
PLAIN = f"{PACKAGE}.StreamPreferredJoiner"


def plan_of(*queries: str, **joiners: str) -> Record:
    return {
        "queries": {f"query{number}": query for number, query in enumerate(queries)},
        "joiners": [{"name": name, "className": kind} for name, kind in joiners.items()],
    }


def imported(tenon: Tenon, plan: Record, config: Record = CONFIG, status: int = 0) -> Run:
    path = tenon.write("plan.json", json.dumps(plan))
    settings = tenon.write("config.json", json.dumps(config | {"file.bootstraper.path": str(path)}))
    return tenon.spawn(tenon.binary, "import", "enricher", settings).finish(status)


def config_of(kafka: Cluster) -> Record:
    return {"application.id": kafka.name, "bootstrap.servers": kafka.server.bootstrap_servers}


def test_a_plan_with_two_joins_a_by_and_a_chained_query_runs_unedited(
    tenon: Tenon, kafka: Cluster
) -> None:
    returns, sizes, zones = (kafka.topic(name).create() for name in ("returns", "sizes", "zones"))
    located, routed = kafka.topic("located"), kafka.topic("routed")
    sizes.send("p1", {"size": "XL", "weight": 0, "colour": "red"})
    kafka.table.send("7", {"zone": "north", "note": "from the depot"})
    zones.send("north", {"driver": "Ana", "id": 0})
    kafka.stream.send("p1", {"id": 1, "depot": 7, "weight": 5, "note": "fragile", "secret": 1})
    returns.send("p2", {"id": 2, "depot": "8"})
    plan = plan_of(
        f"""SELECT id, depot, weight, note FROM STREAM {kafka.stream.name}, {returns.name}
        JOIN SELECT size, weight FROM TABLE {sizes.name} USING plain
        JOIN SELECT * FROM STREAM {kafka.table.name} BY depot USING asking
        INSERT INTO STREAM {located.name}""",
        f"select * from stream {located.name} join select * from table {zones.name} by zone "
        f"using plain insert into table {routed.name}",
        plain=PLAIN,
        asking=f"{PACKAGE}.queryable.TablePreferredJoiner",
    )
    run = tenon.start(imported(tenon, plan, config_of(kafka)).stdout)
    run.wait_until(lambda: len(routed.read()) >= 2, "both messages")
    run.stop()
    first = {"id": 1, "depot": 7, "weight": 5, "size": "XL", "zone": "north"}
    first |= {"note": "from the depot"}
    second = {"id": 2, "depot": "8"}
    assert sorted(located.pairs()) == [("7", first), ("8", second)]
    assert sorted(routed.pairs()) == [("8", second), ("north", first | {"driver": "Ana"})]
    assert kafka.notifications() == [kafka.notification("8", "asking")]


def test_an_imported_pipeline_carries_on_where_enricher_stopped(
    tenon: Tenon, kafka: Cluster
) -> None:
    kafka.stream.fill(numbered(range(4)))
    kafka.commit_offset(f"{kafka.name}_enricher", kafka.stream, 2)
    query = f"SELECT * FROM STREAM {kafka.stream.name} INSERT INTO STREAM {kafka.output.name}"
    tenon.once(imported(tenon, plan_of(query), config_of(kafka)).stdout)
    assert kafka.output.pairs() == numbered([2, 3])


def test_multi_id_prefixes_all_but_global_inputs_and_the_notification_topic(
    tenon: Tenon, kafka: Cluster
) -> None:
    Topic(kafka, f"{kafka.name}_in").create().fill(numbered([7, 8]))
    kafka.table.send("7", {"zone": "north"})
    plan = plan_of(
        f"SELECT * FROM STREAM in JOIN SELECT * FROM TABLE {kafka.table.name} USING j "
        "INSERT INTO STREAM out",
        j=f"{PACKAGE}.queryable.StreamPreferredJoiner",
    )
    config = config_of(kafka) | {"multi.id": True, "global.topics": [kafka.table.name]}
    tenon.once(imported(tenon, plan, config).stdout)
    output = Topic(kafka, f"{kafka.name}_out")
    assert sorted(output.pairs()) == [("7", {"id": 7, "zone": "north"}), ("8", {"id": 8})]
    assert kafka.notifications() == [kafka.notification("8", "j")]


@pytest.mark.parametrize("merge", ["stream", "table"])
@pytest.mark.parametrize(
    ("package", "on_miss"),
    [
        (PACKAGE, None),
        (f"{PACKAGE}.queryable", {"notify": True}),
        (f"{PACKAGE.replace('.ks', '')}.queryableback", {"notify": True, "retry": "resend"}),
    ],
    ids=["plain", "queryable", "queryableback"],
)
def test_each_joiner_class_becomes_its_step(
    tenon: Tenon, merge: str, package: str, on_miss: Spec | None
) -> None:
    spec = imported(tenon, plan_of(JOIN, j=f"{package}.{merge.title()}PreferredJoiner")).stdout
    tenon.check(spec, "--offline")
    [step] = yaml.safe_load(spec)["tables"][0]["enrich"]
    assert (step["joinType"], step["merge"], step.get("onMiss")) == ("left", merge, on_miss)


def test_deliberate_differences_are_noted_in_comments(tenon: Tenon) -> None:
    query = JOIN.replace("USING", "BY depot USING")
    spec = imported(tenon, plan_of(query, j=f"{PACKAGE}.queryableback.TablePreferredJoiner")).stdout
    notes = " ".join(re.findall(r"#(.*)", spec))
    assert all(word in notes for word in ("null", "BY", "original")), notes


def test_by_key_is_no_by(tenon: Tenon) -> None:
    with_by = imported(tenon, plan_of(JOIN.replace("USING", "BY __KEY USING"), j=PLAIN)).stdout
    assert yaml.safe_load(with_by) == yaml.safe_load(imported(tenon, plan_of(JOIN, j=PLAIN)).stdout)


def test_a_plan_that_the_config_does_not_name_is_asked_for(tenon: Tenon) -> None:
    command = (tenon.binary, "import", "enricher", tenon.write("config.json", json.dumps(CONFIG)))
    assert "--plan" in tenon.spawn(*command).finish(BAD_SPEC).errors
    plan = tenon.write("plan.json", json.dumps(plan_of(JOIN, j=PLAIN)))
    tenon.check(tenon.spawn(*command, "--plan", plan).finish().stdout, "--offline")


REFUSALS = {
    "enricher": (
        plan_of(JOIN.replace("INSERT", "ENRICH WITH geo INSERT"), j=PLAIN)
        | {"enrichers": [{"name": "geo", "className": "org.example.Geo", "properties": {}}]},
        ("ENRICH WITH", "geo"),
    ),
    "custom class": (plan_of(JOIN, j="org.example.Fuzzy"), ("org.example.Fuzzy",)),
    "custom class with a familiar name": (
        plan_of(JOIN, j="org.example.StreamPreferredJoiner"),
        ("org.example.StreamPreferredJoiner",),
    ),
    "undeclared joiner": (plan_of(JOIN.replace("USING j", "USING absent"), j=PLAIN), ("absent",)),
    "broken query": (plan_of("SELECT * FROM STREAM a"), ("query0", "INSERT")),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_what_cannot_be_translated_is_refused_by_name(tenon: Tenon, case: str) -> None:
    plan, names = REFUSALS[case]
    run = imported(tenon, plan, status=BAD_SPEC)
    assert all(name in run.errors for name in names), run.errors
    assert run.stdout == ""
