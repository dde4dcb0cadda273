"""Related tables under writes and an administrator's events, which the log does not fully show."""
