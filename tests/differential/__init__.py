"""Random tables and histories, compared across the log, a copy, a reference and the server."""
