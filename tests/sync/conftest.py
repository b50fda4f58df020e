import pytest

from tests.sync.support import LOCKS


@pytest.fixture(params=LOCKS)
def lock(request, tmp_path):
    """Each kind of exclusive lock."""
    return LOCKS[request.param](tmp_path / "lock")
