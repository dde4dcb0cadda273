"""What landed rows hold after a miss, a copy or an edit of the spec, and what `verify` says."""
