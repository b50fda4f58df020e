import pytest

from ftgo import Chan, go, runtime
from ftgo.atomic import Int32
from ftgo.context import Canceled, DeadlineExceeded, background, with_timeout, with_value
from ftgo.sync import ErrGroup
from tests.support import NEVER, closed, parked, pause, throw
from tests.sync.support import cancellable, raised


def fail_when_cancelled(group, error):
    group.ctx.wait()
    raise error


def test_success_cancels_the_context_only_at_the_end(place):
    def run():
        with ErrGroup(with_value(background(), "key", 1)) as group:
            assert group.go(dict, timeout=1, ctx=2).result() == {"timeout": 1, "ctx": 2}
            group.go(runtime.goexit).wait()
            assert (group.ctx.done(), group.ctx.value("key")) == (False, 1)
        return group

    group = place.run(run)
    assert (type(group.ctx.cause()), list(group.errors)) == (Canceled, [])
    assert isinstance(raised(group.go, int), Canceled)


def test_first_error_cancels_is_raised_and_notes_the_others():
    parent, first, second = cancellable(), KeyError("first"), OSError("second")
    group = ErrGroup(parent)
    for error in (second, second, first):
        group.go(fail_when_cancelled, group, error)
    group.go(Chan().recv, ctx=group.ctx)
    group.go(throw, first)
    assert raised(group.wait) is raised(group.wait) is group.ctx.cause() is first
    assert list(group.errors) == [first, second]
    assert "".join(first.__notes__).count("OSError") == 1
    assert not parent.done()


def test_wait_outlasts_every_goroutine_after_an_error():
    group, gate = ErrGroup(), Chan()
    group.go(gate.recv_ok)
    group.go(throw, KeyError())
    waiter = parked(raised, group.wait)
    gate.close()
    assert isinstance(waiter.result(), KeyError)


@pytest.mark.parametrize("start", ["go", "try_go"])
def test_starts_nothing_once_cancelled(start):
    group, log = ErrGroup(), []
    group.go(throw, KeyError())
    group.ctx.wait()
    assert isinstance(raised(getattr(group, start), log.append, 1), Canceled)
    assert isinstance(raised(group.wait), KeyError)
    assert not log


def test_error_of_the_body_cancels_and_is_raised():
    with pytest.raises(KeyError) as caught, ErrGroup() as group:
        waiter = group.go(Chan().recv, ctx=group.ctx)
        raise KeyError
    assert group.ctx.cause() is caught.value
    waiter.wait()


def test_echo_in_the_body_gives_way_to_the_root_cause():
    with pytest.raises(KeyError), ErrGroup() as group:
        group.go(throw, KeyError())
        Chan(ctx=group.ctx).recv()


def test_failed_channel_counts_as_its_cause():
    group, cause = ErrGroup(), KeyError()
    group.go(closed(cause=cause).recv)
    assert raised(group.wait) is cause


def test_end_of_the_parent_is_not_success(bubble):
    with pytest.raises(DeadlineExceeded), ErrGroup(with_timeout(background(), NEVER)) as group:
        group.go(Chan().recv, ctx=group.ctx)


def test_cancellation_of_another_context_is_a_real_error():
    group, other = ErrGroup(), cancellable()
    other.cancel()
    group.go(other.check)
    assert isinstance(raised(group.wait), Canceled)
    assert len(group.errors) == 1


def test_limit_is_never_passed(place):
    running = Int32()

    def task():
        count = pause(running.add(1))
        running.add(-1)
        return count

    def run():
        with ErrGroup(limit=3) as group:
            tasks = [group.go(task) for _ in range(60)]
        return max(task.result() for task in tasks)

    assert place.run(run) <= 3


def test_at_the_limit_go_waits_and_try_go_declines():
    gate = Chan()
    with ErrGroup(limit=2) as group:
        assert None not in [group.try_go(gate.recv_ok), group.try_go(gate.recv_ok)]
        assert group.try_go(int) is None
        starter = parked(group.go, abs, -1)
        gate.send(None)
        assert starter.result().result() == 1
        gate.close()


def test_error_ends_a_wait_at_the_limit_and_drops_queued_work():
    group, gate, log = ErrGroup(limit=1), Chan(), []

    def queue_then_fail():
        gate.recv_ok()
        group.go(log.append, "queued")
        raise KeyError

    group.go(queue_then_fail)
    starter = parked(raised, group.go, log.append, "waiting")
    gate.close()
    assert isinstance(starter.result(), Canceled)
    assert isinstance(raised(group.wait), KeyError)
    assert not log


def test_refused_function_takes_no_slot():
    with ErrGroup(limit=1) as group:
        assert isinstance(raised(group.go, lambda: (yield)), TypeError)
        assert go(group.try_go, int).result()


@pytest.mark.parametrize(
    ("name", "value", "error"), [("limit", -1, ValueError), ("limit", 1.5, TypeError), ("ctx", 4, TypeError)]
)
def test_bad_argument(name, value, error):
    with pytest.raises(error, match=name):
        ErrGroup(**{name: value})
