"""A header may have 16,384 columns, as a spreadsheet's may."""

import pytest

from support.process import FAILED, Tenon

from .reading import load, output

MOST = 16_384


def wide(columns: int) -> str:
    return "".join(",".join(f"{start}{n}" for n in range(columns)) + "\n" for start in ("Col ", ""))


def test_the_widest_file_is_read(tenon: Tenon) -> None:
    load(tenon, wide(MOST), {"col_0": "long"})
    assert output(tenon) == [{"col_0": 0} | {f"Col {n}": str(n) for n in range(1, MOST)}]


@pytest.mark.parametrize(
    ("columns", "header"), [(MOST + 1, True), (100_000, True), (100_000, False)]
)
def test_a_wider_one_is_refused_with_the_limit(tenon: Tenon, columns: int, header: bool) -> None:
    errors = load(tenon, wide(columns), status=FAILED, header=header).errors
    assert str(MOST) in errors.replace(",", "")
