"""The ring with 4 slots, its overflow and its nest: every G comes out exactly once."""

import pytest

from tests.model.checker import run_threads, spawn
from tests.model.harness import Fault, assert_caught, assert_holds
from tests.model.stepwise import stepwise
from tests.model.supplier import load


@stepwise
def ring(core, before, script, thieves):
    """The owner follows `before` alone, and then `script` while each thief steals."""
    overflow = core.run_queue.SharedQueue()
    queues = [core.run_queue.RunQueue(4, overflow) for _ in range(1 + len(thieves))]
    own, given, taken = queues[0], [], []

    def new_g(fresh):
        given.append(core.nodes.G())
        given[-1].fresh = fresh
        return given[-1]

    def keep(g):
        if g is not None:
            g.fresh = False  # As running it does.
            taken.append(g.label)
        return g is not None

    def follow(queue, actions):
        for action in actions.split():
            match action:
                case "push" | "push_fresh":
                    queue.push(new_g(action == "push_fresh"))
                case "push_next":
                    queue.push_next(new_g(False))
                case "pop":
                    keep(queue.pop())
                case "pop_sibling":
                    keep(queue.pop_sibling())
                case "nest":
                    queue.nest_fresh()
                case "steal_next":
                    keep(own.pop_next())
                case "steal":
                    keep(queue.pop()) or keep(queue.steal_half(own))
                case "steal_back":
                    keep(queue.pop()) or keep(queue.steal_half(queues[1]))
                case "refill":
                    keep(queue.pop()) or keep(queue.take_from(overflow, 1, False))
                case _:
                    raise ValueError(action)

    follow(own, before)
    for queue, actions in zip(queues, (script, *thieves), strict=True):
        spawn(follow, queue, actions)
    run_threads()
    assert load(overflow.size) == overflow.count
    for queue in queues:
        assert 0 <= load(queue.tail) - load(queue.head) <= 4
        while keep(queue.pop()):
            pass
    while keep(overflow.pop(False)):
        pass
    assert sorted(taken) == sorted(g.label for g in given), "a G is lost or run twice"


POP = "push push push", "pop push pop pop", ("steal", "steal")
OVERFLOW = "push push push push", "push push push pop push", ("steal refill refill", "steal refill")
WRAP = "push push push push", "pop pop push push pop pop push push pop", ("steal steal steal",)
RUNNEXT = "push_next", "push_next pop push_next pop", ("steal_next steal", "steal_next")
NEST = (
    "push_fresh push push_fresh push_fresh",
    "nest pop_sibling pop pop_sibling steal_back",
    ("steal steal",),
)
NEST_THIEVES = "push_fresh push_fresh push_fresh nest push_fresh push", "nest pop", ("steal", "steal")


@pytest.mark.parametrize(
    "case", [POP, OVERFLOW, WRAP, RUNNEXT, NEST, NEST_THIEVES], ids=lambda case: case[1].replace(" ", "-")
)
def test_every_g_comes_out_once(case):
    assert_holds(ring, *case, at_least=100)


FAULTS = {
    "pop": (POP, "compare_and_swap(self.head, head, head + 1)", "store(self.head, head + 1) + 1"),
    "steal": (
        POP,
        "compare_and_swap(victim.head, head, head + count)",
        "store(victim.head, head + count) + 1",
    ),
    "overflow": (
        OVERFLOW,
        "compare_and_swap(self.head, head, head + half)",
        "store(self.head, head + half) + 1",
    ),
    "late read": (WRAP, "count - 1)\n                return first", "count - 1); return victim.slot(head)"),
    "runnext": (RUNNEXT, "compare_and_swap(self.runnext, found, 0)", "store(self.runnext, 0) + 1"),
    "nest": (NEST, "compare_and_swap(self.head, head, tail)", "store(self.head, tail) + 1"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_caught(name):
    case, old, new = FAULTS[name]
    assert_caught(Fault("run_queue", old, new), "lost or run twice", ring, *case)
