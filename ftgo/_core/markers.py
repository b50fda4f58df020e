"""Values that stand for the absence of an item, and never reach users."""

from typing import Final

from ftgo._core.native import immortal

# An attempt that would have to wait.
BLOCKED: Final[object] = immortal(object())
# What a closed source gives.
CLOSED: Final[object] = immortal(object())
# Ends a `for` loop in a twin.
EXHAUSTED: Final[object] = immortal(object())
# A time that the clock never reaches, and a timeout that never ends.
NEVER: Final[int] = 9223372036854775807
