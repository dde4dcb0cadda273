"""References that follow the database, and rows that follow their references."""
