import gc
import weakref

import pytest

from ftgo import runtime
from ftgo.sync import Pool
from tests.support import Thing, assert_freed, pause, throw
from tests.sync.support import contend, raised, scaled


@pytest.fixture
def manual_collection():
    gc.disable()
    yield
    gc.enable()


@pytest.mark.usefixtures("manual_collection")
def test_items_come_back_before_new_ones_are_made(place):
    pool, things = Pool(lambda: pause("new")), [Thing() for _ in range(300)]

    def cycle():
        for thing in things:
            pool.put(thing)
        return {pool.get() for _ in things}, pool.get()

    assert place.run(cycle) == (set(things), "new")


@pytest.mark.usefixtures("manual_collection")
@pytest.mark.parametrize(("generations", "kept"), [([2], True), ([2, 2], False)])
def test_idle_item_goes_after_two_full_collections(generations, kept):
    pool = Pool(Thing)
    pool.put(thing := Thing())
    for generation in generations:
        gc.collect(generation)
    assert (pool.get() is thing) == kept


@pytest.mark.parametrize("fate", ["idle", "taken", "pool dropped"])
def test_items_are_freed(fate):
    pool = Pool(Thing)
    pool.put(thing := Thing())
    reference = weakref.ref(thing)
    del thing
    if fate == "taken":
        pool.get()
    elif fate == "pool dropped":
        del pool
    assert_freed(reference)


def test_no_item_has_two_users(procs):
    pool = Pool(list)

    def work(number):
        for step in range(scaled(2000)):
            (item := pool.get()).append(number)
            if number == 0 and step % 500 == 0:
                procs(1 + step // 500)
                gc.collect()
            runtime.gosched()
            assert item == [number]
            item.clear()
            pool.put(item)

    contend(work)


def test_bad_or_failing_factory():
    assert isinstance(raised(Pool, None), TypeError)
    assert isinstance(raised(Pool(lambda: throw(KeyError())).get), KeyError)
