"""Edits of a step, and what each makes of parcels that landed before the depots changed."""

from typing import NamedTuple

from support.process import Run
from support.rows import Record, Row
from support.specs import ZONE, Spec

from .depots import TIER

PARCELS = (1, 7), (2, 8), (3, 99)
BOTH: Spec = {"select": ["zone", "tier"]}
OLD_ZONES, OLD_TIERS = ("north", "south", None), ("gold", "iron", None)
NEW_TIERS = "lead", None, None


class Edit(NamedTuple):
    before: Spec
    after: Spec
    plan: list[str]
    """What `check` says that the next run does."""
    columns: dict[str, Row]
    """The values of each joined column afterwards."""

    @property
    def records(self) -> list[Record]:
        names = "id", "depot_id", *self.columns
        rows = zip(*zip(*PARCELS, strict=True), *self.columns.values(), strict=False)
        return [dict(zip(names, row, strict=True)) for row in rows]


EDITS = {
    "added": Edit({}, BOTH, [f"fills `{TIER}`"], {ZONE: OLD_ZONES, TIER: NEW_TIERS}),
    "added_to_inner": Edit(
        {"joinType": "inner"},
        {"joinType": "inner"} | BOTH,
        [f"fills `{TIER}`"],
        {ZONE: OLD_ZONES[:2], TIER: NEW_TIERS[:2]},
    ),
    "renamed": Edit(
        {}, {"as": {ZONE: "area"}}, [f"renames `{ZONE}` to `area`"], {"area": OLD_ZONES}
    ),
    "swapped": Edit(
        BOTH | {"as": {ZONE: "a", TIER: "b"}},
        BOTH | {"as": {ZONE: "b", TIER: "a"}},
        ["renames `a` to `b`", "renames `b` to `a`"],
        {"b": OLD_ZONES, "a": OLD_TIERS},
    ),
    "removed": Edit(BOTH, {}, [f"drops `{TIER}`"], {ZONE: OLD_ZONES}),
    "name_used_again": Edit(
        {"as": {ZONE: "label"}},
        {"select": ["tier"], "as": {TIER: "label"}},
        ["drops `label`", "fills `label`"],
        {"label": NEW_TIERS},
    ),
}


def planned(run: Run) -> list[str]:
    """Sorted, and without what is planned for mirrors."""
    start, plan, is_mirror = "  the next run ", [], False
    for line in run.stdout.splitlines():
        if not line.startswith(" "):
            is_mirror = "__" in line
        elif line.startswith(start) and not is_mirror:
            plan.append(line.removeprefix(start))
    return sorted(plan)
