import copy
import weakref
from collections.abc import MutableMapping
from itertools import chain

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from ftgo import Chan, go
from ftgo.context import Canceled
from ftgo.sync import Map
from tests.support import Thing, assert_freed, pause, throw
from tests.sync.support import MODEL_SETTINGS, cancelled, contend, raised, scaled

# 1, 1.0 and True are one key, and -1 and -2 have one hash.
KEYS = st.sampled_from([None, "a", 1, 1.0, True, -1, -2, (1, 2), 2**70])
VALUES = st.sampled_from([None, 0, 1, [1]])


def outcome(fn, *args):
    try:
        return fn(*args)
    except KeyError:
        return KeyError


class MapModel(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.map, self.model = Map(), {}

    def entry(self, key):
        return self.model.get(key), key in self.model

    @rule(name=st.sampled_from(["__getitem__", "__delitem__", "__contains__", "get", "pop"]), key=KEYS)
    def dict_method(self, name, key):
        assert outcome(getattr(self.map, name), key) == outcome(getattr(self.model, name), key)

    @rule(name=st.sampled_from(["__setitem__", "setdefault", "get", "pop"]), key=KEYS, value=VALUES)
    def dict_method_with_value(self, name, key, value):
        assert getattr(self.map, name)(key, value) == getattr(self.model, name)(key, value)

    @rule(key=KEYS, value=VALUES)
    def load_or_store(self, key, value):
        loaded = key in self.model
        assert self.map.load_or_store(key, value) == (self.model.setdefault(key, value), loaded)

    @rule(key=KEYS)
    def load_and_delete(self, key):
        assert self.map.load_and_delete(key) == self.entry(key)
        self.model.pop(key, None)

    @rule(key=KEYS, value=VALUES)
    def swap(self, key, value):
        assert self.map.swap(key, value) == self.entry(key)
        self.model[key] = value

    @rule(key=KEYS, old=VALUES, new=VALUES)
    def compare_and_swap(self, key, old, new):
        matches = self.entry(key) == (old, True)
        assert self.map.compare_and_swap(key, copy.copy(old), new) == matches
        if matches:
            self.model[key] = new

    @rule(key=KEYS, old=VALUES)
    def compare_and_delete(self, key, old):
        matches = self.entry(key) == (old, True)
        assert self.map.compare_and_delete(key, copy.copy(old)) == matches
        if matches:
            del self.model[key]

    @rule(key=KEYS, default=VALUES)
    def compute(self, key, default):
        self.model[key] = [self.model.get(key, default)]
        assert self.map.compute(key, lambda old: [old], default) == self.model[key]

    @rule(key=KEYS, cancel=st.booleans())
    def compute_that_gives_up(self, key, cancel):
        options, error = ({"ctx": cancelled()}, Canceled) if cancel else ({"timeout": 1e-5}, TimeoutError)
        assert isinstance(raised(self.map.compute, key, lambda _: Chan().recv(**options)), error)

    @rule()
    def clear(self):
        self.map.clear()
        self.model.clear()

    @invariant()
    def looks_like_the_model(self):
        assert (len(self.map), dict(self.map.items()), self.map) == (len(self.model), self.model, self.model)
        assert isinstance(self.map, MutableMapping)


TestMapModel = MapModel.TestCase
TestMapModel.settings = MODEL_SETTINGS


def add_by_compute(counts):
    counts.compute("key", lambda old: old + 1, 0)


def add_by_waiting_compute(counts):
    counts.compute("key", lambda old: old + 1 if old % 50 else pause(old + 1), 0)


def add_by_compare_and_swap(counts):
    while not counts.compare_and_swap("key", old := counts.load_or_store("key", 0)[0], old + 1):
        pass


@pytest.mark.parametrize("add", [add_by_compute, add_by_waiting_compute, add_by_compare_and_swap])
def test_no_update_is_lost(add):
    counts, each = Map(), scaled(1000)
    workers = contend(lambda _: [add(counts) for _ in range(each)])
    assert counts["key"] == each * len(workers)


def test_each_key_is_stored_once_and_deleted_once():
    shared, keys = Map(), range(scaled(3000))
    stored = contend(lambda number: [key for key in keys if not shared.load_or_store(key, number)[1]])
    deleted = contend(lambda _: [key for key in keys if shared.load_and_delete(key)[1]])
    assert sorted(chain(*stored)) == sorted(chain(*deleted)) == list(keys)


def test_iteration_sees_each_stable_key_once_while_others_change():
    shared, stable, stop = Map(), list(range(200)), []
    shared.update(zip(stable, stable, strict=True))

    def churn():
        while not stop:
            for key in stable:
                shared[-1 - key] = shared[key] = key
            for key in stable:
                del shared[-1 - key]

    churning = go(churn)
    try:
        for _ in range(scaled(200)):
            assert sorted(key for key in shared if key >= 0) == stable
            assert sorted(value for key, value in shared.items() if key >= 0) == stable
            assert set(shared.values()) == set(stable)
    finally:
        stop.append(True)
    churning.result()


def test_loop_body_may_change_the_map():
    shared = Map()
    shared.update(dict.fromkeys(range(100)))
    for key, _ in shared.items():
        assert key in list(shared) or not shared
        shared.clear()
    assert not shared


def test_deleted_key_and_value_are_freed():
    shared, thing = Map(), Thing()
    shared[thing] = thing
    del shared[thing]
    reference = weakref.ref(thing)
    del thing
    assert_freed(reference)


def test_finalizer_of_a_replaced_value_may_use_the_map():
    shared = Map()
    shared["key"] = Thing()
    weakref.finalize(shared["key"], shared.swap, "key", "finalized")
    shared["key"] = "replaced"
    assert shared["key"] == "finalized"


def test_unhashable_key_or_failing_comparison_leaves_it_usable():
    class Touchy:
        def __eq__(self, other):
            throw(OSError())

    shared = Map()
    assert isinstance(raised(shared.swap, [], 1), TypeError)
    shared["key"] = Touchy()
    assert isinstance(raised(shared.compare_and_swap, "key", 1, 2), OSError)
    assert shared.load_and_delete("key")[1]
