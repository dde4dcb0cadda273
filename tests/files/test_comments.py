"""`csv.comment` and `csv.footer` skip lines, and the summary counts them."""

import pytest

from support.process import BAD_SPEC, FAILED, Tenon
from support.rows import pick
from support.specs import TO_FILES, ZONE, Spec, from_files, table

from .reading import CLEAN, join, load, output, reading

NOTES = '# Depots, "as listed; see below\n#\n# a\ttab\n' * 17
COMMENTED_HEADER = (
    NOTES + "#Code\tDepot Name\tRent\tZone\tNote\nAA\tQuay\t12\tnorth\t\nBB\tMill\t9\tsouth\t\n"
)


def test_a_comment_is_skipped_anywhere_but_inside_a_cell(tenon: Tenon) -> None:
    content = '// "one\nid,note\n1,a // b\n// two, "2\n2,"c\n// d"\n// three'
    assert "3 comment or footer lines skipped" in load(tenon, content, comment="//").stderr
    assert pick(output(tenon), "id", "note") == [("1", "a // b"), ("2", "c\n// d")]


def test_a_marked_row_is_data_unless_the_mark_is_named(tenon: Tenon) -> None:
    load(tenon, "colour,name\n#fff,white\n")
    assert output(tenon) == [{"colour": "#fff", "name": "white"}]


def test_a_bad_record_keeps_its_line_number_among_comments(tenon: Tenon) -> None:
    assert "line 5" in load(tenon, "#\nid\n1\n#\nx\n", {"id": "long"}, FAILED, comment="#").errors


@pytest.mark.parametrize(
    ("comment", "columns", "name"),
    [
        (None, None, "#Code"),
        ("#", None, "Code"),
        (None, {"code": "string"}, "code"),
        ("#", {"code": "string"}, "code"),
    ],
)
def test_the_last_comment_may_be_the_header(
    tenon: Tenon, comment: str | None, columns: Spec | None, name: str
) -> None:
    load(tenon, COMMENTED_HEADER, columns, name="rows.tsv", comment=comment)
    assert pick(output(tenon), name, "Depot Name") == [("AA", "Quay"), ("BB", "Mill")]


def test_a_comment_as_wide_as_the_table_does_not_displace_its_header(tenon: Tenon) -> None:
    load(tenon, "# Depots, north\nid,zone\n7,north\n", comment="#")
    assert output(tenon) == [{"id": "7", "zone": "north"}]


@pytest.mark.parametrize(
    ("footer", "lines"),
    [("Total,15\n", 1), ("Total,15", 1), ('Total,15\n\nSource: "survey\n\n\n', 3)],
    ids=["total", "no line end", "notes and blank lines"],
)
def test_a_footer_is_skipped_and_counted(tenon: Tenon, footer: str, lines: int) -> None:
    run = load(tenon, "id,rent\n7,6\n8,9\n" + footer, {"id": "long"}, footer=lines)
    assert run.number(r"(\d+) comment or footer lines? skipped") == lines
    assert pick(output(tenon), "id") == [(7,), (8,)]


def test_each_large_file_loses_its_footer_and_nothing_else(tenon: Tenon) -> None:
    ids = [f"{number:0300}" for number in range(10_000)]
    for name in "ab":
        tenon.write(f"in/{name}.csv", "id\r\n" + "".join(f"{n}\r\n" for n in ids) + "End\r\nof, it")
    tenon.run(reading("*.csv", csv={"footer": 2}))
    assert [record["id"] for record in output(tenon)] == [*ids, *ids]


def test_a_reference_skips_comments_and_a_footer(tenon: Tenon) -> None:
    source = {"uri": "depots.csv", "csv": {"comment": "#", "footer": 1}}
    join(tenon, "id,zone\n# closed\n7,north\n8,total\n", 7, 8, source=source)
    assert pick(output(tenon), ZONE) == [("north",), (None,)]


@pytest.mark.parametrize(("key", "value"), [("comment", "#"), ("footer", 1)])
def test_a_sink_has_no_lines_to_skip(tenon: Tenon, key: str, value: object) -> None:
    tenon.write("in/rows.csv", CLEAN)
    spec = from_files(table("rows.csv", "rows.csv"), sink=TO_FILES | {"csv": {key: value}})
    assert key in tenon.run(spec, BAD_SPEC).errors
