"""Libraries that know nothing of ftgo, used from goroutines as they would be from threads."""

import asyncio
import logging
import sqlite3
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import requests

from ftgo import Chan, go, runtime
from tests.support import PATIENCE, changes_thread, in_thread, output_of, parked, pause, results

pytestmark = pytest.mark.usefixtures("one_proc")


def test_sqlite3_with_rows_from_a_channel():
    def store(rows):
        database = sqlite3.connect(":memory:")  # Not in a `with`, which would bind by itself.
        database.execute("create table numbers (value)")
        for row in rows:
            changes_thread()
            database.execute("insert into numbers values (?)", [row])
        with closing(database):
            return database.execute("select count(*), sum(value) from numbers").fetchone()

    with Chan() as rows:
        writers = [go(store, rows) for _ in range(4)]
        for row in range(20):
            rows.send(row)
    assert [sum(column or 0 for column in part) for part in zip(*results(writers), strict=True)] == [20, 190]


def test_django_orm_with_rows_from_a_channel(tmp_path):
    source = f"""
        import django
        from django.conf import settings
        from django.db import connection, connections, models, transaction
        from tests.support import changes_thread, results
        database = dict(ENGINE="django.db.backends.sqlite3", NAME={str(tmp_path / "rows.db")!r})
        database["OPTIONS"] = dict(timeout=60, init_command="pragma synchronous=off")
        settings.configure(DATABASES=dict(default=database))
        django.setup()
        class Row(models.Model):
            value = models.IntegerField()
            class Meta:
                app_label = "rows"
        with connection.schema_editor() as editor:
            editor.create_model(Row)
        def store(rows):
            own = connections["default"]  # Notes its thread, but has not connected yet.
            changes_thread()
            for value in rows:
                Row.objects.create(value=value)
                changes_thread()
            with transaction.atomic():
                Row.objects.create(value=1000)
                changes_thread()
                transaction.set_rollback(True)
            connection.close()
            return own
        runtime.gomaxprocs(1)
        with Chan() as rows:
            writers = [go(store, rows) for _ in range(4)]
            for value in range(20):
                rows.send(value)
        print(len(set(results(writers))), sorted(Row.objects.values_list("value", flat=True)))
    """
    assert output_of(source) == f"4 {list(range(20))}\n"


def test_rlock_has_one_holder_across_waits(procs):
    procs(2)
    lock, holders = threading.RLock(), []

    def hold(number):
        lock.acquire()
        holders.append(number)
        pause()
        alone = holders == [number]
        holders.remove(number)
        lock.release()
        return alone

    assert all(results(go(hold, number) for number in range(30)))


def test_logging_handler_that_waits():
    class Forwarder(logging.Handler):
        def emit(self, record):
            lines.send(record.getMessage())
            lines.send(record.getMessage())

    lines, logger = Chan(), logging.Logger("forwarded")
    logger.addHandler(Forwarder())
    writers = [go(lambda number: logger.warning("%d", number), number) for number in range(20)]
    received = [int(lines.recv()) for _ in range(40)]
    results(writers)
    assert received[::2] == received[1::2]
    assert sorted(received[::2]) == list(range(20))


class Message:
    def __init__(self, channel):
        self.text = channel.recv()


class Inbox:
    def __init__(self, channel):
        self.channel = channel

    @property
    def next(self):
        return self.channel.recv()


@pytest.mark.parametrize(
    "receive",
    [
        lambda channel: sorted(["other", "item"], key=lambda word: word == "other" or not channel.recv())[0],
        lambda channel: Inbox(channel).next,
        lambda channel: next(channel.recv() for _ in "x"),
        lambda channel: Message(channel).text,
    ],
    ids=["sorted key", "property", "generator", "__init__"],
)
def test_wait_below_c_is_bound(receive):
    channel, before = Chan(), runtime.stats().bound_waits
    receiver = parked(receive, channel)
    go(channel.send, "item")
    assert receiver.result() == "item"
    assert runtime.stats().bound_waits > before


def test_asyncio_run_keeps_its_loop_to_itself():
    async def main(number):
        loop = asyncio.get_running_loop()
        await asyncio.sleep(0.001)
        with pytest.raises(RuntimeError, match="no running event loop"):
            go(asyncio.get_running_loop).result()
        await asyncio.sleep(0)
        return pause(number), asyncio.get_running_loop() is loop

    assert results(go(asyncio.run, main(n)) for n in range(5)) == [(n, True) for n in range(5)]


def test_requests_overlap_on_one_proc():
    clients = 5
    all_arrived = threading.Barrier(clients, timeout=PATIENCE)

    class Echo(BaseHTTPRequestHandler):
        def do_GET(self):
            all_arrived.wait()
            self.send_response_only(200)
            self.end_headers()
            self.wfile.write(self.path.encode())

    def fetch(port, paths):
        with requests.Session() as session:
            session.trust_env = False  # No proxy.
            return [session.get(f"http://127.0.0.1:{port}{path}").text for path in paths]

    sent = [f"/{number}" for number in range(2 * clients)]
    with ThreadingHTTPServer(("127.0.0.1", 0), Echo) as server:
        in_thread(server.serve_forever, 0.01)
        try:
            with Chan() as paths:
                fetchers = [go(fetch, server.server_port, paths) for _ in range(clients)]
                for path in sent:
                    paths.send(path)
            assert sorted(text for texts in results(fetchers) for text in texts) == sent
        finally:
            server.shutdown()
