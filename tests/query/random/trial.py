"""What the tests share: queries that both sides take, their spec, and the count of the rest."""

import json
import re
from collections import Counter
from collections.abc import Mapping

import pytest

from differential.dice import Dice
from support import specs
from support.postgres import PgDatabase
from support.process import BAD_SPEC, Tenon
from support.specs import Spec

from .oracle import Answer, Oracle, Rejected
from .queries import Draft, Query
from .tables import Source, Tables

REFUSAL = re.compile(r"^error: (.*)\n.*?(\w+)\.sql:\d+(?:.*\n(?!error))*.*", re.MULTILINE)
LEAST_ACCEPTED = 0.25


class Trial:
    def __init__(self, tenon: Tenon, source: Source, dialect: str, dice: Dice, origin: str) -> None:
        self.tenon = tenon
        self.dice = dice
        self.oracle = Oracle(source, dice)
        self.tables = Tables(source, dialect, dice, wild=dice.choice((0.02, 0.1, 0.25)))
        self.tally: Counter[str] = Counter()
        self.source_keys: Spec = {}
        self.references: Spec = {}
        self.faults: list[str] = []
        self._origin = f"{dialect}, {origin}, time zone {self.oracle.zone}"

    def close(self) -> None:
        self.oracle.close()
        self.tenon.write("statements.sql", "".join(f"{one};\n" for one in self.tables.journal))

    def ask(self, query: Query) -> Answer | None:
        try:
            self.oracle.vet(query)
            return self.oracle.answer(query)
        except Rejected as error:
            print(f"rejected: {error}")
            return None

    def draw_queries(self, count: int) -> dict[str, Query]:
        """By their targets. Most of those with an empty result are drawn again."""
        queries: dict[str, Query] = {}
        while len(queries) < count:
            query = Draft(self.tables).query()
            answer = self.ask(query)
            self.tally["rejected by the server"] += answer is None
            if answer and (answer.rows or self.dice.chance(0.1)):
                queries[f"q{len(queries)}"] = query
        return queries

    def spec(self, queries: Mapping[str, Query], sink: Spec, suffix: str = "", **keys: str) -> Spec:
        source = self.tables.source
        tables = []
        for name, query in queries.items():
            self.tenon.write(f"{name}.sql", query.sql)
            tables.append({"target": name + suffix, "query": {"file": f"{name}.sql"}} | keys)
        kind = "postgres" if isinstance(source, PgDatabase) else "mysql"
        spec = specs.pipeline({"kind": kind, "uri": source.uri} | self.source_keys, sink, *tables)
        spec |= {"references": self.references} if self.references else {}
        return spec | {"pipeline": source.name, "deadLetter": {"uri": "bad.jsonl"}}

    def accepted(
        self, queries: Mapping[str, Query], sink: Spec, suffix: str = "", **keys: str
    ) -> tuple[dict[str, Query], dict[str, str]]:
        """Those that `tenon check` takes, and its error for each of the others."""
        left, refusals = dict(queries), {}
        while left:
            run = self.tenon.check(self.spec(left, sink, suffix, **keys), status=(0, BAD_SPEC))
            if run.status == 0:
                break
            found = {refusal[2]: refusal[0] for refusal in REFUSAL.finditer(run.errors)}
            assert found, f"no error points into a query:\n{run.errors}"
            refusals |= found
            left = {name: query for name, query in left.items() if name not in found}
        return left, refusals

    def count(self, accepted: int, refusals: Mapping[str, str]) -> None:
        self.tally["accepted"] += accepted
        for refusal in refusals.values():
            reason = re.sub(r"`[^`]*`", "_", refusal.splitlines()[0].removeprefix("error: "))
            self.tally[f"refused: {reason}"] += 1
            print(refusal)
        assert accepted >= LEAST_ACCEPTED * (accepted + len(refusals)), self.tally

    def conclude(self) -> None:
        self.tally["mismatches"] = len(self.faults)
        print(f"tally of {self._origin}: {json.dumps(self.tally)}")
        if self.faults:
            pytest.fail("\n\n".join([self._origin, *self.faults]), pytrace=False)
