"""Finds where Tenon's rows are not the server's."""

from collections.abc import Iterator, Sequence

from support.rows import Record

from .oracle import Answer


def differences(
    answer: Answer, found: Sequence[Record], key: str, lenient: bool = False
) -> Iterator[tuple[int, str]]:
    """Each wrong row's key, and what is wrong. `lenient` leaves open which rows fail."""
    by_key = {int(record[key]): record for record in found}
    if len(by_key) < len(found):
        yield next(iter(by_key)), f"a key is doubled: {sorted(record[key] for record in found)}"
    for number in sorted(by_key.keys() | answer.rows.keys()):
        expected, got = answer.rows.get(number), by_key.get(number)
        if got is None:
            if not lenient:
                yield number, f"expected {expected}, got no row"
        elif number in answer.failures:
            if not lenient:
                yield number, f"expected the error {answer.failures[number]!r}, got {got}"
        elif expected is None:
            yield number, f"expected no row, got {got}"
        elif list(expected) != list(got):
            yield number, f"expected the columns {list(expected)}, got {list(got)}"
        elif wrong := [name for name in expected if expected[name] != got[name]]:
            yield number, "; ".join(f"{n}: expected {expected[n]!r}, got {got[n]!r}" for n in wrong)
