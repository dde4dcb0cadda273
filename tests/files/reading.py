"""Runs one file through a pipeline, as its source or as its reference."""

from support.process import Run, Status, Tenon
from support.rows import Record, jsonl, read_file
from support.specs import Spec, from_files, step, table

CLEAN = "depot_id,site_name,rent\n7,Café Müller,12.50\n8,São Paulo,1250.00\n"
DEAD_LETTERS = {"deadLetter": {"uri": "rejected.jsonl"}}


def reading(name: str, columns: Spec | None = None, **source: object) -> Spec:
    return from_files(table(name, "rows.jsonl", columns=columns), **source)


def load(
    tenon: Tenon,
    content: str | bytes,
    columns: Spec | None = None,
    status: Status = 0,
    name: str = "rows.csv",
    **csv: object,
) -> Run:
    tenon.write(f"in/{name}", content)
    return tenon.run(reading(name, columns, csv=csv), status)


def output(tenon: Tenon) -> list[Record]:
    return read_file(tenon.folder / "out/rows.jsonl")


def rejected(tenon: Tenon) -> list[Record]:
    return read_file(tenon.folder / "rejected.jsonl")


def look_up(
    tenon: Tenon, source: Spec | str, *keys: object, status: Status = 0, **settings: object
) -> Run:
    tenon.write("in/rows.jsonl", jsonl(*({"depot_id": key} for key in keys)))
    return tenon.run(
        from_files(table("rows.jsonl", "rows.jsonl", step(source, **settings))), status
    )


def join(
    tenon: Tenon,
    depots: str | bytes,
    *keys: object,
    source: Spec | str = "depots.csv",
    **settings: object,
) -> Run:
    tenon.write("depots.csv", depots)
    return look_up(tenon, source, *keys, **settings)
