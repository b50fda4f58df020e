"""The model's stand-in for both `words` and `native`.

An operation returns its result, or else a generator that stops the thread and then returns it. That yields True
if the thread has to wait, False if it is only preempted, and PARK if it is a goroutine in a light wait.
"""

from functools import wraps
from types import GeneratorType

from tests.model.checker import HORIZON, always, run

# One pause is long enough to end any of the core's timed spins in a turn or two.
PAUSE = 16_000


class Word:
    def __new__(cls, *args, **kwargs):
        word = object.__new__(cls)
        word.bits, word.label = 0, run.thread.new_label()
        run.objects[word.label] = word
        return word


class LoneWord(Word): ...


class Flag(LoneWord): ...


class Lock(Word): ...


def after_stop(effect, *args):
    yield False
    return effect(*args)


def on_word(writes):
    def decorate(effect):
        def operate(word, *values):
            if run.step(word.label, writes):
                return after_stop(effect, word, *values)
            return effect(word, *values)

        return operate

    return decorate


def load(word):
    return after_stop(getattr, word, "bits") if run.step(word.label, False) else word.bits


@on_word(writes=True)
def swap(word, value):
    old, word.bits = word.bits, value
    return old


store = publish = swap


@on_word(writes=True)
def add(word, amount):
    word.bits += amount
    return word.bits


@on_word(writes=True)
def fetch_or(word, mask):
    old = word.bits
    word.bits |= mask
    return old


@on_word(writes=True)
def compare_and_swap(word, old, new):
    if word.bits != old:
        return False
    word.bits = new
    return True


def touch(owner, field, writes):
    if run.step((owner.label if isinstance(owner, Word) else label_of(owner), field), writes):
        return after_stop(immortal, owner)
    return owner


# Locks and sleeping.


def wait_until(is_ready, deadline=None):
    """Stops the thread, even if it could go on."""
    run.thread.is_ready, run.thread.deadline = is_ready, deadline
    yield not is_ready()


def acquire(lock):
    if run.step(lock.label, True, not lock.bits) or lock.bits:
        return acquire_later(lock)
    return take(lock)


def acquire_later(lock):
    yield from wait_until(lambda: not lock.bits)
    take(lock)


def take(lock):
    lock.bits = 1
    run.thread.locks += (lock.label,)


def release(lock):
    if run.over:
        raise GeneratorExit
    locks = run.thread.locks
    index = locks.index(lock.label)
    lock.bits, run.thread.locks = 0, locks[:index] + locks[index + 1 :]


def holds_lock():
    return bool(run.thread.locks)


def grant(permit):
    return store(permit, 1)


def await_permit(permit, deadline):
    assert not run.thread.locks, "asleep with a lock held"
    deadline -= run.thread.time_spun
    if run.step(permit.label, True, permit.bits or deadline <= run.now):
        yield from wait_until(always)
    elif not permit.bits and deadline > run.now:
        yield from wait_until(lambda: permit.bits, deadline if deadline - run.now < HORIZON else None)
    permit.bits = 0


def clock():
    return run.now + run.thread.time_spun


def relax():
    run.thread.time_spun += PAUSE


# References.


def immortal(thing):
    return thing


def label_of(thing):
    if (label := run.labels.get(id(thing))) is None:
        run.labels[id(thing)] = label = run.thread.new_label()
        run.objects[label] = thing  # So that its id is not used again.
    return label


def address(thing):
    return thing.label if isinstance(thing, Word) else label_of(thing)


def at_address(label):
    return run.objects[label]


def borrow(items, index):
    return items[index]


def peek(slots, index):
    return after_stop(slots.__getitem__, index) if run.step((label_of(slots), index), False) else slots[index]


def exchange(slots, index, item):
    old, slots[index] = slots[index], item
    return old


def poke(slots, index, item):
    if run.step((label_of(slots), index), True):
        yield False
    slots[index] = item


def copy_slot(target, index, source, source_index):
    yield from poke(target, index, (yield from result_of(peek(source, source_index))))


def result_of(result):
    return (yield from result) if type(result) is GeneratorType else result


# Threads and goroutines. Every goroutine has a twin, and none has any thread state.


def current_machine():
    return run.thread.machine


def code_flags(function):
    return 0


def nothing(*args):
    return None


prefetch = prefetch_at = disown = pin = has_finalizer = has_chores = has_context = caller_code = nothing
set_attention = drop_on_thread = take_thread_state = put_thread_state = nothing
watch_thread = is_attached = hide_from_tools = reserve_threads = unlock_world = nothing
set_bound_driver = call_entry = nothing


class Marker:
    def __invert__(self):
        return run.thread.twin


PARK = Marker()


def call_with(entry, task, args):
    run.thread.twin = twin = result_of(task(*args))
    run.generators.append(twin)
    return PARK


def resume(twin, value, if_suspended):
    try:
        while (stop := next(twin)) is not PARK:
            yield stop
    except StopIteration as end:
        return end.value
    except Exception as error:
        run.fail(error)
    return if_suspended


def primitive(core, first_phase):
    """A thread's wait is bound. A goroutine's is light, unless the scenario has tied it to its thread."""

    @wraps(first_phase)
    def wait(*args, **kwargs):
        result = yield from result_of(first_phase(*args, **kwargs))
        if not isinstance(result, core.nodes.Waiter):
            return result
        if type(result) is not core.nodes.G or run.thread.is_tied:
            return (yield from core.waiting.wait_bound(result))
        yield PARK
        return (yield from core.waiting.conclude(current_machine(), result))

    return wait
