"""The scale workloads on ftgo."""

from benchmarks.model import Reading
from benchmarks.suites.channels.on_ftgo import parked
from benchmarks.suites.scale.fresh import output_of, time_import

SCRIPT = """
from ftgo import Chan, go

def answer(replies):
    replies.send({number})

replies = Chan()
go(answer, replies)
print(replies.recv())
"""

parked_500k = parked_5m = parked


def first_import(size: int) -> Reading:
    return time_import("ftgo")


def whole_script(size: int) -> int:
    return int(output_of(SCRIPT.format(number=size)))
