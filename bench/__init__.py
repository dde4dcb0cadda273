"""Times Tenon beside its peers on the same seeded input. Start it with `bench/run`."""
