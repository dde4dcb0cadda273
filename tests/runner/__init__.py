"""Plugins for pytest, which pyproject.toml loads."""
