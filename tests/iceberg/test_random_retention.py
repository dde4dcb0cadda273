"""Expiry keeps what Iceberg's Java library would, and of Tenon's own snapshots what its docs say.

`TENON_SEED` picks the history, the ages and the settings.
"""

import json
import os
import random
import shutil
from pathlib import Path

import pytest

from support.lake import Lake
from support.process import Tenon
from support.sizes import sized
from support.specs import Spec

from . import metadata, storage
from .feed import Feed, parcels
from .java import Java
from .marks import in_both_formats
from .metadata import HOUR, Json
from .retention import AGE, COUNT, REF_AGE, Retention

SEED = int(os.environ.get("TENON_SEED") or 1)
LIMITS = [6, 72, 240]
AGES = [2, 12, 48, 96, 168, 480]
"""In hours. Expiry may be an hour late, so no age is close to a limit, or to 1 or 5 days."""
STEPS = {
    "commit": 9,
    "append": 3,
    "append to a branch": 4,
    "stage": 3,
    "publish": 1,
    "compact": 1,
    "roll back": 1,
    "branch": 2,
    "tag": 2,
}


def write_history(noise: random.Random, feed: Feed, lake: Lake, java: Java) -> None:
    feed.sink["maintenance"] = {"expire": False}
    feed.commit(*parcels(range(12)))
    java.do("branch", name="audit", snapshot=lake.head("parcel"))
    branches, staged = ["audit"], []
    steps = noise.sample(list(STEPS), counts=list(STEPS.values()), k=sum(STEPS.values()))
    for number, step in enumerate(steps, 100):
        document = metadata.read(lake)
        snapshots = metadata.snapshots(document)
        parent = snapshots[document["current-snapshot-id"]].get("parent-snapshot-id")
        if step == "commit":
            feed.commit(*parcels(noise.sample(range(12), 2), number), delete=[noise.randrange(12)])
        elif step == "append":
            java.append(*parcels([number]))
        elif step == "append to a branch":
            java.append(*parcels([number]), branch=noise.choice(branches))
        elif step == "stage":
            java.append(*parcels([number]), staged=True)
            staged += metadata.snapshots(metadata.read(lake)).keys() - snapshots
        elif step == "publish" and staged:
            java.do(step, snapshot=staged.pop())
        elif step == "compact":
            java.do(step)
        elif step == "roll back" and parent:
            java.do(step, snapshot=parent)
        elif step in ("branch", "tag"):
            java.do(step, name=f"{step}{number}", snapshot=noise.choice(list(snapshots)))
            branches += [f"{step}{number}"] * (step == "branch")


def draw_settings(noise: random.Random, document: Json) -> Spec:
    """Ages the snapshots and sets the retention of the table and its refs. Returns the spec's."""

    def some(**settings: object) -> Json:
        return {name: value for name, value in settings.items() if noise.random() < 0.5}

    def limits() -> Json:
        ages = {name: noise.choice(LIMITS) * HOUR for name in (AGE, REF_AGE)}
        return some(**ages, **{COUNT: noise.randint(1, 6)})

    snapshots = metadata.snapshots(document).values()
    hours = sorted(noise.choices(AGES, k=len(snapshots)), reverse=True)
    for snapshot, age in zip(snapshots, hours, strict=True):
        snapshot["timestamp-ms"] -= age * HOUR
    document["properties"] |= {name: str(value) for name, value in limits().items()}
    for ref in document["refs"].values():
        for name, value in limits().items():
            if ref["type"] == "branch" or name == REF_AGE:
                ref[name.removeprefix("history.expire.")] = value
    return some(keepSnapshots=noise.randint(1, 6), keepFor=f"{noise.choice(LIMITS)}h")


def with_new_head(before: Json, after: Json) -> Json:
    """The table as expiry found it."""
    head = metadata.snapshots(after)[after["current-snapshot-id"]]
    return after | {
        "snapshots": [*before["snapshots"], head],
        "refs": before["refs"] | {"main": after["refs"]["main"]},
    }


@pytest.mark.soak
@in_both_formats
def test_expiry_keeps_exactly_what_the_retention_rules_say_and_all_of_it_can_be_read(
    tenon: Tenon, feed: Feed, lake: Lake, java: Java, version: int, tmp_path: Path
) -> None:
    noise = random.Random(f"{SEED} {version}")
    write_history(noise, feed, lake, java)
    rows = {key: java.rows(snapshot=key) for key in metadata.snapshots(metadata.read(lake))}
    feed.write(*parcels([0], 1))
    table_folder, newest = storage.folder(lake), metadata.path(lake)
    saved = shutil.copytree(table_folder, tmp_path / "saved")

    for round_ in range(sized(3, full=100)):
        shutil.rmtree(table_folder)
        shutil.copytree(saved, table_folder)
        metadata.put_back(lake, newest)
        with metadata.edited(lake) as before:
            settings = draw_settings(noise, before)
        feed.sink["maintenance"] = settings | {"compact": False, "deleteAfter": "0s"}
        assert "warning" not in tenon.run(feed.spec).stderr

        after = metadata.read(lake)
        found = with_new_head(before, after)
        path = tenon.write("found.metadata.json", json.dumps(found))
        retention = Retention(found, settings)
        kept = retention.kept(expired_by_java=set(java.do("would expire", path=str(path))))
        case = f"seed {SEED}, round {round_}, {settings}, {path}"
        left = metadata.snapshots(after).keys()
        if left != metadata.snapshots(found).keys() or not retention.may_wait(kept):
            assert left == kept, case
        assert after["refs"] == retention.refs, case
        assert storage.stored(lake) == storage.needed(lake), case
        for key in left & rows.keys():
            assert java.rows(snapshot=key) == rows[key], case
