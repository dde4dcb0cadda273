"""One pipeline with one spec, which lives through rounds of events with nobody's help."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from support import specs
from support.lake import Lake
from support.process import Run, Tenon
from support.specs import Spec
from support.wait import reached

from . import oracle
from .event import Event
from .schema import Step, Target
from .servers import Server
from .writes import Writes

COPYING = "snapshotting again"
DEFINITION = re.compile(r"CREATE|ALTER|DROP|RENAME")


def _step(step: Step) -> Spec:
    link = step.link
    return specs.step(
        {"follow": link.parent.name},
        table=link.name,
        on={column.name: referenced.name for column, referenced in link.pairs},
        select=[column.name for column in step.select] or None,
        joinType=step.join,
        onChange="repair",
    )


def _entry(server: Server, target: Target) -> Spec:
    entry = server.db.table(target.table.name, *map(_step, target.steps), target=target.name)
    return entry | ({"columnFilter": [c.name for c in target.kept]} if target.kept else {})


class Pipeline:
    def __init__(self, tenon: Tenon, lake: Lake, server: Server, writes: Writes) -> None:
        self._tenon = tenon
        self._server = server
        self._dice = server.dice
        self._writes = writes
        self._targets = oracle.Targets(lake)
        entries = [_entry(server, target) for target in server.schema.targets]
        self._spec = server.db.pipeline(lake.sink, *entries, chunkRows=self._dice.choice((7, 100)))
        self._run: Run | None = None
        self._unjudged: list[Run] = []
        """The runs since the last that paid all its debts."""
        self._may_copy = False
        self._agreed_at = 0
        """The line of the journal at which the targets were last right."""
        self.drawn: Counter[str] = Counter()

    def play(self, events: Sequence[Event]) -> None:
        """Deals the events to rounds. A copy can hide a mistake, so a round has only a few."""
        deck = self._dice.sample(events, len(events))
        while deck:
            rounds = [*[(self._running, 2)] * 2, (self._stopped, 4), (self._killed, 2)]
            for round_, most in self._dice.sample(rounds, len(rounds)):
                if hand := deck[:most]:
                    del deck[:most]
                    round_(hand)
        if self._run:
            self.catch_up()

    def catch_up(self) -> None:
        self._stop()
        self._start("--once").finish()
        self._run = None
        self._compare(self._expected())
        self._unjudged.clear()
        self._may_copy = False

    def _running(self, events: Sequence[Event]) -> None:
        self._following()
        self._happen(events, "running")
        self._settle()

    def _settle(self) -> None:
        run = self._following()
        expected = self._expected()
        reached(lambda: run.status is not None or self._agree(expected))
        assert run.status is None, run.stderr
        self._compare(expected)

    def _stopped(self, events: Sequence[Event]) -> None:
        self._stop()
        self._happen(events, "stopped")
        if self._dice.chance(0.5):
            self.catch_up()
        else:
            self._settle()

    def _killed(self, events: Sequence[Event]) -> None:
        """Once just after an event, and once when it has committed a part of a backlog."""
        self._following()
        self._happen(events[:1], "killed")
        self._kill()
        self._happen(events[1:], "killed")
        targets = self._server.schema.targets
        versions = list(map(self._targets.version, targets))
        if not self._agree(self._expected()):
            run = self._start()
            run.wait_until(
                lambda: list(map(self._targets.version, targets)) != versions, "a commit"
            )
            self._kill()
        self._settle()

    def _happen(self, events: Sequence[Event], state: str) -> None:
        for event in events:
            self._writes.some()
            self._server.note(f"-- event: {event.name}")
            self._may_copy |= event.may_copy
            event.happen()
            self.drawn.update((event.name, state))
            # With no write after it, nothing but the event itself tells Tenon of it.
            if self._dice.chance(0.6):
                self._server.note("-- writes")
                self._writes.some()

    def _start(self, *options: str) -> Run:
        self._server.note(" ".join(["-- tenon run", *options]))
        self._run = self._tenon.start(self._spec, *options)
        self._unjudged.append(self._run)
        return self._run

    def _following(self) -> Run:
        run = self._run or self._start()
        run.wait_for_log("following the ")
        return run

    def _stop(self) -> None:
        if self._run:
            self._server.note("-- SIGTERM")
            self._run.stop()
            self._run = None

    def _kill(self) -> None:
        assert self._run
        self._server.note("-- kill -9")
        self._run.kill()
        self._run = None

    def _expected(self) -> dict[Target, oracle.Contents]:
        return {t: oracle.expected(self._server, t) for t in self._server.schema.targets}

    def _agree(self, expected: dict[Target, oracle.Contents]) -> bool:
        found = self._targets.found
        return not any(oracle.differences(found(it), wanted) for it, wanted in expected.items())

    def _compare(self, expected: dict[Target, oracle.Contents]) -> None:
        lines = []
        for target, wanted in expected.items():
            if differences := oracle.differences(self._targets.found(target), wanted):
                lines.append(f"{target.name} differs from {oracle.query(self._server, target)}")
                lines += [f"  {difference}" for difference in differences]
        if not self._may_copy:
            logs = (line for run in self._unjudged for line in run.stderr.splitlines())
            lines += [f"no event needs this: {line}" for line in logs if COPYING in line]
        if lines:
            raise AssertionError("\n".join(lines))
        self._agreed_at = len(self._server.journal.read_text().splitlines())
        self._server.note("-- every target is right")
        self._writes.top_up()

    @contextmanager
    def explaining(self, seed: int) -> Iterator[None]:
        """Adds to any failure what it takes to repeat it."""
        try:
            yield
        except Exception as error:
            journal = self._server.journal
            lines = journal.read_text().splitlines()
            definitions = filter(DEFINITION.match, lines[: self._agreed_at])
            notes = [
                "\nThe tables, and every statement since the targets were last right:",
                *definitions,
                *lines[self._agreed_at :],
                f"\nTENON_SEEDS={seed} repeats this. All statements are in {journal},",
                "beside the spec and the output of each run.",
            ]
            error.add_note("\n".join(notes))
            raise
