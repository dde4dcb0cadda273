"""A pipeline under live transactions and seeded random faults. `scripts/soak` runs it for long."""
