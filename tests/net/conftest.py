import shutil

import pytest

from ftgo import net
from tests.net.support import LOOPBACK, Certificate, connected, descriptors, has_ipv6


@pytest.fixture(autouse=True)
def no_descriptor_leaks():
    net.listen(LOOPBACK).close()  # The poller's own descriptors stay.
    sockets, epolls = descriptors()
    yield
    sockets_after, epolls_after = descriptors()
    assert sockets_after <= sockets
    assert epolls_after <= epolls


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    if not shutil.which("openssl"):
        pytest.skip("needs the openssl command")
    return Certificate(tmp_path_factory.mktemp("tls"))


@pytest.fixture
def ipv6():
    if not has_ipv6():
        pytest.skip("needs ::1")
    return "::1", 0


@pytest.fixture
def unix(tmp_path_factory):
    return str(tmp_path_factory.mktemp("unix") / "s")  # `tmp_path` can be too long for a socket.


@pytest.fixture
def tcp():
    return LOOPBACK


@pytest.fixture(params=["tcp", "ipv6", "unix"])
def address(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["tcp", "unix", "tls"])
def pair(request):
    """A client and its server."""
    if request.param == "tls":
        certificate = request.getfixturevalue("certificate")
        arguments = LOOPBACK, certificate.server(), certificate.client()
    else:
        arguments = (request.getfixturevalue(request.param),)
    with connected(*arguments) as conns:
        yield conns
