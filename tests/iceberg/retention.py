"""The properties of retention, and a model of what Tenon adds to the rules of the table spec."""

from collections.abc import Iterator

from support.lake import POSITION
from support.specs import Spec

from .metadata import DAY, HOUR, Json, now, snapshots

COUNT = "history.expire.min-snapshots-to-keep"
AGE = "history.expire.max-snapshot-age-ms"
REF_AGE = "history.expire.max-ref-age-ms"
BY_CATALOG = "write.metadata.delete-after-commit.enabled"
BY_TENON = "tenon.deletes-old-metadata"
LOG_LENGTH = "write.metadata.previous-versions-max"


class Retention:
    """For a table with fewer than 2,000 snapshots. `keepFor` must be in hours."""

    def __init__(self, document: Json, maintenance: Spec) -> None:
        self._snapshots = snapshots(document)
        self._own = {key for key, each in self._snapshots.items() if POSITION in each["summary"]}
        self._properties = document["properties"]
        self._keep_count = maintenance.get("keepSnapshots")
        keep_for = maintenance.get("keepFor")
        self._keep_for = keep_for and int(keep_for.removesuffix("h")) * HOUR
        self._main = document["refs"]["main"]
        self.refs = {
            name: ref
            for name, ref in document["refs"].items()
            if name == "main"
            or self._age(ref["snapshot-id"]) < (self._setting(ref, REF_AGE) or float("inf"))
        }

    def kept(self, expired_by_java: set[int]) -> set[int]:
        others, main = self._snapshots.keys() - self._own, self._history(self._main)
        return (
            {*main[: self._newest_of_main()], *self._down_to_the_last_counted_of_others()}
            | (self._younger_than(self._keep_for or 0) & set(main))
            | (others - expired_by_java)
            | (others & self._outside_refs_and_young_for_main())
            | (self._own & {*self._held_by_other_refs(), *self._younger_than(self._own_age())})
        )

    def may_wait(self, kept: set[int]) -> bool:
        """Snapshots that go by their number alone wait until they are a tenth of Tenon's."""
        due = self._snapshots.keys() - kept
        return not self._own_age() and due <= self._own and len(due) * 10 < len(kept & self._own)

    def _down_to_the_last_counted_of_others(self) -> list[int]:
        """A gap in the history would take the snapshots below it out of `main`'s count."""
        counted = self._history(self._main)[: self._setting(self._main, COUNT) or 1]
        while counted and counted[-1] in self._own:
            counted.pop()
        return counted

    def _own_age(self) -> int:
        return self._keep_for or self._setting(self._main, AGE) or (0 if self._keep_count else DAY)

    def _newest_of_main(self) -> int:
        least = self._setting(self._main, COUNT) or 100
        has_age = self._keep_for or self._setting(self._main, AGE)
        return self._keep_count or (least if has_age else max(least, 100))

    def _held_by_other_refs(self) -> Iterator[int]:
        for name, ref in self.refs.items():
            yield ref["snapshot-id"]
            if name != "main" and ref["type"] == "branch":
                history = self._history(ref)
                yield from history[: self._setting(ref, COUNT) or 1]
                yield from self._younger_than(self._setting(ref, AGE) or 0) & set(history)

    def _outside_refs_and_young_for_main(self) -> set[int]:
        inside = {key for history in self._histories() for key in history}
        return self._younger_than(self._setting(self._main, AGE) or 0) - inside

    def _histories(self) -> list[list[int]]:
        return [self._history(ref) for ref in self.refs.values() if ref["type"] == "branch"]

    def _setting(self, ref: Json, name: str) -> int | None:
        value = ref.get(name.removeprefix("history.expire."), self._properties.get(name))
        return None if value is None else int(value)

    def _history(self, ref: Json) -> list[int]:
        history, key = [], ref["snapshot-id"]
        while key in self._snapshots:
            history.append(key)
            key = self._snapshots[key].get("parent-snapshot-id")
        return history

    def _age(self, key: int) -> int:
        return now() - int(self._snapshots[key]["timestamp-ms"])

    def _younger_than(self, age: int) -> set[int]:
        return {key for key in self._snapshots if self._age(key) < age}
