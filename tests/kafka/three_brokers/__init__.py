"""Tenon on a replicated cluster whose brokers die. Only `scripts/cluster-check` collects this."""
