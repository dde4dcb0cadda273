"""End-to-end tests of the clouds' logins, stores and managed catalogs, all on loopback."""

import pytest

pytest.register_assert_rewrite(f"{__name__}.workloads")
