"""What an append target must hold, from the server's answers at the end of each transaction."""

from collections import Counter
from collections.abc import Mapping, Sequence

import pyarrow

from support.rows import Record

from .oracle import Answer, Oracle, Rejected
from .queries import Query
from .tables import Change


class History:
    """Starts with the copy, as the tables are now."""

    def __init__(self, oracle: Oracle, query: Query) -> None:
        self._oracle = oracle
        self._query = query
        self._families: dict[str, str] = {}
        self._expected: list[Record] = []
        self._failed: Counter[int] = Counter()
        self._latest: dict[int, Record] = {}
        self._deletes: dict[int, list[Record | None]] = {}
        """For each key's deletes, the row that it had delivered, if it had."""
        self.is_lenient = False
        self.record({query.stream.name: [("insert", key) for key in query.stream.rows]})

    def record(self, changes: Mapping[str, Sequence[Change]]) -> None:
        own = changes[self._query.stream.name]
        if not own:
            return
        self.is_lenient = self.is_lenient or self._oracle.depends_on_plan(self._query)
        keys = [key for _, key in own]
        try:
            answer = self._oracle.answer(self._query, keys)
        except Rejected as error:
            answer, self.is_lenient = Answer(failures=dict.fromkeys(keys, str(error))), True
        self._families |= answer.families
        self._failed.update(answer.failures.keys())
        for operation, key in own:
            before = self._latest.pop(key, None)
            if operation == "delete":
                self._deletes.setdefault(key, []).append(before)
            elif key in answer.rows:
                self._latest[key] = answer.rows[key]
                self._expected.append(answer.rows[key] | {"_op": operation})

    def differences(self, target: pyarrow.Table) -> list[str]:
        records, key = self._oracle.comparable(target, self._families), self._query.key
        found = Counter(tuple(record.items()) for record in records if record["_op"] != "delete")
        expected = Counter(tuple(record.items()) for record in self._expected)
        missing = [] if self.is_lenient else [dict(row) for row in (expected - found).elements()]
        extra = [dict(row) for row in (found - expected).elements()]
        extra = [row for row in extra if not (self.is_lenient and self._failed[row[key]])]
        wrong = [(row[key], f"lacks {row}") for row in missing]
        wrong += [(row[key], f"should not have {row}") for row in extra]
        deletes = [record for record in records if record["_op"] == "delete"]
        for number in sorted(self._deletes.keys() | {int(record[key]) for record in deletes}):
            own = [record for record in deletes if record[key] == number]
            wrong += [(number, text) for text in self._wrong_deletes(number, own)]
        return [text for _, text in sorted(wrong)]

    def _wrong_deletes(self, key: int, found: Sequence[Record]) -> list[str]:
        """A row that was delivered needs its delete. Any other may have one, as none is joined."""
        made = self._deletes.get(key, [])
        delivered = [row for row in made if row and not self.is_lenient]
        if not len(delivered) <= len(found) <= len(made):
            return [f"has {len(found)} deletes of {key}, for {made}"]
        joined = [name for name, is_joined in self._query.joined.items() if is_joined]
        return [
            *(f"a delete is joined: {r}" for r in found if any(r[n] is not None for n in joined)),
            *(
                f"no delete has the old values of {row}: {found}"
                for row in delivered
                if not any(self._is_delete_of(row, record) for record in found)
            ),
        ]

    def _is_delete_of(self, row: Record, delete: Record) -> bool:
        own = [name for name, is_joined in self._query.joined.items() if not is_joined]
        others = set(own) - {self._query.stream.id} - self._query.constants
        is_bare = all(delete[name] in (None, delete[self._query.key]) for name in others)
        return is_bare or all(delete[name] == row[name] for name in own)
