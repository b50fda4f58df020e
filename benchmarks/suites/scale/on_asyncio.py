"""The start-up workloads on asyncio."""

from benchmarks.model import Reading
from benchmarks.suites.scale.fresh import output_of, time_import

SCRIPT = """
import asyncio

async def answer(replies):
    await replies.put({number})

async def main():
    replies = asyncio.Queue()
    task = asyncio.create_task(answer(replies))
    print(await replies.get())

asyncio.run(main())
"""


async def first_import(size: int) -> Reading:
    return time_import("asyncio")


async def whole_script(size: int) -> int:
    return int(output_of(SCRIPT.format(number=size)))
