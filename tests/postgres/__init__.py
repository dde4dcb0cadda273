"""End-to-end tests of Postgres as a source."""

import pytest

pytest.register_assert_rewrite(f"{__name__}.actions", f"{__name__}.pipeline")
