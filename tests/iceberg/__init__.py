"""End-to-end tests of the Iceberg sink."""

import pytest

pytest.register_assert_rewrite(*(f"{__name__}.{name}" for name in ("feed", "java", "storage")))
