"""Random queries on random tables, held to the answers of the source database."""
