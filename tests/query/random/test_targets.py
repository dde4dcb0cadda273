"""Whole queries, many to a pipeline, through random writes, kills and restarts."""

import time
from collections.abc import Callable

import pyarrow
import pytest

from support.lake import Lake
from support.sizes import sized
from support.specs import Spec
from support.wait import reached

from .compare import differences
from .history import History
from .oracle import Rejected
from .queries import Query
from .trial import Trial

SHOWN = 3
FOLLOWING = "following the "


def read(lake: Lake, target: str) -> pyarrow.Table:
    return lake.table(target).scan().to_arrow_batch_reader().read_all()


def prepare(trial: Trial, lake: Lake, mode: str) -> tuple[dict[str, Query], Spec]:
    trial.tables.create_shop(whole_old_rows=mode == "append")
    if mode == "upsert" and trial.dice.chance(0.3):
        products = trial.tables.source.reference("SELECT * FROM products")
        trial.references = {"products": products | {"refresh": "200ms"}}
    drawn = trial.draw_queries(sized(10, 30))
    queries, refusals = trial.accepted(drawn, lake.sink, writeMode=mode)
    trial.count(len(queries), refusals)
    return queries, trial.spec(queries, lake.sink, writeMode=mode)


def disturb(trial: Trial, spec: Spec, transact: Callable[[], object], count: int) -> None:
    """Deals that many transactions to each of several runs, and kills it at a random moment."""
    for _ in range(sized(1, 3)):
        run = trial.tenon.start(spec)
        if trial.dice.chance(0.7):
            run.wait_for_log(FOLLOWING)
        for _ in range(count):
            transact()
            time.sleep(trial.dice.uniform(0, 0.03))
        run.kill()


def wrong_rows(trial: Trial, lake: Lake, name: str, query: Query) -> list[str]:
    try:
        answer = trial.oracle.answer(query)
    except Rejected:
        # Postgres finds a conflict of collations only at a row that has both values.
        return []
    found = trial.oracle.comparable(read(lake, name), answer.families)
    wrong = list(differences(answer, found, query.key))
    if wrong and trial.oracle.depends_on_plan(query):
        trial.tally["comparisons in which the plan decides what fails"] += 1
        wrong = list(differences(answer, found, query.key, lenient=True))
    return [f"row {key}: {difference}" for key, difference in wrong]


def report(trial: Trial, name: str, query: Query, moment: str, wrong: list[str]) -> None:
    heading = f"{name}, {moment}, has {len(wrong)} wrong rows:"
    trial.faults.append("\n".join([heading, query.sql, *(row[:1500] for row in wrong[:SHOWN])]))


@pytest.mark.soak
def test_an_upsert_target_equals_its_query(trial: Trial, lake: Lake) -> None:
    queries, spec = prepare(trial, lake, "upsert")

    def compare(moment: str) -> None:
        for name, query in list(queries.items()):
            if wrong := wrong_rows(trial, lake, name, query):
                report(trial, name, queries.pop(name), moment, wrong)

    if trial.dice.chance(0.6):
        trial.tenon.once(spec)
        compare("after its copy")
    disturb(trial, spec, trial.tables.transact, 15)
    trial.tenon.once(spec)
    compare("after kills")

    # A start may compare every row, so only a run that goes on shows the repairs by key.
    run = trial.tenon.start(spec)
    run.wait_for_log(FOLLOWING)
    for _ in range(sized(1, 2)):
        for _ in range(20):
            trial.tables.transact()
        behind = dict(queries)

        def settled(behind: dict[str, Query] = behind) -> bool:
            for name, query in list(behind.items()):
                if wrong_rows(trial, lake, name, query):
                    return run.status is not None
                del behind[name]
            return True

        if not reached(settled):
            compare("while it runs")
    # A target can be equal by chance while it is behind, and a stop leaves repairs to the next run.
    run.stop()
    trial.tenon.once(spec)
    compare("after a stop")
    trial.conclude()


@pytest.mark.soak
def test_an_append_target_has_each_change_as_of_its_transaction(trial: Trial, lake: Lake) -> None:
    queries, spec = prepare(trial, lake, "append")
    trial.tenon.once(spec)
    histories = {name: History(trial.oracle, query) for name, query in queries.items()}

    def transact() -> None:
        changes = trial.tables.transact()
        for history in histories.values():
            history.record(changes)

    disturb(trial, spec, transact, 15)
    for _ in range(10):
        transact()
    trial.tenon.once(spec)
    for name, history in histories.items():
        trial.tally["histories in which the plan decides what fails"] += history.is_lenient
        if wrong := history.differences(read(lake, name)):
            report(trial, name, queries[name], "as a history", wrong)
    trial.conclude()
