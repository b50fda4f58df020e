import json
import runpy
import signal
import socket
import threading
from http.client import HTTPConnection

import pytest

from ftgo import Chan, go, runtime
from tests.examples.support import EXAMPLES, HOST, address_of, complaint_of, running
from tests.support import BRIEF, NEVER, PATIENCE, results, until


@pytest.fixture
def gateway(cleanup):
    def start(*, hedge_after=NEVER, timeout=NEVER, **services):
        options = ["--hedge-after", hedge_after, "--timeout", timeout]
        options += [f"{name}={','.join(replicas)}" for name, replicas in services.items()]
        process = cleanup.enter_context(running("gateway.py", f"{HOST}:0", *options))
        process.address = address_of(process)
        return process

    return start


def ask(server, path="/", method="GET"):
    connection = HTTPConnection(*server.address, timeout=PATIENCE)
    connection.request(method, path)
    return connection


def answer(connection):
    with connection.getresponse() as response:
        return response.status, json.load(response)


def stalling(hung_up):
    """Never answers, and sets the event when the gateway hangs up."""
    return lambda request: (request.rfile.read(), hung_up.set())


def test_it_asks_every_service_at_once(site, gateway):
    both_asked = threading.Barrier(2, timeout=PATIENCE)

    def service(name):
        return site(lambda request: (both_asked.wait(), request.reply(json.dumps([name, request.path]))))

    server = gateway(users=[service("u").authority], orders=[service("o").authority])

    assert answer(ask(server, "/7?a=b")) == (200, {"users": ["u", "/7?a=b"], "orders": ["o", "/7?a=b"]})
    assert answer(ask(server, method="DELETE"))[0] == 400


def test_a_slow_replica_is_hedged_and_then_hung_up_on(site, gateway):
    asked, hung_up = threading.Event(), threading.Event()
    slow = site(lambda request: (asked.set(), stalling(hung_up)(request)))
    quick = site(lambda request: (asked.wait(PATIENCE), request.reply("null")))

    server = gateway(users=[slow.authority, quick.authority], hedge_after=BRIEF)

    assert answer(ask(server)) == (200, {"users": None})
    assert hung_up.wait(PATIENCE)


def test_a_failed_replica_is_replaced_at_once_and_a_spare_is_left_alone(site, gateway, refusing):
    failing, garbled = site(lambda request: request.reply("0", 500)), site(lambda request: request.reply("{"))
    good, spare = site(lambda request: request.reply("1")), site(lambda request: request.reply("2"))

    server = gateway(users=[refusing, *(each.authority for each in (failing, garbled, good, spare))])

    assert answer(ask(server)) == (200, {"users": 1})
    assert spare.paths == []


def test_a_failed_service_is_named_and_stops_the_others(site, gateway):
    asked, hung_up = threading.Event(), threading.Event()
    slow = site(lambda request: (asked.set(), stalling(hung_up)(request)))
    failing = site(lambda request: (asked.wait(PATIENCE), request.reply(status=503)))

    status, body = answer(ask(gateway(users=[slow.authority], orders=[failing.authority])))

    assert (status, body) == (502, {"error": "orders: it answered b'HTTP/1.0 503 Service Unavailable'"})
    assert hung_up.wait(PATIENCE)


# The next two use the class itself: from outside, nothing shows that a request has joined a flight, and a
# short --timeout would also apply to the test's own request.


def new_gateway(service, timeout):
    return runpy.run_path(EXAMPLES / "gateway.py")["Gateway"](
        {"users": [service.server_address]}, NEVER, timeout
    )


def test_a_service_that_never_answers_times_out(site):
    gateway = new_gateway(site(stalling(threading.Event())), BRIEF)

    assert gateway.answer(b"GET / HTTP/1.1") == (504, {"error": f"no answer in {BRIEF} s"})


def test_requests_for_one_path_share_a_fetch_but_nothing_is_cached(site):
    release = threading.Event()
    service = site(lambda request: (release.wait(PATIENCE), request.reply(json.dumps(request.path))))
    gateway = new_gateway(service, NEVER)
    paths = ["/a", "/b"] * 5

    calls = [go(gateway.answer, f"GET {path} HTTP/1.1".encode()) for path in paths]
    until(lambda: len(service.paths) >= 2 and (stats := runtime.stats()).waiting == stats.goroutines)
    release.set()

    assert results(calls) == [(200, {"users": path}) for path in paths]
    assert sorted(service.paths) == ["/a", "/b"]
    gateway.answer(b"GET /a HTTP/1.1")
    assert service.paths[2:] == ["/a"]


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_closes_the_listener_and_lets_requests_finish(site, gateway, stop):
    turns = Chan()
    service = site(lambda request: (turns.send(None), turns.recv(timeout=PATIENCE), request.reply("1")))
    server = gateway(users=[service.authority])
    under_way = ask(server)
    turns.recv(timeout=PATIENCE)

    server.send_signal(stop)

    assert server.stdout.readline() == "Finishing the requests under way\n"
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(server.address)
    turns.send(None, timeout=PATIENCE)
    assert answer(under_way) == (200, {"users": 1})
    assert server.wait(PATIENCE) == 0


def test_a_silent_client_is_closed(gateway, refusing):
    with socket.create_connection(gateway(users=[refusing], timeout=BRIEF).address, PATIENCE) as client:
        assert client.recv(1) == b""


def test_a_service_cannot_be_named_twice(refusing):
    assert "named twice" in complaint_of(
        "gateway.py", f"{HOST}:0", f"a={refusing}", f"a={refusing}", status=2
    )
