"""Ways to run an example, and loopback servers for it to talk to."""

import os
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support import ROOT, run_python

EXAMPLES = ROOT / "examples"
HOST = "127.0.0.1"


def run_example(name, *arguments, procs=2, status=0):
    settings = {"FTGO_MAXPROCS": str(procs), "no_proxy": "*"}
    return run_python(EXAMPLES / name, *map(str, arguments), env=settings, status=status)


def output_of(name, *arguments, **options):
    finished = run_example(name, *arguments, **options)
    assert finished.stderr == ""
    return finished.stdout


def complaint_of(name, *arguments, status=1):
    """What an example says as it refuses to go on, which must be a message and not a crash."""
    complaint = run_example(name, *arguments, status=status).stderr
    assert "Traceback" not in complaint
    return complaint


@contextmanager
def running(name, *arguments):
    """The example's process, with pipes. It is killed at the end, and must have left standard error empty."""
    with subprocess.Popen(
        [sys.executable, EXAMPLES / name, *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": str(ROOT), "FTGO_MAXPROCS": "2"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            yield process
        finally:
            process.kill()
            print(errors := process.stderr.read(), file=sys.stderr)  # pytest shows it if the test failed
        assert errors == ""


def address_of(server):
    """Waits until an example's process listens."""
    return HOST, int(server.stdout.readline().removeprefix("Listening on port "))


class Request(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.paths.append(self.path)
        with suppress(ConnectionError):  # the client may have given up
            self.server.respond(self)

    def reply(self, body="", status=200, **headers):
        self.send_response(status)
        for name, value in ({"Content_Type": "text/html"} | headers).items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *arguments):
        pass


class Site(ThreadingHTTPServer):
    """A web server that gives each `Request` to `respond`, on a thread of its own, and notes its path."""

    request_queue_size = 64

    def __init__(self, respond):
        super().__init__((HOST, 0), Request)
        self.respond, self.paths = respond, []
        self.authority = f"{HOST}:{self.server_port}"
        self.url = f"http://{self.authority}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
