"""An HTTP gateway: GET /path asks every service for /path at once, and answers with all their JSON.

A replica that is slow or fails is hedged with the next. Requests for a path that is already being fetched share
that fetch. SIGTERM or Ctrl-C stops new connections, and lets those under way finish.
"""

import argparse
import json
import re
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from http import HTTPStatus

from ftgo import Chan, context, go, net, select, time
from ftgo.context import Context
from ftgo.sync import ErrGroup, SingleFlight, WaitGroup

type Address = tuple[str, int]


class ServiceError(Exception):
    pass


def read_head(conn: net.Conn, ctx: Context) -> bytes:
    """The first line of an HTTP message. Its headers are passed over."""
    first = conn.readline(ctx=ctx)
    while conn.readline(ctx=ctx).strip():
        pass
    return first.strip()


def get_json(replica: Address, path: str, ctx: Context) -> object:
    with net.dial(replica, ctx=ctx) as conn:
        host = f"[{replica[0]}]" if ":" in replica[0] else replica[0]
        # With HTTP/1.0 the body is never chunked, and ends with the stream.
        conn.sendall(f"GET {path} HTTP/1.0\r\nHost: {host}:{replica[1]}\r\n\r\n".encode(), ctx=ctx)
        status = read_head(conn, ctx)
        if status.split()[1:2] != [b"200"]:
            raise ValueError(f"it answered {status!r}")
        body = bytearray()
        while data := conn.recv(65536, ctx=ctx):
            body += data
    return json.loads(body)


@dataclass
class Gateway:
    services: dict[str, list[Address]]
    hedge_after: float
    timeout: float
    flights: SingleFlight = field(default_factory=SingleFlight)

    def ask(self, service: str, path: str, parent: Context) -> object:
        """The first good answer from any replica."""
        untried = list(self.services[service])
        outcomes = Chan[object](len(untried))  # room for all, so that no loser is left waiting

        def attempt(replica: Address, ctx: Context) -> None:
            try:
                outcomes.send(get_json(replica, path, ctx))
            except Exception as error:
                outcomes.send(error)

        failures = 0
        with context.with_cancel(parent) as ctx:  # leaving hangs up on the losers
            while True:  # a turn ends with an answer, a failure, or the time to hedge
                if untried:
                    go(attempt, untried.pop(0), ctx)
                match select(outcomes, time.after(self.hedge_after) if untried else None, ctx=ctx):
                    case 0, Exception() as error, _:
                        ctx.check()  # running out of time is not the replica's failure
                        failures += 1
                        if failures == outcomes.cap:
                            raise ServiceError(f"{service}: {error}")
                    case 0, answer, _:
                        return answer

    def fan_out(self, path: str) -> dict[str, object]:
        with context.with_timeout(context.background(), self.timeout) as ctx, ErrGroup(ctx) as group:
            calls = {service: group.go(self.ask, service, path, group.ctx) for service in self.services}
        return {service: call.result() for service, call in calls.items()}

    def answer(self, request: bytes) -> tuple[HTTPStatus, object]:
        if not (match := re.fullmatch(rb"GET (/[!-~]*) HTTP/1\.[01]", request)):
            return HTTPStatus.BAD_REQUEST, {"error": "expected GET /path"}
        path = match[1].decode()
        try:
            answers, _ = self.flights.do(path, lambda: self.fan_out(path))
        except ServiceError as error:
            return HTTPStatus.BAD_GATEWAY, {"error": str(error)}
        except context.DeadlineExceeded:
            return HTTPStatus.GATEWAY_TIMEOUT, {"error": f"no answer in {self.timeout} s"}
        return HTTPStatus.OK, answers

    def serve(self, conn: net.Conn) -> None:
        # Every wait has a limit, so no client can hold up a shutdown. One that stalls or leaves is just closed.
        with conn, suppress(OSError, context.DeadlineExceeded):
            with context.with_timeout(context.background(), self.timeout) as ctx:
                request = read_head(conn, ctx)
            status, body = self.answer(request)
            head = f"HTTP/1.0 {status.value} {status.phrase}\r\nContent-Type: application/json\r\n\r\n"
            conn.sendall(f"{head}{json.dumps(body)}\n".encode(), timeout=self.timeout)


def address(text: str) -> Address:
    host, port = text.rsplit(":", 1)
    if not 0 <= int(port) <= 65535:
        raise ValueError(text)
    return host.strip("[]"), int(port)


def service(text: str) -> tuple[str, list[Address]]:
    name, replicas = text.split("=", 1)
    return name, [address(replica) for replica in replicas.split(",")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("listen", type=address, metavar="HOST:PORT")
    parser.add_argument("services", type=service, nargs="+", metavar="NAME=HOST:PORT[,HOST:PORT...]")
    parser.add_argument("--hedge-after", type=float, default=0.05, help="seconds (default: %(default)s)")
    parser.add_argument("--timeout", type=float, default=5, help="seconds (default: %(default)s)")
    options = parser.parse_args()
    if len(dict(options.services)) < len(options.services):
        parser.error("a service is named twice; list its replicas as NAME=HOST:PORT,HOST:PORT")
    gateway = Gateway(dict(options.services), options.hedge_after, options.timeout)
    try:
        listener = net.listen(options.listen)
    except OSError as error:
        sys.exit(f"Cannot listen: {error}")

    with context.with_signals(context.background()) as stopping, WaitGroup() as requests:
        with listener, suppress(context.Canceled):
            print("Listening on port", listener.address[1], flush=True)
            while True:
                requests.go(gateway.serve, listener.accept(ctx=stopping))
        print("Finishing the requests under way", flush=True)


if __name__ == "__main__":
    main()
