"""Which configurations run, and with how many faults. `scripts/soak` sets the variables."""

import itertools
import math
import os
from dataclasses import dataclass

SHORT_ROUND, LONGEST_ROUND = 4, 60


@dataclass(frozen=True)
class Round:
    """A fresh database and fresh targets."""

    source: str
    catalog: str
    format_version: int
    is_partitioned: bool
    faults: int
    seed: int

    def __str__(self) -> str:
        layout = "partitioned" if self.is_partitioned else "flat"
        return f"{self.source}-{self.catalog}-v{self.format_version}-{layout}-seed{self.seed}"


def rounds() -> list[Round]:
    seed = int(os.environ.get("TENON_SEED", 1))
    if "TENON_FAULTS" not in os.environ:
        return [
            Round("mysql", "rest", 2, True, SHORT_ROUND, seed),
            Round("postgres", "rest", 3, False, SHORT_ROUND, seed),
            Round("mysql", "embedded", 3, True, SHORT_ROUND, seed),
        ]
    faults = int(os.environ["TENON_FAULTS"])
    systems = [("mysql", "rest"), ("postgres", "rest"), ("mysql", "embedded")]
    setups = list(itertools.product((False, True), (2, 3), systems))
    laps = math.ceil(faults / (len(setups) * LONGEST_ROUND))
    each = math.ceil(faults / (len(setups) * laps))
    return [
        Round(source, catalog, version, is_partitioned, each, seed + lap)
        for lap in range(laps)
        for is_partitioned, version, (source, catalog) in setups
    ]
