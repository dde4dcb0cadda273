"""End-to-end tests on a real Kafka broker."""

import pytest

pytest.register_assert_rewrite(f"{__name__}.cluster")
