"""The memory that Tenon is meant to stay within."""

STREAM_BYTES = 256 << 20
INDEX_BYTES_A_ROW = 32
REFERENCE_FACTOR, REFERENCE_BYTES_A_KEY = 1.3, 16


def reference(arrow_bytes: int, keys: int) -> float:
    return REFERENCE_FACTOR * arrow_bytes + REFERENCE_BYTES_A_KEY * keys


def pipeline(arrow_bytes: int, keys: int, live_rows: int) -> float:
    """For one reference, and one upsert target with an integer key."""
    return reference(arrow_bytes, keys) + INDEX_BYTES_A_ROW * live_rows + STREAM_BYTES
