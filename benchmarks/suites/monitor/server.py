"""A slow loopback HTTP server, in a process of its own that ends when its parent does."""

import asyncio
import sys

from benchmarks.suites.monitor import SERVER_DELAY


async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    request = await reader.readuntil(b"\r\n\r\n")
    await asyncio.sleep(SERVER_DELAY)
    writer.write(b"HTTP/1.0 200 OK\r\n\r\n" + request.split()[1].lstrip(b"/"))
    writer.close()


async def serve() -> None:
    async with await asyncio.start_server(answer, "127.0.0.1", 0, backlog=1024) as server:
        print(server.sockets[0].getsockname()[1], flush=True)
        await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    asyncio.run(serve())
