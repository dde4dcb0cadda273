"""Tables as people save them give the clean file's result."""

import gzip

import pytest

from support.process import Tenon
from support.specs import from_files, step, table

from .reading import CLEAN

COLUMNS = {"depot_id": "long", "site_name": "string", "rent": "decimal(8,2)"}
SEMICOLONS = CLEAN.replace(",", ";")
EXCEL = "Depots;;\n;;\n" + SEMICOLONS.replace("depot_id;site_name", "Depot ID;Site Name")

SAVED: dict[str, str | bytes] = {
    "mark": "\ufeff" + CLEAN,
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode()),
    "cr": CLEAN.replace("\n", "\r"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n,,\n\n"),
    "title": "Depots\n" + CLEAN,
    "title with commas": "Depots, north, 2031\n" + SEMICOLONS,
    "export details": "Exported,2031-03-04,\nBy,Jo,\n\n" + CLEAN,
    "group names": "Where,,Cost\n" + CLEAN,
    "header case": CLEAN.replace("depot_id,site_name,rent", " DEPOT_ID ,Site_Name,Rent"),
    "excel": EXCEL.replace("\n", "\r\n").encode("utf-8-sig"),
}


@pytest.mark.parametrize("typed", [True, False], ids=["typed", "untyped"])
@pytest.mark.parametrize("saved", SAVED)
def test_a_saved_csv_reads_as_the_clean_one(tenon: Tenon, saved: str, typed: bool) -> None:
    """The file is both the source and its reference."""
    columns, names = COLUMNS if typed else None, list(COLUMNS)
    reference = {"uri": "in/rows.csv", "columns": columns}
    depot = step(reference, on={"depot_id": "depot_id"}, select=names[1:])
    spec = from_files(table("rows.csv", "out.csv", depot, columns=columns, columnFilter=names))
    tenon.write("in/rows.csv", SAVED[saved])
    tenon.run(spec)
    assert (tenon.folder / "out/out.csv").read_text().splitlines() == [
        "depot_id,site_name,rent,depot.site_name,depot.rent",
        "7,Café Müller,12.50,Café Müller,12.50",
        "8,São Paulo,1250.00,São Paulo,1250.00",
    ]
