"""The supplier of the atomic words and locks under the run queues, the waiters and `ftgo.sync`.

The compiled core inlines the native ones. The interpreted core takes them from here, so that another supplier can
stand in: FTGO_ATOMICS=atomics selects the `atomics` package.
"""

from typing import TYPE_CHECKING

from ftgo._core import SUPPLIER
from ftgo._core.native import (
    Lock,
    LoneWord,
    Word,
    acquire,
    add,
    compare_and_swap,
    fetch_or,
    holds_lock,
    load,
    publish,
    release,
    reset_lock,
    store,
    swap,
)

__all__ = [
    "Lock",
    "LoneWord",
    "Word",
    "acquire",
    "add",
    "compare_and_swap",
    "fetch_or",
    "holds_lock",
    "load",
    "publish",
    "release",
    "reset_lock",
    "store",
    "swap",
]

if not TYPE_CHECKING and SUPPLIER == "atomics":
    from ftgo._core import atomics_words

    globals().update({name: getattr(atomics_words, name) for name in __all__})
