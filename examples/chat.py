"""A chat room: each line that a client sends goes to all. Its first line is its name. Try it with `nc`.

Each client has a goroutine that reads, one that writes, and a bounded outbox. A client whose outbox fills is
dropped, so one that stops reading neither delays the others nor uses up memory.
"""

import argparse
import socket
import sys
from contextlib import suppress

from ftgo import Chan, context, go, net, time
from ftgo.sync import Mutex

OUTBOX_LINES = 256
LONGEST_LINE = 4096
SOCKET_BUFFER = 1 << 16  # left alone, the kernel would hide megabytes of backlog
PACE = 0.001  # seconds between one client's lines, so that a long paste does not fill every outbox


class Room:
    def __init__(self) -> None:
        self.mutex = Mutex()  # guards `outboxes`, and gives every client the lines in one order
        self.outboxes: dict[net.Conn, Chan[bytes]] = {}

    def broadcast(self, line: bytes) -> None:
        with self.mutex:
            too_slow = [conn for conn, outbox in self.outboxes.items() if not outbox.try_send(line + b"\n")]
        for conn in too_slow:
            conn.close()  # ends the waits of its reader and its writer

    def serve(self, conn: net.Conn) -> None:
        with conn, suppress(OSError):
            conn.socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SOCKET_BUFFER)
            conn.sendall(b"Your name?\n")
            if name := conn.readline(LONGEST_LINE, timeout=60).strip():
                with Chan[bytes](OUTBOX_LINES) as outbox:
                    writer = go(deliver, outbox, conn)
                    self.take_part(name, conn, outbox)
                writer.wait(timeout=5)  # a client that has only stopped sending still gets what is queued

    def take_part(self, name: bytes, conn: net.Conn, outbox: Chan[bytes]) -> None:
        with self.mutex:
            self.outboxes[conn] = outbox
        self.broadcast(b"* %s joined" % name)
        with suppress(OSError):
            while line := conn.readline(LONGEST_LINE):
                self.broadcast(b"%s: %s" % (name, line.rstrip()))
                time.sleep(PACE)
        with self.mutex:
            del self.outboxes[conn]
        self.broadcast(b"* %s left" % name)


def deliver(outbox: Chan[bytes], conn: net.Conn) -> None:
    with suppress(OSError):  # the reader sees a broken connection too, and cleans up
        for line in outbox:
            conn.sendall(line)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("host", help="the address to listen on, such as 127.0.0.1")
    parser.add_argument("port", type=int, help="0 picks a free one")
    options = parser.parse_args()
    try:
        listener = net.listen((options.host, options.port))
    except (OSError, ValueError, OverflowError) as error:
        sys.exit(f"Cannot listen: {error}")

    room = Room()
    with listener, context.with_signals(context.background()) as stopping:
        context.after_func(stopping, listener.close)  # Ctrl-C or SIGTERM ends the loop
        print("Listening on port", listener.address[1], flush=True)
        for conn in listener:
            go(room.serve, conn)


if __name__ == "__main__":
    main()
