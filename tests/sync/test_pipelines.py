"""Channels, contexts and ErrGroup together."""

import pytest

from ftgo import Chan
from ftgo.atomic import Int32
from ftgo.sync import ErrGroup
from tests.support import pause, run_script
from tests.sync.support import raised, scaled

ITEMS = 6


def run_pipeline(cap, failing=None, at=None, error=None):
    collected = []

    def step(stage, item):
        if (stage, item) == (failing, at):
            raise error
        return item

    def produce():
        with first:
            for item in range(ITEMS):
                first.send(step("produce", item))

    def relay():
        with second:
            for item in first:
                second.send(step("relay", item))

    def collect():
        for item in second:
            collected.append(step("collect", item))
        assert len(collected) == ITEMS, "a failed producer looked like a finished one"

    with ErrGroup() as group:
        first, second = Chan(cap, ctx=group.ctx), Chan(cap, ctx=group.ctx)
        for stage in (collect, relay, produce):
            group.go(stage)
    return collected


@pytest.mark.parametrize("failing", ["produce", "relay", "collect"])
def test_any_failing_stage_gives_its_own_exception(failing):
    assert run_pipeline(0) == list(range(ITEMS))
    for round_number in range(scaled(1000)):
        error = OSError(failing)
        assert raised(run_pipeline, round_number % 5, failing, round_number % ITEMS, error) is error
        assert not any("AssertionError" in note for note in getattr(error, "__notes__", []))


def test_cancelling_a_long_chain_prints_nothing():
    source = """
        import gc
        from ftgo.context import background, with_cancel
        from tests.support import until
        def stage(source, sink):
            with sink:
                for item in source:
                    sink.send(item + 1)
        with with_cancel(background()) as ctx:
            channels = [Chan(ctx=ctx) for _ in range(101)]
            for pair in zip(channels, channels[1:]):
                go(stage, *pair)
            for _ in range(50):
                channels[0].send(0)
            print(channels[-1].recv())
        until(lambda: not runtime.num_goroutine())
        gc.collect()
    """
    process = run_script(source)
    assert (process.stdout, process.stderr) == ("100\n", "")


def test_recursive_crawl_under_a_limit_finishes():
    running, counts = Int32(), []

    def crawl(depth):
        counts.append(pause(running.add(1)))
        for _ in range(3 if depth else 0):
            group.go(crawl, depth - 1)
        running.add(-1)

    with ErrGroup(limit=4) as group:
        group.go(crawl, 5)
    assert len(counts) == (3**6 - 1) // 2
    assert max(counts) <= 4
