"""How much a test of volume does. Mark such a test `soak`, so that `scripts/soak` runs it."""

import os


def sized(usual: int, full: int) -> int:
    return full if os.environ.get("TENON_FULL_SIZE") else usual
