"""What a release stored is carried on by today's binary.

Each `record_*` function is run once, by `scripts/record-release`, with the released binary. It
saves what that stored under `releases/`. The test beside it restores that, and carries on.
"""

import pytest

pytest.register_assert_rewrite(*(f"{__name__}.{name}" for name in ("logs", "topics")))
