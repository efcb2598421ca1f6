"""The contract that every strategy must keep, as a pytest suite.

class TestMine(StrategyContract):
    policy = {"strategy": "mine"}
"""

import pytest

pytest.register_assert_rewrite("foldlog.testing.checks", "foldlog.testing.contract")

from foldlog.testing.checks import check_accounted, check_shape  # noqa: E402
from foldlog.testing.contract import StrategyContract  # noqa: E402

__all__ = ["StrategyContract", "check_accounted", "check_shape"]
