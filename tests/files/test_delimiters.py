"""The delimiter is the one that splits the first lines most evenly."""

import pytest

from support.process import FAILED, Tenon
from support.rows import pick

from .reading import load, output


@pytest.mark.parametrize("delimiter", [",", ";", "\t", "|"])
def test_a_delimiter_is_found_among_others_in_the_cells(tenon: Tenon, delimiter: str) -> None:
    note = " ".join(other * 3 for other in ",;|" if other != delimiter)
    load(tenon, "".join(delimiter.join(row) + "\n" for row in [("id", "note"), ("7", note)]))
    assert output(tenon) == [{"id": "7", "note": note}]


def test_a_tie_is_refused_until_the_delimiter_is_named(tenon: Tenon) -> None:
    content = "id;site,zone\n7;a,north\n"
    assert "csv.delimiter" in load(tenon, content, status=FAILED).errors
    load(tenon, content, delimiter=";")
    assert output(tenon) == [{"id": "7", "site,zone": "a,north"}]


def test_delimiters_inside_quotes_have_no_vote(tenon: Tenon) -> None:
    load(tenon, '"site, zone";rent\n"a, north";12\n')
    assert output(tenon) == [{"site, zone": "a, north", "rent": "12"}]


def test_a_first_line_may_name_the_delimiter(tenon: Tenon) -> None:
    load(tenon, "sep=;\nid;site,zone\n7;a,north\n")
    assert output(tenon) == [{"id": "7", "site,zone": "a,north"}]


def test_commas_in_a_title_and_in_numbers_do_not_outvote_semicolons(tenon: Tenon) -> None:
    load(tenon, "Depots, north\nSource: office, survey\nid;rent\n7;12,5\n8;13,5\n")
    assert pick(output(tenon), "id", "rent") == [("7", "12,5"), ("8", "13,5")]


def test_a_tsv_without_tabs_is_not_read_as_one_column(tenon: Tenon) -> None:
    content = "id;zone\n7;north\n"
    load(tenon, content, name="rows.tsv")
    assert output(tenon) == [{"id": "7", "zone": "north"}]
    load(tenon, "tags\na,b\nc,d\n", name="rows.tsv")
    assert output(tenon) == [{"tags": "a,b"}, {"tags": "c,d"}]
