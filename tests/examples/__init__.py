"""The programs in examples/, run as a user runs them."""

import pytest

pytest.register_assert_rewrite("tests.examples.support")
