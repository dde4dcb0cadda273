"""Builds specs, so that a test spells out only the settings that it is about.

Unless a test says otherwise, the events are `parcel(id, depot_id)` and the reference is
`depot(id, zone)`. A setting of `None` is left out.
"""

from typing import Any

Spec = dict[str, Any]

JOIN_TYPES = ("left", "inner", "left semi", "left anti")
ZONE = "depot.zone"
PARCEL_COLUMNS = {"id": "long", "depot_id": "long"}
TO_FILES = {"type": "file", "uri": "out"}
OFTEN = "100ms"


def _present(settings: Spec) -> Spec:
    return {key: value for key, value in settings.items() if value is not None}


def projects(join_type: str) -> bool:
    return join_type not in ("left semi", "left anti")


def step(source: Spec | str, **settings: object) -> Spec:
    """One entry of `enrich`. A string as `source` is a file's path."""
    join_type = str(settings.get("joinType", "left"))
    defaults = {
        "table": "depot",
        "source": {"uri": source} if isinstance(source, str) else source,
        "on": {"depot_id": "id"},
        "select": ["zone"] if projects(join_type) else None,
        "joinType": join_type,
    }
    return _present(defaults | settings)


def table(source: str, target: str, *steps: Spec, **settings: object) -> Spec:
    return _present({"source": source, "target": target, "enrich": list(steps) or None} | settings)


def pipeline(source: Spec, sink: Spec | None, *tables: Spec) -> Spec:
    return _present({"pipeline": "parcels", "source": source, "sink": sink, "tables": list(tables)})


def from_files(*tables: Spec, sink: Spec | None = TO_FILES, **source: object) -> Spec:
    """Reads the project's `in` folder, and by default writes to its `out` folder."""
    return pipeline({"kind": "file", "uri": "in"} | source, sink, *tables)
