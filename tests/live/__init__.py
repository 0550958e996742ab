"""Tests on real servers and workers."""

import pytest

pytest.register_assert_rewrite("tests.live.deployment", "tests.live.rollout")
