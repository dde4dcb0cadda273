"""A change counts as readable from the first version of the table that holds it."""

from bench.freshness import Sighting, delays, percentile
from bench.traffic import Transaction


def test_a_delay_ends_at_the_first_version_with_the_row() -> None:
    versions = [(0, 100), (2, 130), (3, 130), (5, 190)]
    sightings = [Sighting(seen, last_id, 0, 0) for seen, last_id in versions]
    sent = [Transaction(at, 100, last_id) for at, last_id in [(1, 130), (1.5, 160), (4.5, 190)]]
    assert delays(sent, sightings) == [1, 3.5, 0.5]


def test_percentiles_go_by_nearest_rank() -> None:
    values = range(200, 0, -1)
    assert [percentile(values, percent) for percent in (50, 99, 100)] == [100, 198, 200]
    assert percentile([7], 99) == 7
